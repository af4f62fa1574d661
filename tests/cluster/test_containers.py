"""The whole loop in the images, on S3, Redis and an MLflow server with PostgreSQL. The log is simulated."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import get_args

import httpx
import pytest
import redis
import yaml
from mlflow import MlflowClient

from clicklift.feedback.inbox import read_parquet
from clicklift.monitoring.trigger import triggers
from clicklift.pipelines.cluster.settings import StepName
from clicklift.registry.champion import OUTCOME, Outcome, changes
from clicklift.registry.versions import Registry
from clicklift.simulator.settings import DURATION, START
from clicklift.simulator.traffic import play
from clicklift.simulator.world import World, write_simulation
from clicklift.storage import Workspace
from clicklift.storage.s3 import S3
from commands import cli
from containers import Pods
from images import build_images, checked, image, podman
from kubeflow import TOKEN
from servers import ask
from stores import (
    BUCKET,
    POSTGRES_PASSWORD,
    REDIS_PASSWORD,
    SECRET_KEY,
    free_ports,
    mlflow_server,
    program,
    redis_server,
    running,
    s3_server,
)

pytestmark = [pytest.mark.containers, pytest.mark.filterwarnings("ignore:Task .* have no effect")]

LOG, WORKSPACE = f"s3://{BUCKET}/exports/log", f"s3://{BUCKET}/workspace"
ADS, API_TOKEN = 600, "not-a-real-secret-08be"
CONFIG = {
    "signals": ["dssm", "tfidf"],
    "feedback": {"attribution_window": 0},
    "monitor": {"trigger": {"new_rows": 1000, "min_clicks": 50}},
}


@pytest.fixture
def pods(kubeflow, tmp_path, monkeypatch):
    """With the images built, the stores running and the log on S3."""
    for name in ("podman", "debootstrap"):
        program(name, ".ci/programs")
    build_images()
    for name in ("s3", "redis", "mlflow"):
        (tmp_path / name).mkdir()
    pods = Pods(tmp_path, {"KF_PIPELINES_ENDPOINT": kubeflow.url, "CLICKLIFT_KFP_TOKEN": TOKEN})
    with ExitStack() as stack:
        handed_on = ["--env=PGPASSWORD", "--env=MLFLOW_SERVER_ENABLE_JOB_EXECUTION"]
        mlflow = stack.enter_context(pods.lasting(image("mlflow"), {}, handed_on))
        pods.environment |= stack.enter_context(mlflow_server(tmp_path / "mlflow", mlflow))
        pods.environment |= stack.enter_context(s3_server(tmp_path / "s3"))
        pods.environment |= stack.enter_context(redis_server(tmp_path / "redis"))
        for name, value in (pods.environment | {"CLICKLIFT_CACHE": str(tmp_path / "cache")}).items():
            monkeypatch.setenv(name, value)
        write_simulation(tmp_path / "simulated", 60_000, ADS)
        S3(LOG).upload((file, file.name) for file in (tmp_path / "simulated" / "log").iterdir())
        yield pods


@contextmanager
def service(pods, folder, **settings):
    """The serving image's own command, but on loopback. Gives a client and the process."""
    (port,), _ = free_ports(1), folder.mkdir()
    own = json.loads(checked(podman("image", "inspect", "--format={{json .Config.Cmd}}", image("serving"))))
    arguments = [{"0.0.0.0": "127.0.0.1", "3000": port}.get(word, word) for word in own]
    settings |= {"CLICKLIFT_WORKSPACE": WORKSPACE, "CLICKLIFT_API_TOKEN": API_TOKEN}
    headers = {"authorization": f"Bearer {API_TOKEN}"}
    with (
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=30
        ) as client,
        pods.lasting(image("serving"), pods.environment | settings) as command,
        running([*command, *arguments], folder, lambda: _is_settled(client, folder)) as process,
    ):
        yield client, process
    pods.logs.append((folder / "server.log").read_text())


def _is_settled(client, folder):
    return "finds no GPU" in (folder / "server.log").read_text() or _is_ready(client)


