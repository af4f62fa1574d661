"""The calibration that a champion had on its holdout, from which shifts are measured."""

from typing import NamedTuple, Self

from pydantic import BaseModel

from clicklift.evaluation.bootstrap import Estimate
from clicklift.evaluation.results import Evaluation

_FEWEST_CLICKS = 30  # a slice's own figure from fewer is so vague that it would hide any shift


class Reference(NamedTuple):
    """One slice's usual calibration. By default it is exactly 1."""

    calibration: float = 1.0
    error: float = 0.0  # the standard error, as a share of the calibration
    clusters: float = 0.0  # how many independent parts the error was estimated from


class Baseline(BaseModel):
    overall: Reference = Reference()
    slices: dict[str, dict[str, Reference]] = {}  # by column, then value

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        """From the evaluation in which the champion was the candidate."""
        slices: dict[str, dict[str, Reference]] = {}
        for part in evaluation.slices:
            if part.clicks >= _FEWEST_CLICKS:
                slices.setdefault(part.column, {})[part.value] = _reference(part.calibration, part.clusters)
        return cls(overall=_reference(evaluation.candidate.calibration, evaluation.clusters), slices=slices)

    def reference(self, column: str, value: str) -> Reference:
        """The slice's own, or the overall one for a slice that the holdout had too little of."""
        return self.slices.get(column, {}).get(value, self.overall)


def _reference(found: Estimate | None, clusters: float) -> Reference:
    return (
        Reference(found.value, found.error / found.value, clusters) if found and found.value else Reference()
    )
