"""The cluster file. It is apart from clicklift.yaml, since it has no say in what a model is."""

from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import Field, ValidationError

from clicklift.components.training import IMAGE
from clicklift.errors import InputError
from clicklift.settings import Settings, describe_problems

StepName = Literal[
    "validate",
    "split",
    "featurize",
    "train_signal",
    "stack",
    "train_retrieval",
    "evaluate",
    "register",
    "promote",
    "deal_files",
    "check_files",
    "gather_rows",
    "count",
    "join_counters",
    "gather_features",
    "score_holdout",
    "evaluate_scores",
    "join_feedback",
    "update_counters",
    "monitor_served",
    "validate_labelled",
    "monitor_log",
    "submit_retraining",
    "record_retraining",
]

_Name = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$")]
_Image = Annotated[str, Field(pattern=r"^[\w][\w./:@-]*$")]


class Resources(Settings):
    cpu: int = Field(2, ge=1)
    memory: str = Field("8Gi", pattern=r"^[1-9]\d*[MG]i$")
    gpus: int = Field(0, ge=0)
    retries: int = Field(2, ge=0)


_SMALL, _LARGE = Resources(cpu=1, memory="2Gi"), Resources(cpu=4, memory="16Gi")
_DEFAULTS: dict[StepName, Resources] = {
    "split": Resources(cpu=1, memory="4Gi"),
    "train_signal": _LARGE,
    "stack": _LARGE,
    "train_retrieval": _LARGE,
    "deal_files": _SMALL,
    "gather_features": _SMALL,
    "register": _SMALL,
    "submit_retraining": Resources(cpu=1, memory="2Gi", retries=0),  # a failure re-arms the trigger instead
    "record_retraining": _SMALL,
}
_RUN_NETWORKS = ("train_signal", "train_retrieval", "evaluate", "score_holdout", "evaluate_scores", "promote")


class Cluster(Settings):
    image: _Image = IMAGE
    gpu_image: _Image | None = None
    """With it, the steps that run neural networks ask for a GPU."""
    namespace: _Name = "clicklift"
    service_account: _Name = "clicklift-pipelines"
    workers: int = Field(1, ge=1, le=200)
    """The pods that share validation, the counters' join and the holdout's scoring."""
    trainers: int = Field(1, ge=1, le=64)
    """The pods that train each neural signal together."""
    steps: dict[StepName, Resources] = Field(default_factory=dict)

    def resources(self, step: StepName) -> Resources:
        gpus = int(bool(self.gpu_image) and step in _RUN_NETWORKS)
        given = self.steps.get(step, Resources()).model_dump(exclude_unset=True)
        return _DEFAULTS.get(step, Resources()).model_copy(update={"gpus": gpus} | given)

    def argument(self) -> str:
        return self.model_dump_json(exclude_unset=True)


def load_cluster(file: Path | None) -> Cluster:
    try:
        cluster = Cluster.model_validate(yaml.safe_load(file.read_bytes()) if file else {})
    except ValidationError as error:
        raise InputError(f"{file}: {describe_problems(error)}") from error
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"The cluster file {file} cannot be read: {error}") from error
    if not cluster.gpu_image and any(step.gpus for step in cluster.steps.values()):
        raise InputError(f"{file}: a step asks for gpus, so name the CUDA image as gpu_image.")
    return cluster
