"""Starts BentoML on this machine, and stops it again."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from clicklift import WORKSPACE_VARIABLE
from clicklift.errors import ClickliftError, InputError
from clicklift.ranking.bundle import verified_manifest
from clicklift.registry.champion import champion
from clicklift.serving.access import TOKEN, is_loopback
from clicklift.storage import Workspace

SERVICE = "clicklift.serving.service:Clicklift"

_START_SECONDS = 600
_STOP_SECONDS = 30


@dataclass(frozen=True)
class Server:
    url: str
    log_file: Path
    process: "subprocess.Popen[bytes]"

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        with httpx.Client(trust_env=False, timeout=1) as client:
            while self.process.poll() is None and time.monotonic() < deadline:
                with suppress(httpx.TransportError):
                    if client.get(f"{self.url}/readyz").is_success:
                        return
                time.sleep(0.1)
        raise ClickliftError(f"The server did not start. {self._last_words()}")

    def wait(self) -> None:
        """Returns only by an error, or by the caller's interruption."""
        self.process.wait()
        raise ClickliftError(f"The server stopped. {self._last_words()}")

    def _last_words(self) -> str:
        errors = re.findall(
            r"^\S*Error: .*", self.log_file.read_text(errors="replace")[-20_000:], re.MULTILINE
        )
        return "\n".join([*errors[-1:], f"The log is {self.log_file}"])


@contextmanager
def serving(
    workspace: Workspace, host: str = "127.0.0.1", port: int = 0, workers: int = 1, service: str = SERVICE
) -> Iterator[Server]:
    """A server that is starting, and that ends with the block. Port 0 takes any free one."""
    verified_manifest(workspace.fetch(champion(workspace).bundle))
    host, port = _listening_address(host, port)
    log_file = workspace.log_file(f"serve-{port}")
    command = [sys.executable, "-m", "bentoml", "serve", service]
    with workspace.scratch() as home, log_file.open("wb") as log:
        settings = {
            WORKSPACE_VARIABLE: str(workspace),
            "CLICKLIFT_WORKERS": str(workers),
            "BENTOML_HOME": str(home),
        }
        process = subprocess.Popen(
            [*command, "--host", host, "--port", str(port)],
            cwd=home,
            env=os.environ | settings,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        try:
            yield Server(str(httpx.URL(scheme="http", host=reachable, port=port)), log_file, process)
        finally:
            _stop(process)


def _listening_address(host: str, port: int) -> tuple[str, int]:
    """BentoML takes only an IP address, and would share a port that is taken."""
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not is_loopback(str(address[0])) and not os.environ.get(TOKEN):
            raise InputError(
                f"To listen on {host}, beyond this machine, set {TOKEN}. Callers send it as a bearer token."
            )
        with socket.create_server(address, family=family) as probe:
            return probe.getsockname()[:2]
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port."
        ) from error


def _stop(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        process.terminate()
        for survivor in psutil.wait_procs(family, _STOP_SECONDS)[1]:
            survivor.kill()
