"""Real stores, started on loopback for the tests that need them."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import pytest

from servers import eventually

BUCKET, ACCESS_KEY, SECRET_KEY = "clicklift", "tester", "not-a-real-secret-7f3a"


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
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log, **options)

    def has_started():
        assert process.poll() is None, (folder / "server.log").read_text()[-3000:]
        with suppress(Exception):
            return is_ready()

    try:
        eventually(has_started)
        yield process
    finally:
        process.kill()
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
        }
