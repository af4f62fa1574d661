import math
from functools import partial
from math import log

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clicklift.evaluation import metrics

METRICS = [
    metrics.llp,
    metrics.log_loss,
    metrics.auc,
    metrics.calibration,
    metrics.expected_calibration_error,
]

# Few distinct predictions, so that ties are common.
ROW = st.tuples(
    st.integers(0, 3), st.sampled_from([0.01, 0.1, 0.3, 0.9]), st.integers(0, 3), st.integers(0, 4)
)
ROWS = st.lists(ROW.filter(lambda row: row[2] + row[3]), min_size=1, max_size=12).map(sorted)


def columns(rows):
    hit, predicted, clicks, misses = np.array(rows).T
    return hit, (predicted, clicks, clicks + misses)


def auc_by_pairs(rows):
    pairs = [(a[2] * b[3], (np.sign(a[1] - b[1]) + 1) / 2) for a in rows for b in rows]
    total = sum(count for count, _ in pairs)
    return sum(count * right for count, right in pairs) / total if total else math.nan


def test_llp_and_log_loss_by_hand():
    rows = [0.5, 0.1], [2, 1], [4, 16]
    ll = 4 * log(0.5) + log(0.1) + 15 * log(0.9)
    assert metrics.log_loss(*rows) == pytest.approx(-ll / 20)
    assert metrics.llp(*rows) == pytest.approx((ll - 3 * log(0.15) - 17 * log(0.85)) / 3)


def test_llp_follows_from_normalized_entropy():
    rows, p = ([0.3, 0.02, 0.1], [5, 1, 4], [20, 50, 30]), 0.1
    entropy = -p * log(p) - (1 - p) * log(1 - p)
    assert metrics.llp(*rows) == pytest.approx((1 - metrics.log_loss(*rows) / entropy) * entropy / p)


@given(ROWS)
def test_a_row_counts_as_its_impressions_one_by_one(rows):
    single = [
        (hit, p, *label) for hit, p, clicks, misses in rows for label in [(1, 0)] * clicks + [(0, 1)] * misses
    ]
    for metric in METRICS:
        assert metric(*columns(rows)[1]) == pytest.approx(metric(*columns(single)[1]), nan_ok=True)


@given(ROWS)
def test_auc_counts_pairs(rows):
    hit, labelled = columns(rows)
    each = [auc_by_pairs([row for row in rows if row[0] == number]) for number in set(hit)]
    defined = [value for value in each if not math.isnan(value)]
    assert metrics.auc(*labelled) == pytest.approx(auc_by_pairs(rows), nan_ok=True)
    assert metrics.in_hit_auc(*labelled, hit=hit) == pytest.approx(np.mean(defined or math.nan), nan_ok=True)


@pytest.mark.filterwarnings("error")
def test_undefined_is_nan_and_never_zero():
    for metric in (*METRICS, partial(metrics.in_hit_auc, hit=[])):
        assert math.isnan(metric([], [], []))
    for metric in (metrics.llp, metrics.auc, metrics.calibration, partial(metrics.in_hit_auc, hit=[0, 0])):
        assert math.isnan(metric([0.1, 0.2], [0, 0], [1, 1]))


def test_a_certain_mistake_costs_a_finite_amount():
    assert metrics.log_loss([0.0, 1.0], [1, 0], [1, 1]) == pytest.approx(-log(1e-7))


def test_reliability_bins_hold_equal_impressions():
    curve = metrics.reliability_curve(np.arange(100) / 100, np.zeros(100), np.full(100, 3))
    assert curve.weight.tolist() == [30] * 10
    assert curve.predicted == pytest.approx(np.arange(10) / 10 + 0.045)
