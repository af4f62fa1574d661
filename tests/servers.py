"""A real server on loopback."""

import time
from contextlib import contextmanager

import httpx

from clicklift.serving.launch import serving
from clicklift.storage import Workspace


@contextmanager
def client_of(workspace, **options):
    with serving(Workspace(workspace), **options) as server:
        server.wait_until_ready()
        with httpx.Client(base_url=server.url, trust_env=False, timeout=30) as client:
            yield client


def ask(client, path, **request):
    reply = client.post(path, json=request)
    assert reply.status_code == 200, reply.text
    return reply.json()


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
