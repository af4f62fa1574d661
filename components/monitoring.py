"""The components of the monitoring pipeline."""

from kfp.dsl import Artifact, Dataset, Input, Output

from clicklift.components.training import component


@component
def monitor_served(workspace: str, config: str, run: str, result: Output[Artifact]) -> None:
    """Joins replies with their clicks, judges the new windows, and decides whether to retrain."""
    from clicklift.components.work.monitor import monitor_served

    monitor_served(workspace, config, run, result)


@component
def validate_labelled(log: str, workspace: str, config: str, run: str, rows: Output[Dataset]) -> None:
    """Validates a log as for training, except that it may have no clicks."""
    from clicklift.components.work.validate import validate

    validate(log, workspace, config, run, rows, for_training=False)


@component
def monitor_log(rows: Input[Dataset], result: Output[Artifact]) -> None:
    """Judges a log on its own predictions or, if it has none, on those that the champion would have given."""
    from clicklift.components.work.monitor import monitor_log

    monitor_log(rows, result)
