"""Metrics of predicted CTRs, as pure functions of three arrays with one entry for each row.

`predicted` is the CTR, `clicks` a count, and `weight` the impressions that the row stands for, clicked ones
included. A row counts exactly as its impressions would one by one. An undefined metric is NaN.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clicklift.arrays import Doubles, Ints

_SUREST = 1e-7  # a prediction of exactly 0 or 1 would make one wrong row cost infinitely much
_BINS = 10


class Sums(NamedTuple):
    """All that llp, log loss and calibration need of some rows. The four arrays have one shape, any."""

    weight: Doubles
    clicks: Doubles
    expected: Doubles
    likelihood: Doubles

    @classmethod
    def of_each_row(cls, predicted: ArrayLike, clicks: ArrayLike, weight: ArrayLike) -> "Sums":
        predicted, clicks, weight = _doubles(predicted, clicks, weight)
        return cls(weight, clicks, predicted * weight, _likelihood(predicted, clicks, weight))

    def total(self) -> "Sums":
        return Sums(*(part.sum() for part in self))

    def llp(self) -> Doubles:
        constant = _likelihood(ratio(self.clicks, self.weight), self.clicks, self.weight)
        return ratio(self.likelihood - constant, self.clicks)

    def log_loss(self) -> Doubles:
        return ratio(-self.likelihood, self.weight)

    def calibration(self) -> Doubles:
        return ratio(self.expected, self.clicks)


class Reliability(NamedTuple):
    """For each bin, from the lowest predictions up: mean predicted CTR, observed CTR and impressions."""

    predicted: Doubles
    observed: Doubles
    weight: Doubles

    def error(self) -> float:
        return float(ratio((np.abs(self.predicted - self.observed) * self.weight).sum(), self.weight.sum()))


def llp(predicted: ArrayLike, clicks: ArrayLike, weight: ArrayLike) -> float:
    """(ll − ll₀) / clicks: log-likelihood gained per click over the rows' own mean CTR. NaN without clicks.

    >>> round(llp([0.8, 0.2], [1, 0], [1, 1]), 3)  # 2 ln 0.8 − 2 ln 0.5
    0.94
    """
    return float(Sums.of_each_row(predicted, clicks, weight).total().llp())


def log_loss(predicted: ArrayLike, clicks: ArrayLike, weight: ArrayLike) -> float:
    """−ll / impressions, with predictions kept 1e-7 from 0 and 1. NaN without rows.

    >>> round(log_loss([0.5], [1], [4]), 3)  # ln 2
    0.693
    """
    return float(Sums.of_each_row(predicted, clicks, weight).total().log_loss())


def calibration(predicted: ArrayLike, clicks: ArrayLike, weight: ArrayLike) -> float:
    """Expected over observed clicks: above 1 the model predicts too many. NaN without clicks.

    >>> calibration([0.1, 0.2], [1, 1], [10, 10])
    1.5
    """
    return float(Sums.of_each_row(predicted, clicks, weight).total().calibration())


def auc(predicted: ArrayLike, clicks: ArrayLike, weight: ArrayLike) -> float:
    """The share of (clicked, unclicked) pairs that are ordered right, ties counting half. NaN without a pair.

    >>> auc([0.3, 0.3, 0.1], [1, 0, 0], [1, 1, 1])
    0.75
    """
    predicted, clicks, weight = _doubles(predicted, clicks, weight)
    return float(ratio(placements(predicted, clicks, weight)[0].sum(), clicks.sum()))


def in_hit_auc(predicted: ArrayLike, clicks: ArrayLike, weight: ArrayLike, *, hit: ArrayLike) -> float:
    """The mean of each hit's own AUC, over the hits that have a pair. A hit's rows must be adjacent.

    >>> in_hit_auc([0.2, 0.1, 0.5, 0.5, 0.9], [1, 0, 1, 0, 0], [1] * 5, hit=[7, 7, 8, 8, 9])
    0.75
    """
    each = auc_of_each_hit(*_doubles(predicted, clicks, weight), np.asarray(hit))
    return float(ratio(np.nansum(each), np.isfinite(each).sum()))


def reliability_curve(predicted: ArrayLike, clicks: ArrayLike, weight: ArrayLike) -> Reliability:
    """Observed against predicted CTR in the bins of `reliability_bins`.

    >>> reliability_curve([0.1, 0.5], [2, 4], [10, 10]).observed.tolist()
    [0.2, 0.4]
    """
    predicted, clicks, weight = _doubles(predicted, clicks, weight)
    bins = reliability_bins(predicted, weight)
    expected, observed, shown = (np.bincount(bins, part) for part in (predicted * weight, clicks, weight))
    return Reliability(ratio(expected, shown), ratio(observed, shown), shown.astype(np.float64))


def expected_calibration_error(predicted: ArrayLike, clicks: ArrayLike, weight: ArrayLike) -> float:
    """The mean over impressions of |predicted − observed CTR| in their reliability bin. NaN without rows.

    >>> round(expected_calibration_error([0.1, 0.5], [2, 4], [10, 10]), 3)
    0.1
    """
    return reliability_curve(predicted, clicks, weight).error()


def reliability_bins(predicted: Doubles, weight: Doubles) -> Ints:
    """Each row's bin: at most ten of about equal impressions, none empty. Equal predictions share a bin."""
    if not len(predicted):
        return np.zeros(0, np.int64)
    order = np.argsort(predicted)
    seen = np.cumsum(weight[order])
    tops = predicted[order[np.searchsorted(seen, seen[-1] * np.arange(1, _BINS) / _BINS)]]
    return np.searchsorted(np.unique(tops), predicted)


