"""One contract, for MLflow on SQLite in a folder and for an MLflow server on PostgreSQL beside S3."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from mlflow import MlflowClient

from clicklift.errors import ClickliftError, InputError
from clicklift.registry.champion import Change, Version, changes
from clicklift.registry.server import MLFLOW_VARIABLE, server_of
from clicklift.registry.versions import Registry, all_versions, find_version
from clicklift.storage import Workspace
from stores import free_ports, mlflow_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with mlflow_server(tmp_path_factory.mktemp("mlflow")) as environment:
        yield environment[MLFLOW_VARIABLE]


@pytest.fixture
def registered(opened, request, monkeypatch, tmp_path):
    """`opened`, with a server for S3, and with MLflow's own variables pointing elsewhere."""
    if str(opened()).startswith("s3://"):
        monkeypatch.setenv(MLFLOW_VARIABLE, request.getfixturevalue("server"))
    for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI"):
        monkeypatch.setenv(name, f"sqlite:///{tmp_path}/ambient.db")
    yield opened
    assert not (tmp_path / "ambient.db").exists()


def version(run):
    return Version(
        **dict.fromkeys(("log", "fingerprint", "rows", "bundle", "counters", "evaluation"), run),
        **dict.fromkeys(("llp", "delta_llp", "text_lift", "detectable_gain", "base_ctr"), 0.25),
        run=run,
        created=datetime.now(UTC),
        signals=["dssm"],
        approved=True,
        reasons=["Δllp is up.", "It's calibrated."],
    )


def test_racing_first_runs_get_a_version_each_and_the_alias_follows_the_one_winner(registered):
    assert all_versions(registered()) == []

    def run(workspace, name):
        registry = Registry(workspace)
        mine = registry.register(version(name), {"seed": "1"}, {"llp": 0.25})
        won = changes(workspace).append(Change(action="promote", version=mine, why=""), after=0)
        registry.follow_champion()
        return mine, won

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(run, [registered(), registered()], "ab"))
    workspace = registered()
    assert [each.number for each in all_versions(workspace)] == [1, 2]
    assert all(find_version(workspace, mine.number) == mine for mine, _ in results)
    (winner,) = (mine for mine, won in results if won)
    uri = server_of(workspace) or f"sqlite:///{workspace}/registry/mlflow.db"
    client = MlflowClient(uri, uri)
    found = client.get_model_version_by_alias(Registry(workspace).name, "champion")
    assert (int(found.version), found.source) == (winner.number, workspace.uri(winner.bundle))
    assert client.get_run(found.run_id).data.metrics == {"llp": 0.25}


def test_workspaces_share_a_server_without_sharing_versions(s3, server, monkeypatch):
    monkeypatch.setenv(MLFLOW_VARIABLE, server)
    for name in "ab":
        assert Registry(Workspace(f"{s3}/{name}")).register(version(name), {}, {}).number == 1


def test_a_missing_or_dead_server_is_named_and_a_password_is_not(s3, monkeypatch):
    (port,) = free_ports(1)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    for address, kind, words in [
        ("", InputError, f"Set {MLFLOW_VARIABLE}"),
        (f"postgresql://me:hunter2@127.0.0.1:{port}", InputError, f"Set {MLFLOW_VARIABLE}"),
        (f"http://me:hunter2@127.0.0.1:{port}", InputError, "MLFLOW_TRACKING_PASSWORD"),
        (f"http://127.0.0.1:{port}", ClickliftError, f"MLflow at http://127.0.0.1:{port} failed"),
    ]:
        monkeypatch.setenv(MLFLOW_VARIABLE, address)
        with pytest.raises(kind, match=words) as raised:
            Registry(Workspace(s3))
        assert "hunter2" not in str(raised.value)
    assert Workspace(s3).names("") == []
