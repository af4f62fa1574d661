"""Promotion by hand, rollback and their history, on a real MLflow registry."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from mlflow import MlflowClient

from clicklift.components.promotion import make_champion
from clicklift.registry.champion import Change, champion, changes
from clicklift.registry.versions import Registry
from clicklift.storage import Workspace
from commands import cli, cli_text


@pytest.fixture
def workspace(champion_workspace):
    """With an approved version 2 and a rejected version 3, which share the champion's bundle."""
    workspace = Workspace(champion_workspace)
    for approved in (True, False):
        version = champion(workspace).model_copy(update={"approved": approved, "reasons": ["A reason."]})
        Registry(workspace).register(version, {}, {"llp": 0.1})
    return workspace


def mlflow_of(workspace):
    uri = f"sqlite:///{workspace}/registry/mlflow.db"
    return MlflowClient(uri, uri)


def test_mlflow_has_the_lineage(champion_workspace):
    client, shown = mlflow_of(champion_workspace), cli("models", "show", "--workspace", champion_workspace)
    run = client.get_run(client.get_model_version_by_alias("clicklift", "champion").run_id)
    assert run.data.metrics["llp"] == pytest.approx(shown["llp"])
    assert run.inputs.dataset_inputs[0].dataset.digest == shown["fingerprint"]
    assert {"signals", "code_version"} <= set(run.data.params)


def test_the_history_says_who_and_why_and_the_alias_follows(workspace):
    at = ("--workspace", workspace)
    assert "no earlier champion" in cli("models", "rollback", *at, status=2)["error"]
    assert "no version 9" in cli("models", "promote", 9, *at, status=2)["error"]
    assert "--force" in cli("models", "promote", 3, *at, status=2)["error"]
    cli("models", "promote", 2, "--reason", "[bold]new season", *at)
    cli("models", "promote", 3, "--force", *at)
    assert [cli("models", "rollback", *at)["version"] for _ in range(2)] == [2, 1]
    listed = cli("models", "list", *at)
    assert [(change["action"], change["version"]) for change in listed["history"]] == [
        ("promote", 1),
        ("promote", 2),
        ("promote", 3),
        ("rollback", 2),
        ("rollback", 1),
    ]
    assert all(change["who"] and change["when"] for change in listed["history"])
    assert "[bold]new season" in cli_text("models", "list", *at)
    assert int(mlflow_of(workspace).get_model_version_by_alias("clicklift", "champion").version) == 1


def test_of_racing_promotions_exactly_one_wins(workspace):
    rivals = [
        Change(action="promote", version=version, why="") for version in Registry(workspace).versions()[1:]
    ]
    with ThreadPoolExecutor() as pool:
        won = list(pool.map(lambda change: make_champion(workspace, change, after=1), rivals))
    assert sorted(won) == [False, True]
    assert changes(workspace).history()[1:] == [rivals[won.index(True)]]
