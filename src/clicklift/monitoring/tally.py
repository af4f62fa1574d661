"""Labelled rows reduced to sums that add up across hits, so that no window has to fit in memory."""

import math
from typing import NamedTuple, Self

import numpy as np

from clicklift.arrays import Doubles, Ints
from clicklift.evaluation.bootstrap import TAIL, Estimate, critical_value
from clicklift.evaluation.metrics import Reliability, Sums, reliability_curve, starts

_BINS, _BINS_AN_OCTAVE = 48, 3  # of predicted CTR, from 1 down to 2 ** -16
_LEAST_DISPERSION = 0.25  # few hits can agree by luck


class Reading(NamedTuple):
    """Sums over some hits. The last four are of products of each hit's own sums."""

    weight: float = 0
    clicks: float = 0
    expected: float = 0
    likelihood: float = 0
    weight_squared: float = 0
    clicks_squared: float = 0
    expected_squared: float = 0
    clicks_by_expected: float = 0

    @classmethod
    def of(cls, tally: Doubles) -> Self:
        return cls(*tally[:SUMS].tolist())

    @property
    def hits(self) -> float:
        """How many equal hits these are worth (Kish)."""
        return self.weight**2 / self.weight_squared if self.weight else 0

    @property
    def dispersion(self) -> float:
        """The clicks' variance over their number: about 1, and more if a hit's rows move together."""
        if not (self.clicks and self.expected and self.hits > 1):
            return 1
        rate = self.clicks / self.expected
        residuals = self.clicks_squared - 2 * rate * self.clicks_by_expected + rate**2 * self.expected_squared
        return max(_LEAST_DISPERSION, residuals / self.clicks * self.hits / (self.hits - 1))

    def calibration(self) -> Estimate | None:
        """Expected over observed clicks, with a t interval clustered by hit. None without clicks or hits."""
        if not self.clicks or self.hits < 2:
            return None
        value, error = self.expected / self.clicks, math.sqrt(self.dispersion / self.clicks)
        factor = math.exp(critical_value(TAIL, self.hits) * error)
        return Estimate(value=value, low=value / factor, high=value * factor, error=value * error)

    def llp(self) -> float | None:
        return float(Sums(*np.array(self[:4])).llp()) if self.clicks else None


SUMS = len(Reading._fields)
"""A tally is a `Reading`, then the impressions, the clicks and the expected clicks of each bin."""


class Labelled(NamedTuple):
    """What is tallied of each row. A hit's rows are adjacent."""

    sums: Sums
    hit: Ints
    bin: Ints

    @classmethod
    def of(cls, predicted: Doubles, clicks: Doubles, weight: Doubles, hit: Ints) -> Self:
        octaves = -np.log2(np.maximum(predicted, 1e-9))
        bins = np.minimum(octaves * _BINS_AN_OCTAVE, _BINS - 1).astype(np.int64)
        return cls(Sums.of_each_row(predicted, clicks, weight), hit, bins)

    def tallies(self, index: Ints, slices: int) -> Doubles:
        """One tally for each slice, where row i is in slice `index[i]`."""
        order = np.argsort(index.astype(np.int16), kind="stable")
        firsts = np.flatnonzero(starts(self.hit[order]) | starts(index[order]))
        weight, clicks, expected, likelihood = (np.add.reduceat(part[order], firsts) for part in self.sums)
        of_hits = (weight, clicks, expected, likelihood, weight**2, clicks**2, expected**2, clicks * expected)
        owner, cell = index[order[firsts]], index * _BINS + self.bin
        return np.column_stack(
            [
                *(np.bincount(owner, part, slices) for part in of_hits),
                *(np.bincount(cell, part, slices * _BINS).reshape(slices, _BINS) for part in self.sums[:3]),
            ]
        )


def reliability(tally: Doubles) -> Reliability:
    """The narrow bins, merged into at most ten of about equal impressions."""
    bins = tally[SUMS:].reshape(3, _BINS)
    weight, clicks, expected = bins[:, bins[0] > 0]
    return reliability_curve(expected / weight, clicks, weight)
