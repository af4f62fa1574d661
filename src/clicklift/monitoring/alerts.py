"""The alert rule: has calibration moved from its baseline, both significantly and far enough to matter?"""

import math

from scipy.special import stdtr

from clicklift.monitoring.baseline import Baseline
from clicklift.monitoring.settings import MonitorSettings
from clicklift.monitoring.tally import Reading

FEWEST_HITS = 10
"""In effective number. Fewer cannot tell how much hits vary."""


def can_judge(reading: Reading, settings: MonitorSettings) -> bool:
    return max(reading.clicks, reading.expected) >= settings.min_clicks and reading.hits >= FEWEST_HITS


def shift(reading: Reading, baseline: Baseline) -> float:
    """The logarithm of calibration over its baseline: above 0, clicks are missing."""
    return math.log((reading.expected + 1e-9) / (reading.clicks + 1e-9) / baseline.calibration)


def matters(reading: Reading, baseline: Baseline, settings: MonitorSettings) -> bool:
    """Whether the shift is large. One that brings calibration towards 1, or next to it, does not matter.

    >>> usual, settings = Baseline(1.3, 0.01, 500), MonitorSettings()
    >>> [matters(Reading(0, 100, expected), usual, settings) for expected in (150, 135, 110, 97, 90)]
    [True, False, False, False, True]
    """
    low, high = limits(baseline.calibration, settings.min_shift)
    return not low * reading.clicks <= reading.expected <= high * reading.clicks


def limits(baseline: float, min_shift: float) -> tuple[float, float]:
    """The calibrations between which no shift matters."""
    factor = 1 + min_shift
    return min(baseline / factor, factor**-0.5), max(baseline * factor, factor**0.5)


def chance(reading: Reading, baseline: Baseline) -> float:
    """The two-sided p-value of Welch's test on the roots of the counts, which holds where clicks stop too."""
    due = reading.expected / baseline.calibration
    own, inherited = reading.dispersion / 4, due * baseline.error**2 / 4
    spread = own**2 / max(1, reading.hits - 1) + inherited**2 / max(1, baseline.clusters - 1)
    errors = abs(math.sqrt(reading.clicks) - math.sqrt(due)) / math.sqrt(own + inherited)
    return float(2 * stdtr((own + inherited) ** 2 / spread, -errors))


def lost(reading: Reading, baseline: Baseline, share: float) -> float:
    """By how many standard errors more than `share` of the clicks are missing; negative if fewer are."""
    left = reading.expected / baseline.calibration * (1 - share)
    return (math.sqrt(left) - math.sqrt(reading.clicks)) / math.sqrt(reading.dispersion / 4)
