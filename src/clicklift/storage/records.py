"""Our own JSON files, and numbered series of them."""

from contextlib import suppress
from itertools import count
from typing import Generic, TypeVar
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ValidationError

from clicklift.errors import ClickliftError
from clicklift.storage.workspace import Workspace

_Record = TypeVar("_Record", bound=BaseModel)

_newest = WeakKeyDictionary[Workspace, dict[str, int]]()  # by folder


class Records(Generic[_Record]):
    """The history of one value as files numbered from 1, which gives compare-and-set.

    The record's type declares `format: Literal[n] = n`, so that a release refuses a later one's records.
    """

    def __init__(self, workspace: Workspace, folder: str, kind: type[_Record]) -> None:
        self._workspace, self._folder, self._kind = workspace, folder, kind

    def latest(self) -> tuple[int, _Record | None]:
        """The newest record and its number, or (0, None)."""
        # Servers ask every second, and listing years of hourly records would take as long.
        known, found = _newest.setdefault(self._workspace, {}), None
        with suppress(FileNotFoundError):
            for number in count(known.get(self._folder) or max(self._numbers(), default=1)):
                found = number, self._read(number)
        if found is None and self._folder in known:  # it has been deleted since
            known.pop(self._folder, None)
            return self.latest()
        if found:
            known[self._folder] = found[0]
        return found or (0, None)

    def history(self, after: int = 0) -> list[_Record]:
        """Every record with a number above `after`, oldest first."""
        return [self._read(number) for number in self._numbers() if number > after]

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
