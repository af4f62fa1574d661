"""The alert rule: has calibration moved from its baseline, both significantly and far enough to matter?"""

import math
from typing import Literal, NamedTuple, Self

import numpy as np

from clicklift.arrays import Doubles, Ints
from clicklift.evaluation.bootstrap import TAIL, Estimate, critical_value, effective_count
from clicklift.monitoring.baseline import Reference
from clicklift.monitoring.settings import MonitorSettings

Status = Literal["ok", "alert", "not_enough_data"]

_FEWEST_HITS = 10  # in effective number; fewer cannot tell how much hits vary


class Reading(NamedTuple):
    """Observed and expected clicks of some rows, and how much chance moves them."""

    clicks: float
    expected: float
    dispersion: float  # the clicks' variance over their number: about 1, more if a hit's rows move together
    hits: float  # in effective number

    @classmethod
    def of(cls, predicted: Doubles, clicks: Doubles, weight: Doubles, hit: Ints) -> Self:
        """`hit` holds small numbers from 0, in any order and with any gaps."""
        observed, expected = np.bincount(hit, clicks), np.bincount(hit, predicted * weight)
        hits, dispersion = effective_count(np.bincount(hit, weight)), 1.0
        if observed.any() and expected.any() and hits > 1:
            residuals = observed - expected * observed.sum() / expected.sum()
            dispersion = (residuals**2).sum() / observed.sum() * hits / (hits - 1)
        return cls(float(observed.sum()), float(expected.sum()), float(dispersion), hits)

    def calibration(self) -> Estimate | None:
        """Expected over observed clicks, with a t interval clustered by hit. None without clicks or hits."""
        if not self.clicks or self.hits < 2:
            return None
        value, error = self.expected / self.clicks, math.sqrt(self.dispersion / self.clicks)
        factor = math.exp(critical_value(TAIL, self.hits) * error)
        return Estimate(value=value, low=value / factor, high=value * factor, error=value * error)


class Finding(NamedTuple):
    status: Status
    reason: str


def assess(reading: Reading, reference: Reference, slices: int, settings: MonitorSettings) -> Finding:
    """Judges one of `slices` readings, which share the false alert rate (Bonferroni).

    >>> assess(Reading(1000, 1250, 1, 5000), Reference(), 10, MonitorSettings()).status
    'alert'
    >>> assess(Reading(1000, 1250, 1, 5000), Reference(1.2), 10, MonitorSettings()).status
    'ok'
    """
    clicks, due = reading.clicks, reading.expected / reference.calibration
    counts = f"{clicks:,.0f} clicks where {reading.expected:,.0f} were expected"
    if max(clicks, due) < settings.min_clicks:
        return Finding(
            "not_enough_data", f"{counts}; judging takes {settings.min_clicks:,} (monitor.min_clicks)."
        )
    if reading.hits < _FEWEST_HITS:
        return Finding(
            "not_enough_data", f"{counts}, but nearly all traffic is in under {_FEWEST_HITS} hits."
        )
    large = max(clicks, due) > (1 + settings.min_shift) * min(clicks, due)
    alert = large and _is_significant(reading, reference, settings.false_alert_rate / slices)
    finding = f"significantly {'above' if due > clicks else 'below'}" if alert else "near"
    finding = "not significantly different from" if large and not alert else finding
    found = reading.calibration()
    figure = found.text(".2f") if found else "unbounded"
    reason = f"{counts}, so calibration is {figure}, {finding} its baseline of {reference.calibration:.2f}."
    return Finding("alert" if alert else "ok", reason)


def _is_significant(reading: Reading, reference: Reference, level: float) -> bool:
    """Welch's test on the square roots of the counts, whose variance holds even where clicks stop."""
    due = reading.expected / reference.calibration
    own, inherited = reading.dispersion / 4, due * reference.error**2 / 4
    spread = own**2 / (reading.hits - 1) + inherited**2 / max(1, reference.clusters - 1)
    clusters = 1 + (own + inherited) ** 2 / spread if spread else reading.hits
    margin = critical_value(level / 2, clusters) * math.sqrt(own + inherited)
    return abs(math.sqrt(reading.clicks) - math.sqrt(due)) > margin
