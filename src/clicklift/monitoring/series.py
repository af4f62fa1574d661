"""What checks leave in the workspace. A series is the history of the served log, or of one location's logs.

A check writes its files and then commits them with one numbered record, so each window is judged once.
"""

import gzip
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from clicklift.monitoring.results import MonitorResult, Source, Window
from clicklift.storage import Records, Workspace, parse_stored

SERVED = "served"
RESULT, STATE, REPORT = "result.json", "state.json", "report.html"

_SERIES = "monitor/series"
_KEPT_CHECKS = 24  # a report is 4 MB, and every window can be seen on the dashboard


class Check(BaseModel):
    """A check that found something new."""

    format: Literal[1] = 1
    when: datetime = Field(default_factory=lambda: datetime.now(UTC))
    title: str
    folder: str
    """Holds `RESULT`, `STATE` and `REPORT`, for the newest checks."""
    windows: str | None
    """The newest file of windows."""


class Verdict(BaseModel):
    """What a check's `RESULT` holds."""

    format: Literal[1] = 1
    result: MonitorResult
    newest: list[Window]
    """The last window of each model, the one that counts now last."""
    tracking_fault: bool
    """Whether one is going on."""


class Heartbeat(BaseModel):
    format: Literal[1] = 1
    series: str
    when: datetime = Field(default_factory=lambda: datetime.now(UTC))


class _Windows(BaseModel):
    format: Literal[1] = 1
    earlier: str | None
    windows: list[Window]


@dataclass(frozen=True)
class Series:
    workspace: Workspace
    name: str

    @property
    def checks(self) -> Records[Check]:
        return Records(self.workspace, self.path("checks"), Check)

    def path(self, name: str) -> str:
        return f"{_SERIES}/{self.name}/{name}"

    def verdict(self, check: Check) -> Verdict:
        path = f"{check.folder}/{RESULT}"
        return parse_stored(Verdict, self.workspace.read(path), path)

    def windows(self, newest: str | None) -> Iterator[Window]:
        """Those of that file and of all before it, newest first."""
        while newest:
            stored = parse_stored(_Windows, gzip.decompress(self.workspace.read(newest)), newest)
            yield from reversed(stored.windows)
            newest = stored.earlier

    def add_windows(self, run: str, windows: list[Window], earlier: str | None) -> str | None:
        """The name of the newest file afterwards."""
        if not windows:
            return earlier
        content = _Windows(earlier=earlier, windows=windows).model_dump_json(exclude_computed_fields=True)
        self.workspace.create(path := self.path(f"windows/{run}.json.gz"), gzip.compress(content.encode(), 1))
        return path

    def commit(self, check: Check, after: int) -> bool:
        """Says whether record `after` was still the newest."""
        if not self.checks.append(check, after):
            self.workspace.delete(check.folder)
            return False
        for name in self.workspace.names(self.path("recent"))[:-_KEPT_CHECKS]:
            self.workspace.delete(self.path(f"recent/{name}"))
        return True

    def beat(self, source: Source) -> None:
        """Notes that the monitor ran, whether or not there was anything new."""
        records = heartbeats(self.workspace, source)
        records.append(Heartbeat(series=self.name), after=records.latest()[0])


def heartbeats(workspace: Workspace, source: Source) -> Records[Heartbeat]:
    return Records(workspace, f"monitor/heartbeats/{source}", Heartbeat)


def every_series(workspace: Workspace) -> list[Series]:
    return [Series(workspace, name) for name in workspace.names(_SERIES)]
