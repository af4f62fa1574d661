"""Several workers and trainers, through KFP's ParallelFor, against one."""

import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clicklift.config import Config, parse_config
from clicklift.pipelines.local import run_locally
from clicklift.pipelines.scale import Scale
from clicklift.pipelines.training import training_at
from clicklift.storage import Workspace
from commands import checksums, cli, preload


def run(scale, log, workspace, config=None):
    """The newest version, and the state in which each step ended."""
    preload()
    events = []
    run_locally(training_at(scale), Workspace(workspace), config or Config(), events.append, log=str(log))
    return cli("models", "list", "--workspace", workspace)["versions"][-1], {e.step: e.state for e in events}


def test_three_workers_give_the_model_and_the_scores_of_one(champion_workspace, simulated, tmp_path):
    rows = pl.read_parquet(simulated / "log")
    for number, part in enumerate(rows.iter_slices(13_001)):  # which cuts through hits
        part.write_parquet(tmp_path / "log" / f"{number}.parquet", mkdir=True)
    one = cli("models", "show", "--workspace", champion_workspace)
    config = parse_config("validation: {partition_rows: 2000000}")
    many, states = run(Scale(workers=3), tmp_path / "log", champion_workspace, config)
    assert {states[f"{step}-{i}"] for step in ("check", "join", "score") for i in range(3)} == {"done"}
    assert checksums(many) == checksums(one)
    assert_frame_equal(*(pl.read_parquet(each["predictions"]) for each in (one, many)), check_exact=True)
    assert "the same CTRs as the champion" in " ".join(many["reasons"])
    assert len(list(champion_workspace.glob("runs/*/score-0/*.npy"))) == 3


def test_two_trainers_give_the_quality_of_one(champion_workspace, simulated):
    one = cli("models", "show", "--workspace", champion_workspace)
    (alone,) = champion_workspace.glob("runs/*/dssm")
    expected = pl.read_parquet(alone / "scored.parquet")["dssm.cosine"]
    shutil.rmtree(alone)
    two, states = run(Scale(trainers=2), simulated / "log", champion_workspace)
    assert (states["dssm"], states["dssm-1"], states["linear"]) == ("done", "done", "reused")
    assert len(list(champion_workspace.glob("runs/*/dssm-meetings/*.json"))) == 1
    (file,) = champion_workspace.glob("runs/*/dssm/scored.parquet")
    assert np.corrcoef(pl.read_parquet(file)["dssm.cosine"], expected)[0, 1] > 0.99
    assert two["llp"] == pytest.approx(one["llp"], rel=0.02)
