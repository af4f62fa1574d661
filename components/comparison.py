"""The component that the comparison pipeline adds to those of training."""

from typing import List  # noqa: UP035

from kfp.dsl import Artifact, Dataset, Input, Model, Output

from clicklift.components.training import component


@component
def compare(
    rows: Input[Dataset],
    cuts: Input[Artifact],
    counters: Input[Dataset],
    signals: Input[List[Model]],  # noqa: UP006
    result: Output[Artifact],
) -> None:
    """Measures each signal alone and added to the stack, on rows before the holdout."""
    from clicklift.components.work.compare import compare

    compare(rows, cuts, counters, signals, result)
