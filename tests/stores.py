"""Real stores, started on loopback for the tests that need them."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from servers import eventually

BUCKET, ACCESS_KEY, SECRET_KEY = "clicklift", "tester", "not-a-real-secret-7f3a"
REDIS_PASSWORD, POSTGRES_PASSWORD = "not-a-real-secret-52c1", "not-a-real-secret-e90d"


def program(name, install):
    """Its path. A test is skipped without it, except in CI."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH; try `{install}`")
    return path


def free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextmanager
def running(command, folder, is_ready, **options):
    with (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, stdout=log, stderr=log, start_new_session=True, **options
        )

    def has_started():
        assert process.poll() is None, (folder / "server.log").read_text()[-3000:]
        with suppress(Exception):
            return is_ready()

    try:
        eventually(has_started, seconds=300)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def s3_server(folder):
    """SeaweedFS with one empty bucket. Gives the environment that reaches it."""
    import boto3
    from botocore.config import Config

    weed = program("weed", "micromamba install -c conda-forge seaweedfs")
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tester", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(weed, "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *(
            "-master.volumeSizeLimitMB=256",
            "-volume.max=50",
            "-s3",
            "-s3.port.iceberg=0",
            "-s3.config=s3.json",
        ),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    client = boto3.client(
        "s3",
        endpoint_url=endpoint,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        region_name="us-east-1",
        config=Config(retries={"total_max_attempts": 1}),
    )
    with running(command, folder, lambda: client.create_bucket(Bucket=BUCKET)):
        yield {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@contextmanager
def redis_server(folder):
    """Gives the environment that reaches it."""
    import redis

    (port,) = free_ports(1)
    command = [program("redis-server", "apt-get install redis-server"), "--bind", "127.0.0.1", "--port", port]
    client = redis.Redis("127.0.0.1", port, password=REDIS_PASSWORD, retry=None)
    with running([*command, "--save", "", "--requirepass", REDIS_PASSWORD], folder, client.ping):
        yield {"CLICKLIFT_REDIS": f"127.0.0.1:{port},password={REDIS_PASSWORD}"}


@contextmanager
def postgres_server():
    """Gives a database's URI, without its password."""
    import psycopg2

    initdb, postgres = (program(name, ".ci/programs") for name in ("initdb", "postgres"))
    owner = {"user": "nobody"} if os.geteuid() == 0 else {}  # it refuses to run as root
    (port,) = free_ports(1)
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "password").write_text(POSTGRES_PASSWORD)
        if owner:
            shutil.chown(name, **owner)
        setup = [
            initdb,
            "data",
            "--username=mlflow",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
        ]
        subprocess.run([*setup, "--encoding=UTF8"], cwd=name, check=True, capture_output=True, **owner)
        command = [postgres, "-D", "data", "-F", "-h", "127.0.0.1", "-p", port, "-k", ""]
        address = f"mlflow@127.0.0.1:{port}/postgres"

        def is_ready():
            return psycopg2.connect(f"postgresql://{address}", password=POSTGRES_PASSWORD).close() is None

        with running(command, Path(name), is_ready, **owner) as process:
            try:
                yield f"postgresql+psycopg2://{address}"
            finally:
                process.send_signal(signal.SIGQUIT)  # its children are in sessions of their own
                process.wait()


@contextmanager
def mlflow_server(folder, mlflow=(sys.executable, "-m", "mlflow")):
    """MLflow on PostgreSQL. Gives the environment that reaches it."""
    (port,) = free_ports(1)
    address = f"http://127.0.0.1:{port}"
    with postgres_server() as database:
        command = [
            *mlflow,
            "server",
            f"--backend-store-uri={database}",
            "--no-serve-artifacts",
            "--workers=1",
        ]
        settings = {"PGPASSWORD": POSTGRES_PASSWORD, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        with running(
            [*command, "--host=127.0.0.1", f"--port={port}"],
            folder,
            lambda: httpx.get(f"{address}/health", trust_env=False).is_success,
            env=os.environ | settings,
        ):
            yield {"CLICKLIFT_MLFLOW_URI": address}
