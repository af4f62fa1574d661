import numpy as np
import polars as pl
import pytest

from clicklift.evaluation.evaluate import evaluate
from clicklift.evaluation.settings import GateSettings
from clicklift.monitoring.alerts import Reading, assess
from clicklift.monitoring.baseline import Baseline, Reference
from clicklift.monitoring.settings import MonitorSettings
from holdouts import Traffic

SETTINGS = MonitorSettings()


def read(traffic, factor=1, rows=slice(None)):
    return Reading.of(
        traffic.with_text[rows] * factor, traffic.clicks[rows], traffic.weight[rows], traffic.hit[rows]
    )


@pytest.mark.parametrize(
    ("reading", "reference", "status"),
    [
        (Reading(2000, 2400, 1, 9000), Reference(), "alert"),
        (Reading(2400, 2000, 1, 9000), Reference(), "alert"),
        (Reading(0, 150, 1, 9000), Reference(), "alert"),
        (Reading(150, 0, 1, 9000), Reference(), "alert"),
        (Reading(1e6, 1.05e6, 1, 1e6), Reference(), "ok"),  # significant but small
        (Reading(100, 125, 1, 9000), Reference(), "ok"),  # large but not significant
        (Reading(2000, 2400, 30, 9000), Reference(), "ok"),  # hits vary a lot
        (Reading(2000, 2400, 1, 9000), Reference(1.15, 0.01, 500), "ok"),
        (Reading(2000, 2400, 1, 9000), Reference(1, 0.1, 500), "ok"),  # the baseline is vague
        (Reading(30, 90, 1, 9000), Reference(), "not_enough_data"),
        (Reading(2000, 4000, 1, 3), Reference(), "not_enough_data"),
    ],
)
def test_an_alert_needs_a_shift_both_significant_and_large(reading, reference, status):
    assert assess(reading, reference, 20, SETTINGS).status == status


def test_more_slices_take_more_evidence():
    reading = Reading(500, 580, 1, 9000)
    assert [assess(reading, Reference(), slices, SETTINGS).status for slices in (1, 40)] == ["alert", "ok"]


def test_the_interval_covers_where_a_hits_rows_move_together():
    found = [read(Traffic(seed, hits=100, unseen=0.5, impressions=200)).calibration() for seed in range(1000)]
    print(sum(each.low <= 1 <= each.high for each in found))
    assert 930 <= sum(each.low <= 1 <= each.high for each in found) <= 970


@pytest.mark.parametrize("factor", [1.2, 0.8, 1 / 1.2])
def test_a_shift_of_a_fifth_is_flagged_in_2000_clicks(factor):
    readings = [read(Traffic(seed, hits=200, impressions=38), factor) for seed in range(1000)]
    assert np.mean([reading.clicks for reading in readings]) == pytest.approx(2000, rel=0.05)
    print(sum(assess(reading, Reference(), 30, SETTINGS).status == "alert" for reading in readings))
    assert sum(assess(reading, Reference(), 30, SETTINGS).status == "alert" for reading in readings) >= 990


def test_steady_traffic_seldom_alerts_though_slices_have_a_standing_bias():
    bias, alerts = np.linspace(0.8, 1.25, 8), 0
    for seed in range(50):
        past = Traffic(seed, hits=400, unseen=0.3, impressions=40, sites=8)
        holdout = past.holdout(
            candidate=past.with_text * bias[past.site], slices={"site": pl.Series(past.site)}
        )
        baseline = Baseline.of(evaluate(holdout, GateSettings(), seed))
        for window in range(20):
            now = Traffic([seed, window + 1], hits=400, unseen=0.3, impressions=40, sites=8)
            alerts += any(
                assess(
                    read(now, bias[site], now.site == site),
                    baseline.reference("site", str(site)),
                    8,
                    SETTINGS,
                ).status
                == "alert"
                for site in range(8)
            )
    print(alerts)
    assert alerts <= 10  # of 1,000 windows
