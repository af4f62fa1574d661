"""What every step shares: its job, its artifacts, and reuse of finished work.

An artifact is a small file that points into the workspace, so a cluster never copies a log between pods.
"""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, Protocol
from urllib.parse import unquote

from pydantic import BaseModel

import clicklift
from clicklift.components.events import Event
from clicklift.config import Config, parse_config
from clicklift.errors import ClickliftError, InputError
from clicklift.hashing import digest
from clicklift.storage import Workspace, parse_stored

POD_ADDRESS = "CLICKLIFT_POD_IP"
"""The variable that says where other pods reach this one. Without it, no step listens beyond loopback."""

FINISHED, REUSED, _KEY = "steps", ".reused", "key.txt"
_RUN_TIME = "%Y%m%d-%H%M%S"


class Artifact(Protocol):
    """The part of KFP's artifacts that steps use."""

    metadata: dict[str, Any]

    @property
    def path(self) -> str: ...


class Job(BaseModel):
    """A pipeline's arguments, which its first step hands on inside its artifact."""

    run: str
    workspace: str
    config: str
    log: str


class Output(BaseModel):
    """A finished step's folder in the workspace, and the line that describes it."""

    format: Literal[1] = 1
    path: str
    summary: str


class _Pointer(BaseModel):
    job: Job
    output: Output


@dataclass
class Step:
    name: str
    job: Job
    summary: str = ""
    reused: bool = False

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(self.job.workspace)

    @cached_property
    def config(self) -> Config:
        return parse_config(self.job.config)

    @property
    def own_path(self) -> str:
        return f"runs/{self.job.run}/{self.name}"

    def folder(self, artifact: Artifact) -> Path:
        """Where an earlier step's output can be read."""
        return self.workspace.fetch(path_of(artifact))

    def produce(
        self, artifact: Artifact, build: Callable[[Path], str], decided_by: Sequence[str] | None = None
    ) -> None:
        """Has `build` fill a folder and describe it in a line, and points the artifact at it.

        `decided_by` is all that decides the folder's content, besides the code. With it, the output of an
        earlier run is reused where there is one, so an interrupted run resumes.
        """
        key = self._key(decided_by) if decided_by else ""
        output = self._finished(key) if key else None
        self.reused = output is not None
        if output is None:
            self._clear_earlier_attempt(key)
            with self.workspace.writing(self.own_path) as folder:
                output = Output(path=self.own_path, summary=build(folder))
                (folder / _KEY).write_text(key)
            if key:
                self.workspace.create(f"{FINISHED}/{key}.json", output.model_dump_json().encode())
        elif output.path != self.own_path:  # so that pruning leaves it for as long as this run
            self.workspace.create(self.own_path + REUSED, output.path.encode())
        self.summary = output.summary
        artifact.metadata.update(path=output.path, summary=output.summary)
        Path(artifact.path).write_text(_Pointer(job=self.job, output=output).model_dump_json(), "utf-8")

    def has_ended(self, decided_by: Sequence[str]) -> bool:
        """Whether this run has produced or reused that output, so that no retry would build it."""
        is_own = any(map(self.workspace.exists, (self.own_path, self.own_path + REUSED)))
        return is_own and self._finished(self._key(decided_by)) is not None

    def _key(self, decided_by: Sequence[str]) -> str:
        return digest(self.name, code_version(), *decided_by)

    def _finished(self, key: str) -> Output | None:
        record = f"{FINISHED}/{key}.json"
        if not self.workspace.exists(record):
            return None
        output = parse_stored(Output, self.workspace.read(record), record)
        if self.workspace.exists(output.path):
            return output
        self.workspace.delete(record)  # its run has been deleted
        return None

    def _clear_earlier_attempt(self, key: str) -> None:
        if self.workspace.exists(self.own_path):
            if self.workspace.read(f"{self.own_path}/{_KEY}").decode() != key:  # a champion may depend on it
                raise InputError(
                    f"The run {self.job.run!r} exists, with other inputs. Leave `run` empty for a new name."
                )
            self.workspace.delete(self.own_path)


@contextmanager
def running(name: str, job: Job) -> Iterator[Step]:
    """Announces the step's start and its end or the cause of its failure, which KFP would not pass on."""
    step, started = Step(name, job), time.monotonic()
    Event(step=name, state="started").announce()
    try:
        yield step
    except Exception as error:
        message = str(error) if isinstance(error, ClickliftError) else f"{type(error).__name__}: {error}"
        Event(
            step=name, state="refused" if isinstance(error, InputError) else "failed", message=message
        ).announce()
        raise
    seconds = time.monotonic() - started
    Event(
        step=name, state="reused" if step.reused else "done", message=step.summary, seconds=seconds
    ).announce()


def new_run_name() -> str:
    return f"{datetime.now(UTC):{_RUN_TIME}}-{secrets.token_hex(3)}"


def new_job(workspace: str, config: str, run: str, log: str = "") -> Job:
    """From a pipeline's arguments."""
    return Job(run=run or new_run_name(), workspace=location(workspace), config=config, log=location(log))


def started_at(run: str) -> datetime | None:
    """None for a name that a person gave.

    >>> started_at("20250301-091502-4f1c2a").isoformat(), started_at("nightly")
    ('2025-03-01T09:15:02+00:00', None)
    """
    with suppress(ValueError):
        return datetime.strptime(run[:15], _RUN_TIME).replace(tzinfo=UTC)
    return None


def job_of(artifact: Artifact) -> Job:
    return _pointer(artifact).job


def path_of(artifact: Artifact) -> str:
    """The workspace path that the artifact points at."""
    return _pointer(artifact).output.path


def name_of(artifact: Artifact) -> str:
    """Of the step that made it. On S3 its local folder has another."""
    return path_of(artifact).rpartition("/")[2]


def in_order(shares: Sequence[Artifact]) -> list[Artifact]:
    """Workers' outputs by the number that ends their steps' names, since KFP collects them in any order."""
    return sorted(shares, key=lambda share: int(path_of(share).rpartition("-")[2]))


def location(argument: str) -> str:
    """A pipeline argument that names a place: as it is, or decoded if it is a file URI."""
    return unquote(argument.removeprefix("file://")) if argument.startswith("file://") else argument


def config_argument(config: Config) -> str:
    """Spelt without "$", since KFP reads "{{$" as the start of a placeholder."""
    return config.model_dump_json().replace("$", r"\u0024")


@cache
def code_version() -> str:
    """A digest of the package's source, since a version number does not change in a checkout."""
    package = Path(clicklift.__file__).parent
    # `rglob` does not enter the linked folders of a checkout.
    files = [*package.glob("*.py"), *(file for part in package.iterdir() for file in part.rglob("*.py"))]
    return digest(*(file.read_text(encoding="utf-8") for file in sorted(files)))


def _pointer(artifact: Artifact) -> _Pointer:
    return _Pointer.model_validate_json(Path(artifact.path).read_bytes())
