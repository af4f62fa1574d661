"""A slice's usual calibration, from which its shifts are measured."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

from clicklift.evaluation.bootstrap import Estimate
from clicklift.evaluation.results import Evaluation
from clicklift.evaluation.slices import POOLED

_TOLERATED = 0.1
_FEWEST_CLUSTERS = 10  # the error of a figure from fewer is itself a guess


class Baseline(NamedTuple):
    calibration: float
    error: float  # the standard error, as a share of the calibration
    clusters: float  # how many independent parts the error was estimated from

    def refined(self, found: Estimate | None, clusters: float) -> Self:
        """Pooled with another measurement, each weighed by its precision."""
        if not (found and found.value and found.error) or clusters < _FEWEST_CLUSTERS:
            return self
        own, other = self.error**-2, (found.value / found.error) ** 2
        both = own + other
        return type(self)(
            math.exp((own * math.log(self.calibration) + other * math.log(found.value)) / both),
            both**-0.5,
            both**2 / (own**2 / self.clusters + other**2 / clusters),  # Welch and Satterthwaite
        )


CALIBRATED = Baseline(1, 0.02, 1e6)
"""What all traffic is held to when nothing is known of the model: probabilities should add up."""
ROUGHLY_CALIBRATED = Baseline(1, 0.05, 1e6)
"""Leaves room for a standing bias, which a holdout and steady windows then measure."""


def holdout_baselines(
    evaluation: Evaluation, columns: Iterable[str]
) -> tuple[Baseline, dict[str, dict[str, Baseline]]]:
    """A version's baseline for all traffic, and for its holdout's slices by column and value.

    A version can be promoted while miscalibrated, if its champion was worse. That bias is not made usual.
    """
    found = evaluation.candidate.calibration
    if found and (found.high < 1 - _TOLERATED or found.low > 1 + _TOLERATED):
        return CALIBRATED, {column: {} for column in columns}
    slices = {
        column: {
            part.value: ROUGHLY_CALIBRATED.refined(part.calibration, part.clusters)
            for part in evaluation.slices
            if part.column == column and part.value != POOLED  # the monitor pools other values
        }
        for column in columns
    }
    return ROUGHLY_CALIBRATED.refined(found, evaluation.clusters), slices
