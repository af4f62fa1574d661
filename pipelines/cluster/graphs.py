"""The pipelines, with every task equipped for a cluster.

They take no run name from a person: a recurring run would give the same one each time.
"""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

from kfp import compiler, dsl
from kfp.dsl.pipeline_context import Pipeline

from clicklift.pipelines import counters as _counters
from clicklift.pipelines import monitoring as _monitoring
from clicklift.pipelines.cluster.components import record_retraining, submit_retraining
from clicklift.pipelines.cluster.pods import equip
from clicklift.pipelines.cluster.settings import Cluster
from clicklift.pipelines.scale import Scale
from clicklift.pipelines.training import training_at


def compile_pipeline(name: str, cluster: Cluster, folder: Path) -> Path:
    graph = _graphs(cluster)[name]

    @wraps(graph)
    def equipped(*arguments: Any) -> None:
        graph(*arguments)
        for task in Pipeline.get_default_pipeline().tasks.values():
            equip(task, cluster)

    file = folder / f"{name}.yaml"
    compiler.Compiler().compile(dsl.pipeline(equipped, name=f"clicklift-{name}"), str(file))
    return file


def _graphs(cluster: Cluster) -> dict[str, Callable[..., None]]:
    train = training_at(Scale(cluster.workers, cluster.trainers)).pipeline_func

    def training(log: str, workspace: str, config: str = "{}", clicks: str = "", ads: str = "") -> None:
        """Trains, evaluates and registers a CTR model, and promotes it if the gate approves."""
        train(log=log, workspace=workspace, config=config, clicks=clicks, ads=ads)

    def counters(workspace: str, log: str = "", config: str = "") -> None:
        """Joins the served log, and folds its new rows into the champion's counters."""
        _counters.counters.pipeline_func(workspace=workspace, log=log, config=config)

    def monitoring(workspace: str, log: str = "", config: str = "") -> None:
        """Checks calibration. Sustained drift of the served log submits a training run."""
        _monitoring.monitoring.pipeline_func(workspace=workspace, log=log, config=config)
        pipeline = Pipeline.get_default_pipeline()
        served = pipeline.tasks["monitor-served"]
        pipeline.groups.append(served.parent_task_group)  # back into that task's branch
        submit_retraining(result=served.outputs["result"], cluster=cluster.argument())
        pipeline.pop_tasks_group()

    def retraining(log: str, workspace: str, config: str, run: str, trigger: int) -> None:
        """A training run that the monitor has started."""
        with dsl.ExitHandler(record_retraining(workspace=workspace, run=run, trigger=trigger)):
            train(log=log, workspace=workspace, config=config, run=run)

    return {"training": training, "counters": counters, "monitoring": monitoring, "retraining": retraining}
