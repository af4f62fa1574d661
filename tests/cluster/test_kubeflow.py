"""Compiling, submitting and scheduling, against a loopback server built from KFP's types."""

import json
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pytest
import yaml

from clicklift.components.step import Job, Step
from clicklift.components.work.retraining import record
from clicklift.config import Config, parse_config
from clicklift.errors import ClickliftError
from clicklift.monitoring.results import Decision, MonitorResult
from clicklift.monitoring.trigger import Trigger, triggers
from clicklift.pipelines.cluster import retraining
from clicklift.pipelines.cluster.graphs import compile_pipeline
from clicklift.pipelines.cluster.settings import Cluster, StepName
from clicklift.registry.champion import OUTCOME
from clicklift.storage import Workspace
from commands import cli
from kubeflow import TOKEN
from stores import free_ports

AT = ("--workspace", "s3://bucket/clicklift")


def steps_of(file):
    """Each step's task, container and pod, by its name."""
    pipeline, platform = yaml.load_all(Path(file).read_text(), yaml.CSafeLoader)
    pods = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    graphs = [each["dag"] for each in (pipeline["root"], *pipeline["components"].values()) if "dag" in each]
    return {
        name.replace("-", "_"): SimpleNamespace(
            task=task, pod=pods[label], **pipeline["deploymentSpec"]["executors"][label]["container"]
        )
        for graph in graphs
        for name, task in graph["tasks"].items()
        if (label := pipeline["components"][task["componentRef"]["name"]].get("executorLabel"))
    }


def test_every_step_has_resources_and_retries_and_neither_a_cache_nor_a_secret(tmp_path, monkeypatch):
    for name in ("CLICKLIFT_REDIS", "AWS_SECRET_ACCESS_KEY", "CLICKLIFT_KFP_TOKEN"):
        monkeypatch.setenv(name, "hunter2")
    files = cli("pipeline", "compile", "--out", tmp_path / "new")
    assert list(files) == ["training", "counters", "monitoring"]
    steps = {}
    for file in (*files.values(), compile_pipeline("retraining", Cluster(workers=4, trainers=2), tmp_path)):
        assert "hunter2" not in Path(file).read_text()
        steps |= steps_of(file)
    assert set(steps) == set(get_args(StepName))
    for name, step in steps.items():
        assert not step.task["cachingOptions"].get("enableCache")
        assert step.task.get("retryPolicy", {}).get("maxRetryCount", 0) == 2 * (name != "submit_retraining")
        assert {"resourceCpuRequest", "resourceMemoryLimit"} <= set(step.resources)
        assert "accelerator" not in step.resources
        assert step.pod["securityContext"]["runAsNonRoot"]
        assert "pip install" not in " ".join(step.command)
    assert steps["train_signal"].pod["fieldPathAsEnv"] == [
        {"name": "CLICKLIFT_POD_IP", "fieldPath": "status.podIP"}
    ]
    assert steps["record_retraining"].task["triggerPolicy"]["strategy"] == "ALL_UPSTREAM_TASKS_COMPLETED"


def test_the_cluster_file_gives_images_gpus_and_sizes(tmp_path):
    (file := tmp_path / "cluster.yaml").write_text(
        "{image: c:1, gpu_image: c:1-cuda, steps: {stack: {memory: 64Gi}, promote: {gpus: 0}}}"
    )
    steps = steps_of(cli("pipeline", "compile", "--out", tmp_path, "--cluster", file)["training"])
    on_gpu = {name for name, step in steps.items() if "accelerator" in step.resources}
    assert on_gpu == {"train_signal", "train_retrieval", "evaluate"}
    assert all(step.image == ("c:1-cuda" if name in on_gpu else "c:1") for name, step in steps.items())
    assert steps["evaluate"].resources["accelerator"]["resourceType"] == "nvidia.com/gpu"
    assert [steps["stack"].resources[key] for key in ("resourceCpuRequest", "resourceMemoryLimit")] == [
        "4",
        "64Gi",
    ]


def test_a_run_is_submitted_with_its_config(kubeflow):
    Path("clicklift.yaml").write_text('columns: {title: "{{$.x}}"}')
    shown = cli("pipeline", "submit", "training", "s3://bucket/log/*.csv", "--ads", "s3://bucket/ads", *AT)
    (run,), (experiment,) = kubeflow.runs, kubeflow.experiments
    assert (shown["run"], run.service_account, experiment.namespace) == (
        run.run_id,
        "clicklift-pipelines",
        "clicklift",
    )
    arguments = dict(run.runtime_config.parameters)
    assert "{{$" not in (config := arguments.pop("config"))
    assert parse_config(config) == parse_config(Path("clicklift.yaml").read_text())
    assert arguments == {"workspace": AT[1], "log": "s3://bucket/log/*.csv", "ads": "s3://bucket/ads"}


