"""The training pipeline's promises, through `clicklift run` and KFP's runner."""

import json
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from kfp import compiler

import clicklift
from clicklift.pipelines.training import training
from clicklift.simulator.settings import DURATION, START
from clicklift.simulator.world import World
from commands import checksums, cli

QUICK = {"signals": ["tfidf"]}


@pytest.fixture
def rows(simulated):
    return pl.read_parquet(simulated / "log")


def run(rows, workspace, config=None, status=0):
    log, file = workspace.parent / "log.parquet", workspace.parent / "clicklift.yaml"
    rows.write_parquet(log)
    file.write_text(yaml.safe_dump(config or {}))
    return cli("run", log, "--workspace", workspace, "--config", file, status=status)


def holdout_from(workspace):
    (file,) = workspace.glob("runs/*/split/split.json")
    return pl.Series([json.loads(file.read_text())["holdout_from"]]).str.to_datetime(time_zone="UTC")[0]


def test_a_first_model_is_promoted_with_a_report_and_predictions(trained, rows):
    shown = cli("models", "show", "--workspace", trained)
    assert (shown["version"], shown["approved"], shown["delta_llp"]) == (1, True, None)
    assert shown["text_lift"] > 5
    assert "approved" in Path(shown["report"]).read_text().lower()
    held = pl.read_parquet(shown["predictions"])
    assert set(held["hit_id"]) <= set(rows.filter(pl.col("timestamp") >= holdout_from(trained))["hit_id"])
    clicks, ctrs = held["clicks"].to_numpy(), held["predicted_ctr"].to_numpy()

    def likelihood(p):
        return (clicks * np.log(p) + (1 - clicks) * np.log(1 - p)).sum()

    assert shown["llp"] == pytest.approx((likelihood(ctrs) - likelihood(clicks.mean())) / clicks.sum())


def test_holdout_labels_change_no_fitted_part(trained, rows, tmp_path):
    held = pl.col("timestamp") >= holdout_from(trained)
    changed = rows.with_columns(pl.when(held).then(pl.col("clicks").shuffle(1)).otherwise("clicks"))
    outcome = run(changed, tmp_path / "workspace")

    assert checksums(outcome) == checksums(cli("models", "show", "--workspace", trained))
    assert not outcome["promoted"]


@pytest.mark.parametrize(
    ("change", "config", "reason"),
    [
        pytest.param(pl.col("clicks"), None, "the same CTRs as the champion", id="the same model"),
        pytest.param(pl.col("clicks").shuffle(0), QUICK, "AUC", id="shuffled labels"),
        pytest.param(
            pl.col("clicks"), {"signals": [], "stack": {"trees": 2}}, "significantly below", id="worse"
        ),
    ],
)
def test_a_rejected_run_changes_no_live_score(champion_workspace, rows, change, config, reason):
    before = clicklift.load(champion_workspace).predict_rows(rows.tail(500))
    outcome = run(rows.with_columns(change), champion_workspace, config)
    assert (outcome["promoted"], outcome["version"], outcome["champion"]) == (False, 2, 1)
    assert reason in " ".join(outcome["reasons"])
    assert np.array_equal(clicklift.load(champion_workspace).predict_rows(rows.tail(500)), before)


def test_shuffled_labels_are_rejected_with_no_champion_too(rows, tmp_path):
    outcome = run(rows.head(20_000).with_columns(pl.col("clicks").shuffle(0)), tmp_path / "workspace", QUICK)
    assert (outcome["promoted"], outcome["champion"]) == (False, None)
    with pytest.raises(clicklift.errors.InputError, match="has no champion"):
        clicklift.load(tmp_path / "workspace")


def test_a_log_with_a_tenth_of_its_non_clicks_gives_calibrated_ctrs(tmp_path):
    world = World(600)
    full = pl.concat(world.log(200_000)).filter(~pl.col("is_bot"))
    kept = (full["clicks"] > 0) | pl.Series(np.random.default_rng(0).random(full.height) < 0.1)
    outcome = run(full.filter(kept), tmp_path / "workspace", QUICK | {"negative_rate": 0.1})
    assert outcome["promoted"]
    assert outcome["base_ctr"] == pytest.approx(full["clicks"].mean(), rel=0.1)
    later = pl.concat(world.log(40_000, START + DURATION, timedelta(days=1))).filter(~pl.col("is_bot"))
    predicted = clicklift.load(tmp_path / "workspace").predict_rows(later)
    assert predicted.mean() == pytest.approx(later["true_ctr"].mean(), rel=0.1)


def test_a_log_with_no_text_trains_the_stack_alone_and_ranks(rows, tmp_path):
    plain = rows.select("timestamp", "ad_id", "clicks", "position")
    outcome = run(plain, tmp_path / "workspace", {"promotion": "manual"})
    assert (outcome["approved"], outcome["promoted"]) == (True, False)
    assert (outcome["signals"], outcome["text_lift"]) == ([], None)
    cli("models", "promote", 1, "--workspace", tmp_path / "workspace")
    champion = clicklift.load(tmp_path / "workspace")
    ads = [{"ad_id": name} for name in sorted(set(plain["ad_id"]))]
    assert champion.rank({}, k=1)[0]["ctr"] == max(champion.predict({}, ads))


def test_too_many_bad_rows_stop_the_run_and_change_nothing(champion_workspace, rows):
    bad = rows.head(2_000).with_columns(
        clicks=pl.when(pl.int_range(pl.len()) % 10 == 0).then(7).otherwise("clicks")
    )
    error = run(bad, champion_workspace, status=2)["error"]
    assert "clicks" in error
    assert "log.parquet" in error
    assert len(cli("models", "list", "--workspace", champion_workspace)["versions"]) == 1


def test_a_log_of_fifty_rows_gets_a_reason(rows, tmp_path):
    few = rows.head(50).with_columns(clicks=(pl.int_range(pl.len()) % 9 == 0).cast(pl.Int64))
    outcome = run(few, tmp_path / "workspace")
    assert not outcome["promoted"]
    assert "Too few clicks" in outcome["reasons"][0]


def test_the_pipeline_compiles(tmp_path):
    compiler.Compiler().compile(training, str(tmp_path / "training.yaml"))
    spec = next(yaml.safe_load_all((tmp_path / "training.yaml").read_text()))
    assert {"validate", "featurize", "stack", "evaluate", "register", "promote"} <= set(
        spec["root"]["dag"]["tasks"]
    )
    assert "pip install" not in (tmp_path / "training.yaml").read_text()
