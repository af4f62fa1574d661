import numpy as np
import polars as pl
import pytest

from clicklift.evaluation.evaluate import evaluate
from clicklift.evaluation.gate import Check, judge
from clicklift.evaluation.settings import GateSettings
from holdouts import Traffic

TRAFFIC = Traffic(0, hits=400, impressions=50)
GOOD, WEAK = TRAFFIC.with_text, TRAFFIC.without_text


def verdict(traffic=TRAFFIC, settings=None, further=(), **changes):
    settings = GateSettings(**(settings or {}))
    return judge(evaluate(traffic.holdout(**changes), settings, seed=0), settings, further)


def failed(*arguments, **changes):
    found = verdict(*arguments, **changes)
    names = [check.name for check in found.checks if not check.passed]
    assert found.approved == (not names)
    return names


def test_a_better_model_is_approved_and_a_worse_one_is_not():
    assert failed(champion=WEAK) == []
    assert "better than the champion" in failed(candidate=WEAK, champion=GOOD)


def test_the_gain_has_to_clear_the_configured_bar():
    assert failed(champion=WEAK, settings={"min_delta_llp": 500}) == ["better than the champion"]
    assert failed(champion=GOOD * 1.001, settings={"min_delta_llp": -5}) == []


def test_the_same_model_again_is_rejected_even_where_a_tie_would_do():
    found = verdict(champion=GOOD.astype(np.float32), settings={"min_delta_llp": -5})
    assert found.reasons == ["The candidate predicts the same CTRs as the champion."]


def test_a_first_model_has_to_beat_a_constant_and_not_lose_to_the_stack_without_text():
    assert failed(with_text=GOOD, without_text=WEAK) == []
    assert failed(candidate=np.full(len(GOOD), GOOD.mean())) == ["better than a constant"]
    assert failed(candidate=WEAK, with_text=WEAK, without_text=GOOD) == [
        "text does no harm",
        "no slice worse",
    ]
    assert failed(candidate=WEAK, with_text=GOOD, without_text=WEAK) == []


def test_shuffled_labels_do_not_win_because_the_champion_looks_bad_on_them():
    random = np.random.default_rng(0)
    clicks, learned = random.permutation(TRAFFIC.clicks), GOOD.mean() * random.normal(1, 0.01, len(GOOD))
    assert failed(clicks=clicks, candidate=learned, champion=GOOD) == ["better than chance"]


def test_a_miscalibrated_model_passes_only_if_the_champion_is_further_off():
    assert failed(candidate=GOOD * 1.25, champion=WEAK) == ["calibrated"]
    assert failed(candidate=GOOD * 0.75) == ["calibrated"]
    assert failed(candidate=GOOD * 1.25, champion=WEAK * 1.5) == []


def test_one_harmed_slice_rejects_a_model_that_is_better_overall():
    traffic = Traffic(0, hits=800, impressions=50, sites=8)
    harmed = np.where(traffic.site == 3, traffic.with_text * 0.4, traffic.with_text)
    found = verdict(traffic, candidate=harmed, champion=traffic.without_text)
    assert found.worse_slices == [("site", "3")]
    assert len(found.reasons) == 1
    assert "site = '3'" in found.reasons[0]


@pytest.mark.parametrize(
    "changes",
    [{"settings": {"min_clicks": 10**6}}, {"fair": TRAFFIC.hit < 0}, {"hit": TRAFFIC.hit // 100}],
    ids=["few clicks", "no fair rows", "many clicks in few hits"],
)
def test_too_few_clicks_is_the_only_reason_given(changes):
    (reason,) = verdict(champion=WEAK, **changes).reasons
    assert reason.startswith("Too few clicks")


def test_predictions_that_are_not_numbers_are_rejected():
    assert "better than the champion" in failed(candidate=np.where(TRAFFIC.hit, GOOD, np.nan), champion=WEAK)


def test_a_further_check_can_reject():
    found = verdict(further=[Check(name="loads", passed=False, reason="The bundle does not load.")])
    assert (found.approved, found.reasons) == (False, ["The bundle does not load."])


@pytest.mark.slow
def test_equal_models_seldom_win_and_many_slices_seldom_reject():
    wins = rejections = 0
    for seed in range(120):
        traffic = Traffic(seed, hits=800, users=160, unseen=0.5, impressions=4, sites=8)
        candidate, champion = traffic.with_text * np.exp(traffic.random.normal(0, 0.2, (2, len(traffic.hit))))
        slices = {name: pl.Series(traffic.random.integers(8, size=160)[traffic.user]) for name in "abc"}
        names = failed(traffic, {"slice_tolerance": 0}, candidate=candidate, champion=champion, slices=slices)
        wins += "better than the champion" not in names
        rejections += "no slice worse" in names
    # Each is due in 2.5% of holdouts. Testing the 24 slices one by one would reject nearly half.
    assert wins <= 8
    assert rejections <= 8
