"""The components of the monitoring pipeline."""

from kfp.dsl import Artifact, Dataset, Input, Output

from clicklift.components.training import component


@component
def monitor(rows: Input[Dataset], result: Output[Artifact]) -> None:
    """Checks the champion's calibration on labelled rows with Evidently."""
    from clicklift.components.work.monitor import monitor

    monitor(rows, result)
