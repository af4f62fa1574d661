"""How often the alert rule is right. `pytest -m slow -s` on this file prints the figures in the docs."""

from collections import Counter

import numpy as np
import pytest

from clicklift.monitoring.baseline import ROUGHLY_CALIBRATED
from clicklift.monitoring.settings import MonitorSettings
from clicklift.monitoring.tally import Reading
from clicklift.monitoring.watch import Watch
from clicklift.monitoring.windows import Part
from monitored import hour

SETTINGS = MonitorSettings()
SITES, POSITIONS, STEADY_WINDOWS = [f"s{i}" for i in range(5)], list("1234"), 4
IN_TIME = 1 - np.exp(-30 / 8)  # of clicks that take 8 minutes on average, under a window of 30


def part_of(rows):
    sites = rows["site"].str.slice(1).cast(int).to_numpy()
    return Part.of(rows, {"site": (SITES, sites), "position": (POSITIONS, np.arange(len(rows)) % 4)}, [])


def watch_after(holdout):
    def baseline(tally):
        return ROUGHLY_CALIBRATED.refined(Reading.of(tally).calibration(), Reading.of(tally).hits)

    slices = {"site": {}, "position": {}}
    for (column, value), tally in holdout.slices.items():
        slices[column][value] = baseline(tally)
    return Watch.of(1, baseline(holdout.overall), slices)


def alerts(watch, part):
    return watch.judge(part, SETTINGS.false_alert_rate, SETTINGS).status == "alert"


def rates(seeds, holdouts):
    """The share of windows in alert, by the holdout's clicks and by what happened."""
    counts = Counter()
    for seed in range(1000, 1000 + seeds):  # the default false alert rate was chosen on those below
        bias = np.random.default_rng(seed).normal(1, 0.03, 5)
        shifted = {}
        for factor in (0.8, 1.2):
            shifted[f"all traffic x{factor}"] = part_of(hour(1, 2000, bias * factor, seed))
            shifted[f"one site x{factor}"] = part_of(hour(1, 10_000, bias * [factor, 1, 1, 1, 1], seed))
        steady = [part_of(hour(1 + i, 2000, bias * IN_TIME, seed)) for i in range(STEADY_WINDOWS)]
        for clicks in holdouts:
            holdout = part_of(hour(0, clicks, bias, seed))
            for name, part in shifted.items():
                counts[clicks, name] += alerts(watch_after(holdout), part)
            watch = watch_after(holdout)
            counts[clicks, "steady"] += sum(alerts(watch, part) for part in steady) / STEADY_WINDOWS
    return {key: count / seeds for key, count in counts.items()}


@pytest.mark.parametrize(
    ("seeds", "holdouts", "power", "false"),
    [(40, [20_000], 0.95, 0.025), pytest.param(1000, [20_000, 2000], 0.99, 0.01, marks=pytest.mark.slow)],
)
def test_a_shift_of_a_fifth_is_flagged_at_once_and_steady_traffic_is_not(seeds, holdouts, power, false):
    found = rates(seeds, holdouts)
    for (clicks, name), rate in found.items():
        print(f"holdout of {clicks:,} clicks, {name}: {rate:.2%}")
    assert max(rate for (_, name), rate in found.items() if name == "steady") <= false
    assert (
        min(rate for (clicks, name), rate in found.items() if name != "steady" and clicks == 20_000) >= power
    )
