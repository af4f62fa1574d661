"""What a step's pod gets. The names are those of the manifests in infra/kubernetes."""

from typing import cast

from kfp import dsl, kubernetes

from clicklift.components.step import POD_ADDRESS
from clicklift.pipelines.cluster.settings import Cluster, StepName

_SETTINGS, _SECRETS = "clicklift", "clicklift-stores"
_REQUIRED_SETTINGS: tuple[str, ...] = ("CLICKLIFT_MLFLOW_URI", "KF_PIPELINES_ENDPOINT")
_OPTIONAL_SETTINGS = ("AWS_ENDPOINT_URL", "AWS_DEFAULT_REGION")
_REQUIRED_SECRETS = ("CLICKLIFT_REDIS",)
_OPTIONAL_SECRETS = (
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "MLFLOW_TRACKING_USERNAME",
    "MLFLOW_TRACKING_PASSWORD",
    "MLFLOW_TRACKING_TOKEN",
)
_THREAD_COUNTS = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS")
_USER, _GPU = 10001, "nvidia.com/gpu"


def equip(task: dsl.PipelineTask, cluster: Cluster) -> None:
    step = cast(StepName, task.component_spec.name.replace("-", "_"))
    needs = cluster.resources(step)
    # KFP's cache knows arguments, not the data behind them. Steps reuse finished work themselves.
    task.set_caching_options(False)
    task.set_retry(needs.retries, backoff_duration="30s")
    task.set_cpu_request(str(needs.cpu)).set_memory_request(needs.memory).set_memory_limit(needs.memory)
    for name in _THREAD_COUNTS:  # the libraries would start a thread for each of the node's cores
        task.set_env_variable(name, str(needs.cpu))
    if needs.gpus and cluster.gpu_image:
        task.set_container_image(cluster.gpu_image).set_accelerator_type(_GPU).set_accelerator_limit(
            needs.gpus
        )
        kubernetes.add_toleration(task, key=_GPU, operator="Exists", effect="NoSchedule")
    else:
        task.set_container_image(cluster.image)

    for names, optional in ((_REQUIRED_SETTINGS, False), (_OPTIONAL_SETTINGS, True)):
        kubernetes.use_config_map_as_env(task, _SETTINGS, {name: name for name in names}, optional)
    for names, optional in ((_REQUIRED_SECRETS, False), (_OPTIONAL_SECRETS, True)):
        kubernetes.use_secret_as_env(task, _SECRETS, {name: name for name in names}, optional)
    kubernetes.set_security_context(task, run_as_user=_USER, run_as_group=_USER, run_as_non_root=True)
    kubernetes.empty_dir_mount(task, "scratch", "/scratch")
    kubernetes.add_pod_label(task, "app.kubernetes.io/name", "clicklift-step")
    if needs.gpus > 1:  # NCCL needs more than a container's 64 MB
        kubernetes.empty_dir_mount(task, "shared-memory", "/dev/shm", medium="Memory")
    if step == "train_signal" and cluster.trainers > 1:
        kubernetes.use_field_path_as_env(task, POD_ADDRESS, "status.podIP")
        kubernetes.add_pod_label(task, "clicklift-trainer", "true")
    if step == "submit_retraining":
        kubernetes.add_pod_label(task, "clicklift-submits-runs", "true")
