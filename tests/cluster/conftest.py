import inspect
from functools import partial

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


@pytest.fixture(autouse=True)
def stacks_without_source(monkeypatch):
    """KFP's compiler reads the source of every caller, which under pytest takes seconds for each pipeline."""
    monkeypatch.setattr(inspect, "stack", partial(inspect.stack, 0))
