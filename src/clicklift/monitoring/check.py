"""One check: judges the rows that a series has not seen, and commits the verdict with its report."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING, Literal

import polars as pl
from pydantic import BaseModel

from clicklift.data.summary import SUMMARY, ValidationSummary
from clicklift.errors import ClickliftError
from clicklift.evaluation.holdout import slice_columns
from clicklift.evaluation.results import Evaluation
from clicklift.monitoring.baseline import holdout_baselines
from clicklift.monitoring.results import MonitorResult, Window
from clicklift.monitoring.series import REPORT, RESULT, STATE, Check, Series, Verdict
from clicklift.monitoring.settings import MonitorSettings
from clicklift.monitoring.watch import Watch
from clicklift.monitoring.windows import Cutter, Part
from clicklift.registry.champion import EVALUATION, Version
from clicklift.storage import Workspace, parse_stored

if TYPE_CHECKING:
    from clicklift.monitoring.drift import Reference

_PLOTTED_WINDOWS, _KEPT_FAULTS = 168, 100


class State(BaseModel):
    """What a series carries from one check to the next."""

    format: Literal[1] = 1
    watches: list[Watch] = []
    faults: list[tuple[datetime, datetime]] = []
    """The likely tracking faults, each up to but not including its second time."""

    def note_fault(self, start: datetime, last: datetime) -> None:
        end = last + timedelta(microseconds=1)
        if self.faults and start <= self.faults[-1][1] and end >= self.faults[-1][0]:
            earlier = self.faults.pop()
            start, end = min(start, earlier[0]), max(end, earlier[1])
        self.faults = [*self.faults, (start, end)][-_KEPT_FAULTS:]

    def fault_reason(self, what: str) -> str:
        start, end = (
            f"{time:%Y-%m-%dT%H:%M:%S}"
            for time in (self.faults[-1][0], self.faults[-1][1] + timedelta(seconds=1))
        )
        return (
            f"Likely tracking fault: {what}. It starts no training. To keep it out of your own runs and of "
            f"the counters, set exclude: [{{from: {start}, to: {end}}}]."
        )


class Judge:
    """Takes one model's rows in time order, and judges each window as it closes."""

    def __init__(
        self,
        watch: Watch,
        state: State,
        settings: MonitorSettings,
        level: float,
        reference: "Reference | None" = None,
    ) -> None:
        """`level` is each window's chance of a false alert. Drift is measured against `reference`."""
        self._watch, self._state, self._settings, self._level = watch, state, settings, level
        self._cutter, self._reference = Cutter(settings), reference
        self._windows: list[Window] = []

    def add(self, rows: pl.DataFrame) -> None:
        """The rows have `timestamp`, `HIT`, `clicks`, `WEIGHT` and `predicted_ctr`."""
        if rows.height:
            sampled = [name for name in self._reference.columns if name in rows] if self._reference else []
            self._judge(self._cutter.add(rows, self._watch.label(rows, self._settings), sampled))

    def finish(self) -> list[Window]:
        self._judge(self._cutter.finish())
        return self._windows

    def _judge(self, parts: Iterable[Part]) -> None:
        for part in parts:
            earlier = self._watch.fault_since
            window = self._watch.judge(part, self._level, self._settings)
            if self._reference:
                window.drift = self._reference.compare(part.sample, part.hits)
            # The window in which a fault ends may hold some of it.
            if (since := self._watch.fault_since or earlier) and window.status == "alert":
                self._state.note_fault(since, window.end)
            self._windows.append(window)


def summary_of(workspace: Workspace, version: Version) -> ValidationSummary:
    """What the version's log held, without fetching it."""
    path = f"{version.rows}/{SUMMARY}"
    return parse_stored(ValidationSummary, workspace.read(path), path)


def watch_of(workspace: Workspace, version: Version) -> Watch:
    """A version's watch before its first window, with the baselines of its holdout."""
    path = f"{version.evaluation}/{EVALUATION}"
    evaluation = parse_stored(Evaluation, workspace.read(path), path)
    columns = slice_columns(summary_of(workspace, version).fields)
    return Watch.of(version.number, *holdout_baselines(evaluation, columns))


def reference_of(workspace: Workspace, version: Version, logged: bool = False) -> "Reference":
    from clicklift.monitoring.drift import Reference  # Evidently takes seconds to import

    return Reference.load(workspace, version, logged)


def commit(
    series: Series,
    after: int,
    *,
    title: str,
    run: str,
    earlier: str | None,
    windows: list[Window],
    verdict: Verdict,
    state: State,
) -> Check:
    """Adds the windows to the file `earlier`'s, if record `after` is still the series' newest."""
    from clicklift.monitoring.page import report  # Evidently takes seconds to import

    before = list(islice(series.windows(earlier), max(0, _PLOTTED_WINDOWS - len(windows))))
    check = Check(
        title=title,
        folder=series.path(f"recent/{after + 1:08d}-{run}"),
        windows=series.add_windows(f"{after + 1:08d}-{run}", windows, earlier),
    )
    verdict.result.report = f"{check.folder}/{REPORT}"
    with series.workspace.writing(check.folder) as folder:
        (folder / RESULT).write_text(verdict.model_dump_json(exclude_computed_fields=True), encoding="utf-8")
        (folder / STATE).write_text(state.model_dump_json(), encoding="utf-8")
        (folder / REPORT).write_text(report(verdict.result, [*reversed(before), *windows]), encoding="utf-8")
    if not series.commit(check, after):
        raise ClickliftError("Another check judged these rows meanwhile. Run again to see its verdict.")
    return check


def repeated(series: Series, check: Check) -> MonitorResult:
    """The last verdict again, for a check that found nothing new."""
    result = series.verdict(check).result
    reasons = [*result.reasons, "Nothing is new since the last check."]
    return result.model_copy(update={"reasons": reasons, "new_windows": 0, "new_rows": 0})
