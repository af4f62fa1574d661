import numpy as np
import polars as pl
import pytest

from clicklift.data.fields import HIT, WEIGHT
from clicklift.evaluation import metrics
from clicklift.evaluation.evaluate import evaluate
from clicklift.evaluation.settings import GateSettings
from clicklift.monitoring.baseline import holdout_baselines
from clicklift.monitoring.tally import Reading
from clicklift.monitoring.windows import Part, sample
from holdouts import Traffic
from monitored import HOUR, START, Monitor, hour


def alerting(window):
    return [part.value for part in window.parts if part.status == "alert"]


def test_the_figures_are_those_of_the_rows():
    rows = hour(0, 10_000)
    (window,) = Monitor().check(rows)
    site = next(part for part in window.slices if part.value == "s3")
    for part, own in ((window.overall, rows), (site, rows.filter(site="s3"))):
        labelled = own["predicted_ctr"], own["clicks"], own[WEIGHT]
        assert part.calibration.value == pytest.approx(metrics.calibration(*labelled))
        assert part.llp == pytest.approx(metrics.llp(*labelled))
        hits = own.group_by(HIT).agg(
            pl.sum("clicks"), expected=(pl.col("predicted_ctr") * pl.col(WEIGHT)).sum()
        )
        residuals = hits["clicks"] - hits["expected"] / part.calibration.value
        assert part.sums.dispersion == pytest.approx((residuals**2).sum() / part.clicks, rel=0.01)
    (wrong,) = Monitor().check(rows := rows.with_columns(pl.col("predicted_ctr").sqrt() / 4))
    exact = metrics.expected_calibration_error(rows["predicted_ctr"], rows["clicks"], rows[WEIGHT])
    assert wrong.overall.calibration_error == pytest.approx(exact, rel=0.1)


def test_the_interval_covers_where_a_hits_rows_move_together():
    covered, frame = 0, hour(0, 262)
    for seed in range(400):
        traffic = Traffic(seed, hits=100, unseen=0.5, impressions=200)
        rows = frame.with_columns(
            clicks=traffic.clicks, predicted_ctr=traffic.with_text, _weight=traffic.weight
        )
        found = Reading.of(Part.of(rows, {}, []).overall).calibration()
        covered += found.low <= 1 <= found.high
    assert 0.92 <= covered / 400 <= 0.98


def test_windows_do_not_depend_on_how_rows_arrive():
    rows = pl.concat(hour(number, clicks) for number, clicks in enumerate([500, 30, 30, 60, 500, 500]))
    whole, pieces = Monitor().check(rows), Monitor().check(*rows.iter_slices(4 * 37))
    assert [(each.start, each.end, each.rows) for each in pieces] == [(w.start, w.end, w.rows) for w in whole]
    assert sum(each.rows for each in whole) == len(rows)
    assert [round((each.end - each.start) / HOUR) for each in whole] == [1, 3, 1, 1]
    assert pieces[-1].overall.sums == pytest.approx(whole[-1].overall.sums)


def test_a_sample_follows_the_weights():
    rows = pl.DataFrame({WEIGHT: [9.0, 1.0] * 5000, "kind": [1, 0] * 5000})
    drawn = sample(rows, 2000)
    assert drawn["kind"].mean() == pytest.approx(0.9, abs=0.02)
    assert drawn[WEIGHT].sum() == pytest.approx(50_000)


def test_one_shifted_slice_is_an_alert_that_names_it():
    (window,) = Monitor().check(hour(0, 5000, [1, 1, 0.6, 1.2, 1.2]))
    assert (window.status, window.overall.status, window.parts[1].value) == ("alert", "ok", "s2")
    assert window.reasons()[0].startswith("site = 's2': ")


def test_a_quiet_service_gathers_clicks_until_it_can_judge_and_then_until_a_shift_shows():
    monitor = Monitor()
    statuses = [monitor.check(hour(number, 40, 0.78))[0].status for number in range(40)]
    assert statuses[:3] == ["not_enough_data", "not_enough_data", "ok"]
    assert statuses[-5:] == ["alert"] * 5