def placements(predicted: Doubles, clicks: Doubles, weight: Doubles) -> tuple[Doubles, Doubles]:
    """For each row, its clicks times the share of all non-clicks that it ranks above, and its non-clicks
    times the share of all clicks that it ranks below. Either gives AUC; both give its variance (DeLong).
    """
    level = np.unique(predicted, return_inverse=True)[1]
    misses = weight - clicks
    above = ratio(_up_to_half(np.bincount(level, misses)), misses.sum())
    below = 1 - ratio(_up_to_half(np.bincount(level, clicks)), clicks.sum())
    return clicks * above[level], misses * below[level]


def auc_of_each_hit(predicted: Doubles, clicks: Doubles, weight: Doubles, hit: NDArray[Any]) -> Doubles:
    """One value for each run of equal `hit`; NaN for a hit without both a click and a non-click."""
    number, rows = np.cumsum(starts(hit)) - 1, len(hit)
    rank = np.unique(predicted, return_inverse=True)[1]
    keys, level = np.unique(number * rows + rank, return_inverse=True)
    clicked, missed, owner = np.bincount(level, clicks), np.bincount(level, weight - clicks), keys // rows
    hit_clicks, hit_misses = np.bincount(owner, clicked), np.bincount(owner, missed)
    beaten = _up_to_half(missed) - (np.cumsum(hit_misses) - hit_misses)[owner]
    return ratio(np.bincount(owner, clicked * beaten), hit_clicks * hit_misses)


def starts(hit: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether each row is the first of its hit."""
    first = np.ones(len(hit), bool)
    first[1:] = hit[1:] != hit[:-1]
    return first


def ratio(above: ArrayLike, below: ArrayLike) -> Doubles:
    """`above / below`, and NaN where `below` is 0."""
    return np.asarray(above) / np.where(np.asarray(below) == 0, np.nan, below)


def _up_to_half(amounts: NDArray[Any]) -> Doubles:
    return np.cumsum(amounts) - amounts / 2


def _likelihood(predicted: Doubles, clicks: Doubles, weight: Doubles) -> Doubles:
    predicted = np.clip(predicted, _SUREST, 1 - _SUREST)
    return clicks * np.log(predicted) + (weight - clicks) * np.log1p(-predicted)


def _doubles(predicted: ArrayLike, clicks: ArrayLike, weight: ArrayLike) -> tuple[Doubles, Doubles, Doubles]:
    return np.asarray(predicted, np.float64), np.asarray(clicks, np.float64), np.asarray(weight, np.float64)
