"""A paired bootstrap over clusters of rows, whose cost hardly grows with the rows.

Clusters are dealt at random into buckets, and the buckets' sums are resampled. Every statistic sees the same
resamples, so differences between models are paired.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import ndtr, stdtrit

from clicklift.arrays import Doubles, Ints
from clicklift.evaluation.metrics import ratio

TAIL = 0.025
"""What a 95% interval leaves on each side."""

_BUCKETS = 1000
_RESAMPLES = 2000


class Estimate(BaseModel):
    """A value with its 95% interval and its standard error."""

    value: float
    low: float
    high: float
    error: float

    def text(self, form: str = ".3f", unit: str = "") -> str:
        """The estimate for a sentence.

        >>> Estimate(value=1.5, low=-0.25, high=3, error=0.8).text("+.2f", "%")
        '+1.50% (95% interval -0.25% to +3.00%)'
        """
        return f"{self.value:{form}}{unit} (95% interval {self.low:{form}}{unit} to {self.high:{form}}{unit})"


@dataclass(frozen=True)
class Bootstrap:
    bucket: Ints  # of each row
    draws: Doubles  # (1 + resamples, buckets): how often each bucket is taken; first the rows as they are
    tail: float

    @classmethod
    def over(cls, cluster: Ints, weight: Doubles, seed: int) -> Self:
        """Resamples the rows' clusters. Few or uneven ones widen the intervals as Student's t would."""
        random = np.random.default_rng(seed)
        keys, index = np.unique(cluster, return_inverse=True)
        buckets = max(1, min(len(keys), _BUCKETS))
        bucket = (random.permutation(len(keys)) % buckets)[index]
        taken = (
            random.integers(buckets, size=(_RESAMPLES, buckets)) + buckets * np.arange(_RESAMPLES)[:, None]
        )
        draws = np.bincount(taken.ravel(), minlength=taken.size).reshape(taken.shape)
        count = max(2, effective_count(np.bincount(bucket, weight)))
        tail = ndtr(-math.sqrt(count / (count - 1)) * critical_value(TAIL, count))
        return cls(bucket, np.vstack([np.ones(buckets), draws]), float(tail))

    def on(self, rows: NDArray[np.bool_]) -> Self:
        """The same resamples of some of the rows."""
        return replace(self, bucket=self.bucket[rows])

    def sum(self, values: NDArray[Any]) -> Doubles:
        """The sum of one value a row: first on the rows as they are, then on each resample."""
        return self._resampled(np.bincount(self.bucket, values, self.draws.shape[1]))

    def sum_by(self, group: Ints, groups: int, values: NDArray[Any]) -> Doubles:
        """`sum` for each group of rows, as (groups, 1 + resamples)."""
        return self._resampled(self.in_buckets(group, groups, values))

    def in_buckets(self, group: Ints, groups: int, values: NDArray[Any]) -> Doubles:
        """The sums that are resampled, as (groups, buckets)."""
        buckets = self.draws.shape[1]
        sums = np.bincount(group * buckets + self.bucket, values, groups * buckets)
        return np.asarray(sums, np.float64).reshape(groups, buckets)

    def estimate(self, statistic: Doubles) -> Estimate | None:
        """The percentile interval of a function of `sum`s, over the resamples in which it is defined."""
        resampled = statistic[1:][np.isfinite(statistic[1:])]
        if not np.isfinite(statistic[0]) or not len(resampled):
            return None
        low, high = np.quantile(resampled, [self.tail, 1 - self.tail])
        return Estimate(value=statistic[0], low=low, high=high, error=resampled.std())

    def _resampled(self, sums: NDArray[Any]) -> Doubles:
        # Not `@`: on products this small BLAS's threads cost more than they save, most of all on busy cores.
        return np.einsum("...b,rb->...r", sums, self.draws)


def effective_count(sizes: NDArray[Any]) -> float:
    """How many equal clusters these are worth: (Σ size)² / Σ size² (Kish).

    >>> effective_count(np.array([5, 5, 5, 0])), round(effective_count(np.array([98, 1, 1])), 2)
    (3.0, 1.04)
    """
    return float(np.nan_to_num(ratio(sizes.sum() ** 2, (sizes**2).sum())))


def critical_value(tail: float, clusters: float) -> float:
    """The standard errors that chance exceeds with probability `tail`, by Student's t on the clusters.

    >>> round(critical_value(0.025, 10_000), 2), round(critical_value(0.025, 5), 2)
    (1.96, 2.78)
    """
    return float(-stdtrit(max(1, clusters - 1), tail))
