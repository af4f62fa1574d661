"""`clicklift prune`."""

from pathlib import Path

import numpy as np
import polars as pl

import clicklift
from clicklift.storage import Workspace
from commands import cli


def test_old_runs_go_and_a_rollback_still_works(champion_workspace, simulated, tmp_path):
    at, rows = ("--workspace", champion_workspace), pl.read_parquet(simulated / "log").tail(200)
    first = clicklift.load(champion_workspace).predict_rows(rows)
    (config := tmp_path / "config.yaml").write_text("{signals: [], stack: {trees: 2}}")
    cli("run", simulated / "log", "--config", config, *at)  # it reuses version 1's rows and counters
    config.write_text("{signals: [], stack: {trees: 3}}")
    cli("run", simulated / "log", "--config", config, *at)
    cli("models", "promote", 3, "--force", *at)
    before = set(champion_workspace.glob("runs/*/*"))

    assert cli("prune", *at) == {"deleted": [], "kept_versions": [1, 2, 3], "dry_run": False}
    planned = cli("prune", "--older-than", "0s", "--dry-run", *at)
    assert set(champion_workspace.glob("runs/*/*")) == before
    assert cli("prune", "--older-than", "0s", *at) == planned | {"dry_run": False}
    assert planned["kept_versions"] == [1, 3]
    assert not list(champion_workspace.glob("runs/*/dssm"))

    assert all(Path(each["report"]).exists() for each in cli("models", "list", *at)["versions"])
    assert "pruned" in cli("models", "promote", 2, "--force", *at, status=2)["error"]
    cli("models", "rollback", *at)
    assert np.array_equal(clicklift.load(champion_workspace).predict_rows(rows), first)
    assert clicklift.load(champion_workspace).rank({"query": rows["title"][0]})
    assert "12h" in cli("prune", "--older-than", "7", *at, status=2)["error"]


def test_what_a_recent_run_reuses_and_a_live_processs_scratch_stay(tmp_path):
    workspace = Workspace(tmp_path)
    for step in ("validate", "split"):
        with workspace.writing(f"runs/20200101-000000-abcdef/{step}") as folder:
            (folder / "rows").touch()
    workspace.create("runs/29990101-000000-abcdef/validate.reused", b"runs/20200101-000000-abcdef/validate")
    (killed := tmp_path / "scratch" / "killed").mkdir()
    with workspace.scratch() as live:
        deleted = cli("prune", "--older-than", "0s", "--workspace", tmp_path)["deleted"]
        assert (live.exists(), killed.exists()) == (True, False)
    assert deleted == ["runs/20200101-000000-abcdef/split"]
