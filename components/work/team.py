"""Joins a training step's processes, one for each GPU of each pod, in a torch.distributed group.

The first pod hosts the group's store, and says where in a numbered record, so that a retry meets anew.
"""

import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from multiprocessing.process import BaseProcess
from typing import Literal, TypeVar

import torch
from pydantic import BaseModel
from torch import distributed
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from clicklift.components.step import POD_ADDRESS
from clicklift.errors import ClickliftError
from clicklift.storage import Records, Workspace

_PATIENCE = timedelta(minutes=30)  # for a pod to be scheduled, or a member to read its clicks

_Result = TypeVar("_Result")


class Meeting(BaseModel):
    format: Literal[1] = 1
    host: str
    port: int
    pods: int
    processes: int
    """In each pod."""


def processes_here() -> int:
    return max(1, torch.cuda.device_count())


@contextmanager
def hosted(workspace: Workspace, folder: str, pods: int, processes: int) -> Iterator[Meeting]:
    host = os.environ.get(POD_ADDRESS, "127.0.0.1") if pods > 1 else "127.0.0.1"
    listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    meeting = Meeting(host=host, port=listener.getsockname()[1], pods=pods, processes=processes)
    # Left to itself, the store would listen on every address.
    store = TCPStore(
        host, meeting.port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
    )
    records = Records(workspace, folder, Meeting)
    records.append(meeting, after=records.latest()[0])
    yield meeting
    del store


def meetings(workspace: Workspace, folder: str, pod: int, is_over: Callable[[], bool]) -> Iterator[Meeting]:
    """Each meeting that the first pod hosts until it is done, but none that an earlier try has joined."""
    waiting_since = time.monotonic()
    while not is_over():
        number, meeting = Records(workspace, folder, Meeting).latest()
        if meeting and _is_open(meeting) and workspace.create(f"{folder}/{number}-pod-{pod}", b""):
            yield meeting
            waiting_since = time.monotonic()
        if time.monotonic() - waiting_since > 2 * _PATIENCE.total_seconds():
            raise ClickliftError(f"The first of the training pods gave no sign for {2 * _PATIENCE}.")
        time.sleep(0.5)


def _is_open(meeting: Meeting) -> bool:
    with suppress(OSError), socket.create_connection((meeting.host, meeting.port), timeout=5):
        return True
    return False


def together(meeting: Meeting, pod: int, work: Callable[[], _Result]) -> _Result:
    """Runs `work`, which has to be picklable, in this process and in one for each further GPU of the pod."""
    context = multiprocessing.get_context("spawn")
    others = [
        context.Process(target=_member, args=(meeting, pod, i, work)) for i in range(1, meeting.processes)
    ]
    for other in others:
        other.start()
        threading.Thread(target=_fail_with, args=(other,), daemon=True).start()
    try:
        result = _member(meeting, pod, 0, work)
        for other in others:
            other.join()
        return result
    finally:
        for other in others:
            other.terminate()


def _fail_with(other: BaseProcess) -> None:
    """Else this process would wait for a dead one in torch, where no exception reaches it."""
    other.join()
    if other.exitcode and other.exitcode != -signal.SIGTERM:
        print(f"A training process ended with status {other.exitcode}.", flush=True)
        os._exit(1)


def _member(meeting: Meeting, pod: int, number: int, work: Callable[[], _Result]) -> _Result:
    if meeting.host == "127.0.0.1":
        os.environ.update(
            dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), socket.if_indextoname(1))
        )
    if torch.cuda.is_available():
        torch.cuda.set_device(number)
    distributed.init_process_group(
        "nccl" if torch.cuda.is_available() else "gloo",
        store=TCPStore(meeting.host, meeting.port, timeout=_PATIENCE),
        rank=pod * meeting.processes + number,
        world_size=meeting.pods * meeting.processes,
        timeout=_PATIENCE,
    )
    try:
        result = work()
        distributed.barrier()  # the store ends with the first member
        return result
    finally:
        distributed.destroy_process_group()
