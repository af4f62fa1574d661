import pytest

from kubeflow import TOKEN, kubeflow_server


@pytest.fixture
def kubeflow(monkeypatch, tmp_path):
    """The API on loopback, and the environment that reaches it."""
    monkeypatch.chdir(tmp_path)
    with kubeflow_server() as server:
        monkeypatch.setenv("KF_PIPELINES_ENDPOINT", server.url)
        monkeypatch.setenv("CLICKLIFT_KFP_TOKEN", TOKEN)
        yield server
