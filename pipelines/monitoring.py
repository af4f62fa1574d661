"""The monitoring pipeline: a labelled log goes in, and a verdict on the champion's calibration comes out."""

from kfp import dsl

from clicklift.components.monitoring import monitor
from clicklift.components.training import validate


@dsl.pipeline(name="clicklift-monitoring")
def monitoring(log: str, workspace: str, config: str = "{}", run: str = "") -> None:
    """Compares the clicks that the champion expects with those that a log has."""
    monitor(rows=validate(log=log, workspace=workspace, config=config, run=run).outputs["rows"])
