"""The two components that stand in for `clicklift monitor` starting a run and waiting for it."""

from kfp.dsl import Artifact, Input

from clicklift.components.training import component


@component
def submit_retraining(result: Input[Artifact], cluster: str) -> None:
    """Submits a run of its own, so that checks go on meanwhile, if the monitor has decided on one."""
    from clicklift.pipelines.cluster.retraining import submit

    submit(result, cluster)


@component
def record_retraining(workspace: str, run: str, trigger: int) -> None:
    """Records how that run ended, which re-arms the trigger."""
    from clicklift.pipelines.cluster.retraining import record

    record(workspace, run, trigger)
