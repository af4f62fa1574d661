"""`clicklift counters`, through the real pipeline."""

import json
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from clicklift.cli import app
from clicklift.config import Config
from clicklift.counters.live import live_table
from clicklift.counters.update import fold_rows
from clicklift.data.fields import WEIGHT
from clicklift.errors import InputError
from clicklift.feature_repo.online import seed
from clicklift.feedback.served import ServedLog
from clicklift.registry.champion import Change, Version, changes
from clicklift.storage import Workspace
from counted import DEFINITION, HOUR, START, brute_force, log_of, random_rows, read

ROWS = random_rows()
TRAINED = ROWS.filter(pl.col("timestamp") < START + 8 * HOUR)
CONFIG = Config(ad={"categorical": ["Ad topic"]}, feedback={"attribution_window": 0})


@pytest.fixture
def workspace(tmp_path):
    """With the parts of a champion that counters need."""
    workspace = Workspace(tmp_path / "workspace")
    with workspace.writing("run") as folder:
        log_of(folder / "log", TRAINED)
        fold_rows(DEFINITION, lambda: iter([TRAINED])).save(folder / "state")
        (folder / "config.json").write_text(CONFIG.model_dump_json())
        (folder / "schema.json").write_text(f'{{"counters": {DEFINITION.model_dump_json()}}}')
    version = Version(
        **dict.fromkeys(["run", "log", "fingerprint", "rows", "bundle", "evaluation"], "run"),
        **dict.fromkeys(["llp", "delta_llp", "text_lift", "detectable_gain", "base_ctr"]),
        created=START,
        counters="run/state",
        signals=[],
        approved=True,
    )
    changes(workspace).append(Change(action="promote", version=version, why="test"), after=0)
    seed(workspace, version.counters)
    return workspace


def run(workspace, *arguments):
    command = ["counters", *map(str, arguments), "--workspace", str(workspace)]
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


def assert_holds(workspace, rows):
    at = live_table(workspace, DEFINITION).watermark + HOUR / 2
    expected = brute_force(rows, ROWS.with_columns(timestamp=at))
    np.testing.assert_allclose(
        read(live_table(workspace, DEFINITION), ROWS, at), expected, atol=1e-5, rtol=1e-5
    )


def test_update_counts_an_overlapping_log_and_the_served_log(workspace, tmp_path):
    ROWS.drop(WEIGHT).write_csv(tmp_path / "log.csv")
    served = pl.DataFrame({"timestamp": [START + 12 * HOUR], "ad_id": "a1", "clicks": 1, WEIGHT: 1.0})
    with closing(ServedLog(workspace, CONFIG.feedback)) as log:
        log.record(1, "h", served["timestamp"][0], {}, served.select("ad_id"), None, [None], [0.1])
        log.acknowledge([{"hit_id": "h", "ad_id": "a1", "type": kind} for kind in ("impression", "click")])
    done = json.loads(run(workspace, "update", tmp_path / "log.csv", "--json"))
    assert (done["rows"], done["skipped"]) == (ROWS.height - TRAINED.height + 1, TRAINED.height)
    assert_holds(workspace, pl.concat([ROWS, served], how="diagonal_relaxed"))
    assert json.loads(run(workspace, "show", "--json"))["served"]["clicks"] == 1


def test_rebuild_leaves_out_the_configs_times(workspace, tmp_path):
    (config := tmp_path / "clicklift.yaml").write_text("exclude: [{to: 2024-03-01 03:00:00}]")
    assert "Excluded: from any time to 2024-03-01 03:00 UTC" in run(workspace, "rebuild", "--config", config)
    assert_holds(workspace, TRAINED.filter(pl.col("timestamp") >= START + 3 * HOUR))
    config.write_text("exclude: [{to: 2025-01-01}]")
    with pytest.raises(InputError, match="covers every row"):
        run(workspace, "rebuild", "--config", config)
