"""The components of the counters pipeline."""

from kfp.dsl import Artifact, Input, Output

from clicklift.components.training import component


@component
def join_feedback(workspace: str, config: str, run: str, joined: Output[Artifact]) -> None:
    """Joins the replies whose attribution window has closed with their impressions and clicks."""
    from clicklift.components.work.counters import join_feedback

    join_feedback(workspace, config, run, joined)


@component
def update_counters(joined: Input[Artifact], log: str, result: Output[Artifact]) -> None:
    """Folds the newly joined rows, and those of a log that are new, into the champion's live counters."""
    from clicklift.components.work.counters import update_counters

    update_counters(joined, log, result)