def test_a_schedule_replaces_only_its_own_forerunner(kubeflow):
    cli("pipeline", "schedule", "counters", *AT)
    other = cli("pipeline", "schedule", "counters", "--workspace", "s3://bucket/other")["recurring_run"]
    cli("pipeline", "schedule", "counters", "--cron", "*/30 * * * *", *AT)
    assert [each.trigger.cron_schedule.cron for each in kubeflow.recurringruns] == [
        "0 10 * * * *",
        "0 */30 * * * *",
    ]
    assert all(int(each.max_concurrency) == 1 and each.no_catchup for each in kubeflow.recurringruns)
    assert cli("pipeline", "schedule", "counters", "--off", *AT) == {"removed": 1}
    assert [each.recurring_run_id for each in kubeflow.recurringruns] == [other]


@pytest.mark.parametrize(
    ("arguments", "cluster", "words"),
    [
        (("submit", "training", *AT), "", "needs a LOG"),
        (("submit", "training", "log.csv", *AT), "", "Give LOG as s3://"),
        (("submit", "training", "s3://me:hunter2@bucket/log", *AT), "", "Give LOG as s3://"),
        (("submit", "counters"), "", "Give the workspace as s3://"),
        (("submit", "counters", "s3://bucket/log", *AT), "", "Give --config"),
        (("submit", "counters", "--host", "", *AT), "", "Give --host"),
        (("schedule", "counters", "--cron", "hourly", *AT), "", "five fields"),
        (("submit", "counters", *AT), "imgae: x", "did you mean 'image'"),
        (("submit", "counters", *AT), "steps: {stack: {memory: lots}}", "steps.stack.memory"),
        (("submit", "counters", *AT), "steps: {stack: {gpus: 1}}", "gpu_image"),
    ],
)
def test_bad_input_is_refused_before_anything_is_sent(kubeflow, arguments, cluster, words):
    Path("cluster.yaml").write_text(cluster)
    error = cli("pipeline", *arguments, "--cluster", "cluster.yaml", status=2)["error"]
    assert words in error
    assert "hunter2" not in error
    assert not kubeflow.experiments


def test_a_refusal_and_a_dead_host_are_explained(kubeflow, monkeypatch):
    monkeypatch.setenv("CLICKLIFT_KFP_TOKEN", "hunter2")
    refusal = cli("pipeline", "submit", "counters", *AT, status=1)["error"]
    assert "401" in refusal
    assert "hunter2" not in refusal
    dead = f"http://127.0.0.1:{free_ports(1)[0]}"
    assert (
        "cannot be reached" in cli("pipeline", "submit", "counters", "--host", dead, *AT, status=1)["error"]
    )


@pytest.fixture
def decided(tmp_path):
    """A workspace with a claimed run, and a function that gives the monitor's artifact."""
    workspace = Workspace(tmp_path / "workspace")
    config = Config(seed=7).model_dump_json()
    claim = Trigger(cause="drift", champion=1, through=datetime.now(UTC), log=["old", "new"], config=config)
    triggers(workspace).append(claim, after=0)

    def result(start):
        decision = Decision(start=start, reason="", number=int(start))
        found = MonitorResult(source="served", status="alert", reasons=[], trigger=decision)
        artifact = SimpleNamespace(path=tmp_path / "result", metadata={})
        step = Step("monitor", Job(run="check", workspace=str(workspace), config="", log=""))
        step.produce(artifact, lambda folder: str((folder / OUTCOME).write_text(found.model_dump_json())))
        return artifact

    return workspace, result


def test_drift_submits_a_run_with_the_pods_token_and_its_failure_is_recorded(kubeflow, decided, monkeypatch):
    workspace, result = decided
    Path("token").write_text(TOKEN)
    monkeypatch.delenv("CLICKLIFT_KFP_TOKEN")
    monkeypatch.setenv("KF_PIPELINES_SA_TOKEN_PATH", "token")
    cluster = Cluster(gpu_image="c:cuda", steps={"train_signal": {"cpu": 9}}).argument()
    retraining.submit(result(start=False), cluster)
    retraining.submit(result(start=True), cluster)
    (run,) = kubeflow.runs
    given = run.runtime_config.parameters
    assert given["log"].splitlines() == [workspace.uri("old"), workspace.uri("new")]
    assert json.loads(given["config"])["seed"] == 7
    signal = run.pipeline_spec["pipeline_spec"]["deploymentSpec"]["executors"]["exec-train-signal"][
        "container"
    ]
    assert (signal["image"], signal["resources"]["resourceCpuRequest"]) == ("c:cuda", "9")
    assert triggers(workspace).latest()[1].ending is None
    record(given["workspace"], given["run"], given["trigger"])
    assert triggers(workspace).latest()[1].ending == "failed"


def test_a_run_that_cannot_be_submitted_re_arms_the_trigger(kubeflow, decided, monkeypatch):
    workspace, result = decided
    monkeypatch.delenv("CLICKLIFT_KFP_TOKEN")
    with pytest.raises(ClickliftError, match="401"):
        retraining.submit(result(start=True), "{}")
    assert triggers(workspace).latest()[1].ending == "failed"
