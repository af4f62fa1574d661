"""A process for each of the local runner's tasks, forked from one that has imported the libraries.

Imports take most of a small run, and KFP's own handler would repeat them in every step. It also pastes the
interpreter's path into a shell script and over any "python3" in an argument, which breaks on some paths.
"""

import gc
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing import forkserver
from multiprocessing.connection import Connection
from pathlib import Path
from unittest.mock import patch

import polars as pl
from kfp.dsl.executor_main import executor_main
from kfp.local import subprocess_task_handler
from kfp.local.status import Status
from threadpoolctl import threadpool_limits

_started = False


def start_preloading(libraries: Sequence[str]) -> bool:
    """Starts importing in the background unless this process has done so before, and says whether it did."""
    global _started
    first, _started = not _started, True
    forkserver.set_forkserver_preload(["clicklift.pipelines.preload", *libraries])
    forkserver.ensure_running()
    return first


@contextmanager
def forked_tasks(libraries: Sequence[str]) -> Iterator[None]:
    """`libraries` are those that steps after the first import; the first does not wait for them."""
    methods = ["spawn"] if start_preloading(libraries) else []
    running: list[multiprocessing.process.BaseProcess] = []

    def run(task: subprocess_task_handler.SubprocessTaskHandler) -> Status:
        context = multiprocessing.get_context(methods.pop() if methods else "forkserver")
        _shell, _flags, _script, source, *arguments = task.full_command
        reader, writer = context.Pipe(duplex=False)
        given = (source, arguments, {**os.environ, **task.env_vars}, writer)
        running.append(process := context.Process(target=_execute, args=given))  # type: ignore[attr-defined]
        with writer:
            process.start()
        with reader, open(reader.fileno(), encoding="utf-8", errors="replace", closefd=False) as output:
            for line in output:
                print(line, end="")
        process.join()
        return Status.SUCCESS if process.exitcode == 0 else Status.FAILURE

    try:
        with patch.object(subprocess_task_handler.SubprocessTaskHandler, "run", run):
            yield
    finally:
        for process in running:
            if process.is_alive():  # after an interruption
                process.kill()


def _execute(source: str, arguments: list[str], environment: dict[str, str], output: Connection) -> None:
    """What the component's shell command does."""
    for stream in (1, 2):
        os.dup2(output.fileno(), stream)
    output.close()
    os.environ.clear()
    os.environ.update(environment)
    if arguments[-1] == "train_signal":  # two run at once, and threads that wait for a core spin
        threads = os.environ.setdefault("OMP_NUM_THREADS", str(max(1, pl.thread_pool_size() // 2)))
        threadpool_limits(int(threads.partition(",")[0]))
    gc.freeze()
    gc.set_threshold(100_000)
    gc.enable()
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, "ephemeral_component.py")
        module.write_text(source, encoding="utf-8")
        sys.argv = ["executor", "--component_module_path", str(module), *arguments]
        executor_main()
    gc.freeze()  # spares the interpreter's last collection