def test_train_promote_serve_feedback_monitor_and_retrain(pods, kubeflow, tmp_path):
    workspace, small = Workspace(WORKSPACE), {"cpu": min(2, os.cpu_count()), "retries": 0}
    cluster = {"image": image("components"), "steps": dict.fromkeys(get_args(StepName), small)}
    Path("cluster.yaml").write_text(json.dumps(cluster))
    Path("training.yaml").write_text(yaml.safe_dump(CONFIG))

    def submitted(*arguments):
        cli("pipeline", "submit", *arguments, "--workspace", WORKSPACE, "--cluster", "cluster.yaml")
        return kubeflow.runs[-1]

    def outcomes(step):
        paths = (f"runs/{run}/{step}/{OUTCOME}" for run in workspace.names("runs"))
        return [json.loads(workspace.read(path)) for path in paths if workspace.exists(path)]

    # Two runs are each approved as the first champion, and then promote at the same moment.
    rivals = [pods.execute(submitted("training", LOG, "--config", "training.yaml"), "promote") for _ in "ab"]
    assert '"step":"stack","state":"reused"' in "".join(pods.logs)
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(pods.call, rivals))
    loser, winner = sorted(map(Outcome.model_validate, outcomes("promote")), key=lambda each: each.promoted)
    assert (loser.version.approved, loser.promoted, winner.promoted) == (True, False, True)
    assert winner.version.signals == CONFIG["signals"]
    assert [change.version for change in changes(workspace).history()] == [winner.version]
    server, number = pods.environment["CLICKLIFT_MLFLOW_URI"], winner.version.number
    aliased = MlflowClient(server, server).get_model_version_by_alias(Registry(workspace).name, "champion")
    assert int(aliased.version) == number
    assert redis.from_url(f"redis://:{REDIS_PASSWORD}@{os.environ['CLICKLIFT_REDIS'].split(',')[0]}").dbsize()

    world = World(ADS)
    with service(pods, tmp_path / "service") as (client, process):
        played = play(client, world, 8_000, START + DURATION, timedelta(hours=6))
        assert played.versions == {number}
        assert played.predicted == pytest.approx(played.true, rel=0.25)
        query = next(iter(world.log(100, START, timedelta(hours=1))))["query"][0]
        ranked = ask(client, "/rank", context={"query": query}, k=3)
        assert (len(ranked["ads"]), ranked["degraded"]) == (3, False)
        assert client.post("/rank", json={}, headers={"authorization": ""}).status_code == 401
        process.terminate()  # at once, so that only the drain can have stored that reply
        assert process.wait(50) == 0
    stored = S3(WORKSPACE)
    assert any(ranked["hit_id"] in _hits(workspace, name) for name in workspace.names("served/inbox")[-3:])

    pods.execute(submitted("counters"))
    (counted,) = outcomes("counters")
    assert (counted["joined"]["clicks"], counted["rows"]) == (played.clicks, counted["joined"]["shown"])

    pods.execute(submitted("monitoring"))
    (checked_log,) = outcomes("monitor")
    assert checked_log["trigger"]["start"], checked_log["trigger"]
    assert kubeflow.runs[-1].display_name.startswith("clicklift-retraining")
    pods.execute(kubeflow.runs[-1])
    assert triggers(workspace).latest()[1].ending in ("promoted", "rejected")
    assert len(cli("models", "list", "--workspace", WORKSPACE)["versions"]) == 3

    (port,), _ = free_ports(1), (tmp_path / "dashboard").mkdir()
    with pods.lasting(image("components"), pods.environment) as command:
        command += ["clicklift", "dashboard", "--port", port, "--workspace", WORKSPACE]
        projects = partial(httpx.get, f"http://127.0.0.1:{port}/api/projects", trust_env=False)
        with running(command, tmp_path / "dashboard", projects):
            assert len(projects().json()) == 1

    with service(pods, tmp_path / "no gpu", CLICKLIFT_REQUIRE_GPU="1") as (client, _):
        assert "finds no GPU" in (tmp_path / "no gpu" / "server.log").read_text()
        assert not _is_ready(client)

    everything = [*map(str.encode, [*pods.logs, *map(str, kubeflow.runs)])]
    everything += [stored.get(entry.key) for entry in stored.entries("")]
    for secret in (SECRET_KEY, REDIS_PASSWORD, POSTGRES_PASSWORD, TOKEN, API_TOKEN):
        assert not any(secret.encode() in each for each in everything)


def _hits(workspace, name):
    return read_parquet(workspace, f"served/inbox/{name}")["hit_id"]


def _is_ready(client):
    with suppress(httpx.TransportError):
        return client.get("/readyz", timeout=3).is_success
