import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from clicklift.evaluation import metrics
from clicklift.evaluation.evaluate import Holdout, evaluate
from clicklift.evaluation.results import Evaluation
from clicklift.evaluation.settings import GateSettings
from clicklift.evaluation.slices import split
from holdouts import Traffic

SETTINGS = GateSettings()
TRAFFIC = Traffic(0, users=200)
pytestmark = pytest.mark.filterwarnings("error")


def run(**changes):
    return evaluate(TRAFFIC.holdout(**changes), SETTINGS, seed=0)


def llp(predicted, rows=slice(None)):
    return metrics.llp(predicted[rows], TRAFFIC.clicks[rows], TRAFFIC.weight[rows])


def test_values_are_the_plain_metrics():
    scores, rows = run().candidate, (TRAFFIC.with_text, TRAFFIC.clicks, TRAFFIC.weight)
    for name in ("llp", "log_loss", "auc", "calibration"):
        assert getattr(scores, name).value == pytest.approx(getattr(metrics, name)(*rows))
    assert scores.in_hit_auc.value == pytest.approx(metrics.in_hit_auc(*rows, hit=TRAFFIC.hit))
    observed = metrics.reliability_curve(*rows).observed
    assert [part.observed.value for part in scores.reliability] == pytest.approx(observed)


@pytest.mark.parametrize("variant", ["with_text", "without_text"])
def test_text_lift_is_the_same_whichever_stack_is_the_candidate(variant):
    stacks = {"with_text": TRAFFIC.with_text, "without_text": TRAFFIC.without_text}
    found = run(candidate=stacks[variant], **stacks)
    assert found.text_lift == pytest.approx(100 * (llp(TRAFFIC.with_text) / llp(TRAFFIC.without_text) - 1))
    assert found.llp == pytest.approx(llp(stacks[variant]))
    assert (found.slice_rival is not None) == found.candidate_reads_text == (variant == "with_text")


def test_only_fair_rows_count_against_the_champion():
    fair = TRAFFIC.hit >= 1500
    memorized = np.where(fair, TRAFFIC.without_text, TRAFFIC.clicks)
    found = run(champion=memorized, fair=fair)
    assert found.champion.gain.value == pytest.approx(llp(TRAFFIC.with_text, fair) - llp(memorized, fair))
    rows = fair & (TRAFFIC.site == 0)
    assert found.slices[0].gain.value == pytest.approx(llp(TRAFFIC.with_text, rows) - llp(memorized, rows))
    assert found.slices[0].clicks == TRAFFIC.clicks[TRAFFIC.site == 0].sum()


def test_a_gain_over_a_champion_below_zero_is_positive():
    found = run(champion=np.full(len(TRAFFIC.hit), 0.3))
    assert found.champion.old.llp.value < 0 < found.delta_llp


def test_the_logged_model_is_compared_on_the_rows_that_have_it():
    known = TRAFFIC.hit % 2 == 0
    found = run(logged=pl.Series(np.where(known, TRAFFIC.without_text, np.nan)).fill_nan(None))
    assert found.logged.size.rows == known.sum()
    assert found.logged.new.llp.value == pytest.approx(llp(TRAFFIC.with_text, known))
    assert run(logged=np.full(len(known), np.nan)).logged is None


def test_users_are_resampled_only_where_there_are_enough():
    assert run().resampled == "users"
    assert run(cluster=TRAFFIC.hit).resampled == "hits"
    assert run(cluster=TRAFFIC.user % 5).resampled == "hits"
    assert run(cluster=np.where(TRAFFIC.hit % 2, TRAFFIC.user, -1)).resampled == "hits"


@pytest.mark.parametrize("rows", [0, 1, 8])
def test_a_holdout_without_clicks_has_no_figures_and_survives_json(rows):
    ones = np.ones(rows)
    holdout = Holdout(
        hit=np.arange(rows), cluster=np.arange(rows), clicks=0 * ones, weight=ones, candidate=ones / 9
    )
    found = evaluate(replace(holdout, champion=ones / 5, slices={"site": pl.Series(ones)}), SETTINGS, 0)
    assert found.llp is found.delta_llp is found.detectable_gain is found.candidate.auc is None
    assert Evaluation.model_validate_json(found.model_dump_json()) == found


def test_the_seed_decides_the_bytes():
    assert run().model_dump_json() == run().model_dump_json()
    assert evaluate(TRAFFIC.holdout(), SETTINGS, seed=1).candidate.llp.low != run().candidate.llp.low


def test_intervals_cover_where_a_users_rows_move_together():
    def figures(traffic):
        found = evaluate(traffic.holdout(champion=traffic.without_text, slices={}), SETTINGS, seed=0)
        named = {name: getattr(found.candidate, name) for name in ("llp", "log_loss", "auc", "in_hit_auc")}
        return {**named, "calibration": found.candidate.calibration, "delta": found.champion.delta_llp}

    samples = [figures(Traffic(seed, hits=600, users=150, unseen=0.6, impressions=5)) for seed in range(200)]
    truth = figures(Traffic(200, hits=100_000, unseen=0.6, impressions=5))
    covered = Counter(
        name
        for sample in samples
        for name, found in sample.items()
        if found.low <= truth[name].value <= found.high
    )
    assert all(180 <= covered[name] <= 198 for name in truth), covered
    print(covered)


def test_the_detectable_gain_is_what_the_spread_between_holdouts_implies():
    holdouts = (Traffic(seed, hits=300, impressions=10) for seed in range(60))
    found = [evaluate(t.holdout(champion=t.without_text, slices={}), SETTINGS, 0) for t in holdouts]
    spread = np.std([each.champion.gain.value for each in found])
    assert np.mean([each.detectable_gain for each in found]) == pytest.approx(2.8 * spread, rel=0.2)


def test_slices_keep_the_largest_values_and_those_asked_for():
    values = pl.Series(["b", "a", "c", "d", "(other)", "b"])
    labels, index = split(values, np.array([5, 9, 1, 2, 20, 5]), most=3, keep=["c", "gone"])
    assert [labels[i] for i in index] == ["b", "a", "c", "(other)", "(other)", "b"]
    assert labels == ["a", "b", "c", "(other)"]
    assert split(pl.Series([True, None, False]), np.ones(3), most=8)[0] == ["false", "true", "(none)"]


def test_the_gate_and_the_alert_rule_import_nothing_slow():
    code = "import sys, clicklift.evaluation.evaluate, clicklift.monitoring.results; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"pandas", "scipy.stats", "evidently"} & set(modules.split())
