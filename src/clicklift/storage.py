"""The workspace: immutable files and folders under relative paths, and numbered records.

Nothing stored holds the workspace's own location, so it can be moved.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from clicklift.errors import ClickliftError

_Record = TypeVar("_Record", bound=BaseModel)


class Workspace:
    """Where everything that outlives a step is kept. A path appears whole or not at all, and once."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.root = Path(location).expanduser().resolve()

    def __str__(self) -> str:
        return str(self.root)

    def exists(self, path: str) -> bool:
        return (self.root / path).exists()

    def names(self, folder: str) -> list[str]:
        """The sorted names of what the folder holds; none if it is absent."""
        return sorted(os.listdir(self.root / folder)) if self.exists(folder) else []  # noqa: PTH208

    def read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def fetch(self, path: str) -> Path:
        """A local path at which the file or folder can be read."""
        return self.root / path

    def create(self, path: str, content: bytes) -> bool:
        """Writes a file unless it exists, and says whether it did. Of racing writers exactly one wins."""
        with self.scratch() as scratch:
            draft = scratch / "draft"
            draft.write_bytes(content)
            _sync(draft)
            target = self.root / path
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                target.hardlink_to(draft)
            except FileExistsError:
                return False
        _sync(target.parent)
        return True

    @contextmanager
    def writing(self, path: str) -> Iterator[Path]:
        """Gives an empty local folder, which appears at `path` if the block ends without an error.

        Of racing writers, the first to end gives the content.
        """
        with self.scratch() as scratch:
            draft = scratch / "draft"
            draft.mkdir()
            yield draft
            for written in [*draft.rglob("*"), draft]:
                _sync(written)
            target = self.root / path
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.rename(target)
            except OSError:
                if not target.is_dir():
                    raise
        _sync(target.parent)

    def delete(self, folder: str) -> None:
        """Removes a folder, if it is there."""
        if self.exists(folder):
            with self.scratch() as scratch:
                (self.root / folder).rename(scratch / "deleted")

    def log_file(self, name: str) -> Path:
        """A local file for what libraries print."""
        (self.root / "logs").mkdir(parents=True, exist_ok=True)
        return self.root / "logs" / f"{name}.log"

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A local folder that lasts for the block, on the workspace's disk rather than a small /tmp."""
        parent = self.root / "scratch"
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=parent))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


class Records(Generic[_Record]):
    """The history of one value as files numbered from 1, which gives compare-and-set.

    The record's type declares `format: Literal[n] = n`, so that a release refuses a later one's records.
    """

    def __init__(self, workspace: Workspace, folder: str, kind: type[_Record]) -> None:
        self._workspace, self._folder, self._kind = workspace, folder, kind

    def latest(self) -> tuple[int, _Record | None]:
        """The newest record and its number, or (0, None)."""
        numbers = self._numbers()
        return (numbers[-1], self._read(numbers[-1])) if numbers else (0, None)

    def history(self) -> list[_Record]:
        """Every record, oldest first."""
        return [self._read(number) for number in self._numbers()]

    def append(self, record: _Record, after: int) -> bool:
        """Adds the record if number `after` is still the newest, and says whether it did."""
        return self._workspace.create(self._path(after + 1), record.model_dump_json(indent=2).encode())

    def _numbers(self) -> list[int]:
        stems = (name.removesuffix(".json") for name in self._workspace.names(self._folder))
        return [int(stem) for stem in stems if stem.isdigit()]

    def _path(self, number: int) -> str:
        return f"{self._folder}/{number:08d}.json"

    def _read(self, number: int) -> _Record:
        return parse_stored(self._kind, self._workspace.read(self._path(number)), self._path(number))


def parse_stored(kind: type[_Record], content: bytes, name: str) -> _Record:
    """Reads one of our own JSON files, whose `name` an error gives."""
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        if any(problem["loc"] == ("format",) for problem in error.errors()):
            raise ClickliftError(f"{name} was written by a later release; upgrade clicklift") from error
        raise ClickliftError(f"{name} is damaged: {error.errors()[0]['msg']}") from error


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
