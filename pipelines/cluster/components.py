"""The two components that stand in for `clicklift monitor` starting a run and waiting for it."""

from kfp.dsl import Artifact, Input

from clicklift.components.training import component


@component
def submit_retraining(result: Input[Artifact], cluster: str) -> None:
    """Submits a run of its own, so that checks go on meanwhile, if the monitor has decided on one."""
    import os
    import subprocess
    import sys

    # In a step's own process, this variable has kept KFP from loading its compiler and its client.
    command = [sys.executable, "-m", "clicklift.pipelines.cluster.retraining", result.path, cluster]
    subprocess.run(command, env=os.environ | {"_KFP_RUNTIME": "false"}, check=True)


@component
def record_retraining(workspace: str, run: str, trigger: int) -> None:
    """Records how that run ended, which re-arms the trigger."""
    from clicklift.components.work.retraining import record

    record(workspace, run, trigger)
