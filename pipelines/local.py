"""Runs a pipeline on this machine with KFP's local runner, one subprocess a step."""

import io
import tempfile
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO
from unittest.mock import patch
from urllib.parse import quote

from kfp import local

from clicklift.components.events import Event
from clicklift.components.step import config_argument, location, new_run_name
from clicklift.config import Config
from clicklift.data.sources import source_files
from clicklift.errors import ClickliftError, InputError
from clicklift.pipelines.processes import forked_tasks
from clicklift.storage import Workspace, is_remote

Progress = Callable[[Event], None]


def run_locally(
    pipeline: Callable[..., Any],
    workspace: Workspace,
    config: Config,
    progress: Progress,
    *,
    preload: Sequence[str] = (),
    **tables: str,
) -> str:
    """Gives the run's name. What KFP and the libraries print goes to `logs/<run>.log` in the workspace.

    `tables` are the pipeline's arguments that name a log or another table; empty ones are left out.
    `preload` names the slow imports that its steps share.
    """
    located = {name: _uri(_located(table)) for name, table in tables.items() if table}
    run = new_run_name()
    log_file = workspace.log_file(run)
    with log_file.open("w", encoding="utf-8") as file, tempfile.TemporaryDirectory() as root:
        output = _StepOutput(file, progress)
        try:
            with redirect_stdout(output), redirect_stderr(output), forked_tasks(preload), _keeping_print():
                local.init(local.SubprocessRunner(use_venv=False), pipeline_root=root, workspace_root=root)
                pipeline(**located, workspace=_uri(str(workspace)), config=config_argument(config), run=run)
        except RuntimeError as error:
            raise _failure(output.events, log_file) from error
    return run


def _keeping_print() -> AbstractContextManager[Any]:
    """KFP indents `print` for each task, and tasks that overlap leave it so."""
    return patch("builtins.print", print)


def _located(table: str) -> str:
    """Refuses a table that is not there before any step starts."""
    places = list(map(location, table.splitlines()))
    source_files("\n".join(places))
    return "\n".join(
        place if is_remote(place) else str(Path(place).expanduser().absolute()) for place in places
    )


class _StepOutput(io.TextIOBase):
    """Copies text to the log file, and picks the steps' events out of it."""

    def __init__(self, file: TextIO, progress: Progress) -> None:
        self._file, self._progress, self._lock = file, progress, threading.RLock()
        self.events: list[Event] = []  # `progress` may print, and so come back here

    def write(self, text: str) -> int:
        with self._lock:
            if not self._file.closed:  # a library may keep this object as its stream
                self._file.write(text)
                self._file.flush()
            for event in filter(None, map(Event.parse, text.splitlines())):
                self.events.append(event)
                self._progress(event)
        return len(text)


def _failure(events: list[Event], log_file: Path) -> ClickliftError:
    last = {event.step: event for event in events}.values()
    for event in last:
        if event.state == "refused":
            return InputError(event.message)
        if event.state == "failed":
            return ClickliftError(f"The step {event.step} failed. {event.message}\nThe log is {log_file}")
    stopped = "".join(f" in {event.step}" for event in last if event.state == "started")
    return ClickliftError(f"The run stopped{stopped}, killed or out of memory perhaps. The log is {log_file}")


def _uri(path: str) -> str:
    """KFP reads "{{$" in an argument as the start of a placeholder, so places are spelt without "$"."""
    return "file://" + quote(path)