def test_a_small_site_is_judged_over_several_windows():
    shares = (0.49, 0.49, 0.02)
    windows = Monitor().check(*(hour(number, 2000, [1, 1, 0.55], shares=shares) for number in range(12)))
    assert next(part.status for part in windows[0].slices if part.value == "s2") == "not_enough_data"
    assert alerting(windows[-1]) == ["s2"]


def test_a_standing_bias_becomes_the_baseline_and_a_shift_from_it_is_an_alert():
    monitor, bias = Monitor(), np.array([0.87, 1.13, 1, 1, 1])
    assert {w.status for w in monitor.check(*(hour(number, 10_000, bias) for number in range(6)))} == {"ok"}
    assert monitor.watch.slices["site"]["s0"].baseline.calibration == pytest.approx(1 / 0.87, abs=0.03)
    (window,) = monitor.check(hour(6, 10_000, bias * [0.8, 1, 1, 1, 1]))
    assert alerting(window) == ["s0"]


def test_the_baseline_does_not_learn_a_shift_and_drift_is_dated():
    monitor = Monitor()
    windows = monitor.check(*(hour(number, 600, 1 if number < 8 else 0.75) for number in range(30)))
    assert [each.status for each in windows[:8] + windows[10:]] == ["ok"] * 8 + ["alert"] * 20
    assert windows[-1].overall.baseline == pytest.approx(1, abs=0.03)
    assert abs(monitor.watch.drift_since - (START + 8 * HOUR)) <= HOUR
    assert not any(each.tracking_fault for each in windows)


def test_one_bad_hour_is_not_sustained_drift():
    monitor = Monitor()
    windows = monitor.check(*(hour(number, 800, 0.6 if number == 3 else 1) for number in range(6)))
    assert windows[3].status == "alert"
    assert monitor.watch.drift_windows < 3


@pytest.mark.parametrize("left", [0, 0.3])
def test_clicks_that_vanish_everywhere_are_a_fault_until_they_return(left):
    monitor = Monitor()
    hours = [hour(number, 2000, left if number in (2, 3, 4) else 1) for number in range(7)]
    hours[4] = hours[4].with_columns(pl.col("predicted_ctr") * 0.3)  # the counters have taken the fault in
    windows = monitor.check(*hours)
    assert [each.tracking_fault for each in windows] == [False, False, True, True, True, False, False]
    assert [each.status for each in windows[4:]] == ["alert", "ok", "ok"]
    assert monitor.state.faults == [(windows[2].start, windows[4].end + HOUR / 3_600_000_000)]


def test_a_quiet_services_fault_is_found_and_ends():
    monitor = Monitor()
    faults = [monitor.check(hour(n, 30, 0 if 12 <= n < 28 else 1))[0].tracking_fault for n in range(44)]
    assert (any(faults[:12]), all(faults[20:28]), any(faults[38:])) == (False, True, False)


@pytest.mark.parametrize(
    "factors",
    [[1, [0, 0, 0, 0, 1]], [1, 0.85, 0.75, 0.65, 0.55, 0.4, 0.3]],
    ids=["a site is spared", "it comes gradually"],
)
def test_other_losses_are_drift(factors):
    last = Monitor().check(*(hour(number, 2000, factor) for number, factor in enumerate(factors)))[-1]
    assert (last.status, last.tracking_fault) == ("alert", False)


def test_slices_stay_few_however_many_values_come():
    monitor = Monitor(slice_values=2)
    for number in range(4):
        (window,) = monitor.check(hour(number, 500).with_columns(pl.col("site") + str(number)))
    assert len(monitor.watch.slices["site"]) == 5
    assert [part.value for part in window.slices if part.column == "site"] == ["(other)"]


def test_a_holdout_gives_the_baselines_unless_it_was_miscalibrated_as_a_whole():
    past = Traffic(2, hits=1000, impressions=50, sites=8)

    def baselines(factor):
        return holdout_baselines(
            evaluate(past.holdout(candidate=past.with_text * factor), GateSettings(), 0), ["site"]
        )

    assert baselines(np.where(past.site == 2, 1.3, 1))[1]["site"]["2"].calibration == pytest.approx(
        1.25, abs=0.07
    )
    assert baselines(0.8)[0].calibration == 1
