"""`clicklift monitor` through its KFP pipeline."""

from datetime import timedelta

import polars as pl
import pytest

from clicklift.components.work.replay import replay
from clicklift.config import Config
from clicklift.data.log import Log
from clicklift.monitoring.series import every_series
from clicklift.registry.champion import PREDICTIONS, champion
from clicklift.simulator.settings import DURATION, START, Drift
from clicklift.storage import Workspace
from commands import cli
from served_rows import serve_rows

END, DAY = START + DURATION, timedelta(days=1)


def test_a_replay_gives_the_holdouts_predictions_with_the_counters_of_each_rows_time(trained, tmp_path):
    workspace = Workspace(trained)
    version = champion(workspace)
    log = Log.open(workspace.fetch(version.rows) / "log")
    evaluated = pl.read_parquet(workspace.fetch(f"{version.evaluation}/{PREDICTIONS}"))["predicted_ctr"]
    frames, remarks = replay(workspace, Config(), version, log)
    assert pl.concat(frames)["predicted_ctr"].to_numpy() == pytest.approx(evaluated.to_numpy(), abs=1e-6)
    assert "left out" in remarks[0]


def test_a_log_is_replayed_months_after_the_champions(champion_workspace, world, tmp_path):
    later = END + 70 * DAY
    for name, factor, status in (("steady", 1, "ok"), ("drifted", 0.6, "alert")):
        rows = next(world.with_drift(Drift(start=later, factor=factor)).log(20_000, later, 4 * DAY))
        rows.write_parquet(log := tmp_path / f"{name}.parquet")
        result = cli("monitor", log, "--workspace", champion_workspace)
        assert (result["source"], result["status"], result["trigger"]) == ("replayed", status, None)


def test_a_logs_own_predictions_need_no_champion(world, tmp_path):
    next(world.log(20_000)).rename({"true_ctr": "predicted_ctr"}).write_csv(tmp_path / "log.csv")
    result = cli("monitor", tmp_path / "log.csv", "--workspace", tmp_path / "workspace")
    assert (result["source"], result["status"]) == ("logged", "ok")
    assert result["window"]["overall"]["calibration"]["value"] == pytest.approx(1, abs=0.1)
    assert "no champion" in cli("monitor", "--workspace", tmp_path / "workspace", status=2)["error"]
    assert "LOG is empty" in cli("monitor", "", "--workspace", tmp_path / "workspace", status=2)["error"]


def test_the_served_log_is_checked_without_a_log(champion_workspace, world):
    rows = next(world.log(6000, END, DAY)).with_columns(predicted_ctr="true_ctr")
    serve_rows(Workspace(champion_workspace), rows)
    result = cli("monitor", "--workspace", champion_workspace)
    assert (result["source"], result["status"], result["trigger"]["start"]) == ("served", "ok", False)


@pytest.mark.slow
def test_upworthy_replayed_over_2014_shows_its_falling_ctr_and_that_counters_followed_it(datasets, tmp_path):
    columns = """columns: {timestamp: created_at, hit_id: clickability_test_id,
        ad_id: [headline, eyecatcher_id], title: headline, query: lede}\n"""
    (before := tmp_path / "2013.yaml").write_text(columns + "exclude: [{from: 2014-01-01}]")
    (after := tmp_path / "2014.yaml").write_text(columns + "exclude: [{to: 2014-01-01}]")
    workspace = ("--workspace", tmp_path / "workspace")
    cli("run", datasets / "upworthy", "--config", before, *workspace)
    cli("models", "promote", 1, "--force", *workspace)  # 2013 has too few tests for the gate to be sure
    assert cli("monitor", datasets / "upworthy", "--config", after, *workspace)["new_rows"] == 13_920

    (series,) = every_series(Workspace(tmp_path / "workspace"))
    windows, ctrs = list(series.windows(series.checks.latest()[1].windows)), []
    for quarter in range(4):
        sums = [each.sums[:3] for each in windows if (each.end.month - 1) // 3 == quarter]
        shown, clicks, expected = map(sum, zip(*sums, strict=True))
        print(f"quarter {quarter + 1}: CTR {clicks / shown:.2%}, calibration {expected / clicks:.2f}")
        assert expected / clicks == pytest.approx(1, abs=0.15)
        ctrs.append(clicks / shown)
    assert ctrs[2] < 0.55 * ctrs[0]
