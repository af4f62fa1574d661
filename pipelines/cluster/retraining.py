"""The monitor's decision to a submitted run."""

import os
import sys

from kfp import dsl

from clicklift.components.step import Artifact, config_argument, job_of, path_of
from clicklift.config import parse_config
from clicklift.monitoring.results import MonitorResult
from clicklift.monitoring.trigger import record_ending, started
from clicklift.pipelines.cluster.client import HOST_VARIABLE, Kubeflow
from clicklift.pipelines.cluster.settings import Cluster
from clicklift.registry.champion import OUTCOME
from clicklift.storage import Workspace, parse_stored


def submit(result: Artifact, cluster: str) -> None:
    job, path = job_of(result), f"{path_of(result)}/{OUTCOME}"
    workspace = Workspace(job.workspace)
    decision = parse_stored(MonitorResult, workspace.read(path), path).trigger
    if not (decision and decision.start):
        return
    try:
        trigger = started(workspace, decision)
        arguments = {
            "log": "\n".join(map(workspace.uri, trigger.log)),
            "config": config_argument(parse_config(trigger.config)),
            "run": f"{job.run}-retraining",
            "trigger": decision.number,
        }
        host = os.environ.get(HOST_VARIABLE, "")
        kubeflow = Kubeflow(host, Cluster.model_validate_json(cluster), job.workspace)
        print(decision.reason, "Submitted", kubeflow.submit("retraining", arguments)[1])
    except Exception:
        record_ending(workspace, decision, None)
        raise


if __name__ == "__main__":
    submit(dsl.Artifact(uri=sys.argv[1]), sys.argv[2])
