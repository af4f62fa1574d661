"""The rows that have come since live counters were seeded: logs that were given, and the served log.

Both are numbered and kept whatever the definition, so a new seed catches up from the same rows.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.counters.definition import Definition
from clicklift.counters.fold import counted_columns
from clicklift.counters.live import Coverage, Span
from clicklift.data.fields import WEIGHT
from clicklift.data.log import Log
from clicklift.data.settings import Period
from clicklift.feedback.joined import settled
from clicklift.feedback.labels import CLOCK_SKEW
from clicklift.storage import Records, Workspace

_ROWS_AT_ONCE = 2_000_000
_MAX_SPANS = 64
_TIME = pl.col("timestamp")


class GivenLog(BaseModel):
    format: Literal[1] = 1
    path: str
    first: datetime
    last: datetime
    given_at: datetime


class Arrival(NamedTuple):
    """Rows that are folded together."""

    served: bool
    first: datetime
    partitions: Callable[[], Iterator[pl.DataFrame]]
    """In time order."""


def is_new(coverage: Coverage, served: bool) -> pl.Expr:
    """Which rows count. Batches of the served log never share a row, so their times may overlap."""
    wanted = coverage.seeded_until < _TIME
    for first, last in [*coverage.logged, *(() if served else coverage.served)]:
        wanted &= ~_TIME.is_between(first, last)
    # One row from a wrong clock would decay every counter, and make all that follow it late.
    if (soon := datetime.now(UTC) + CLOCK_SKEW) > coverage.seeded_until:
        wanted &= soon >= _TIME
    return wanted & is_included(coverage.excluded)


def is_included(excluded: Sequence[Period]) -> pl.Expr:
    wanted = _TIME.is_not_null()
    for period in excluded:
        wanted &= ~(
            (period.start <= _TIME if period.start else True) & (period.end > _TIME if period.end else True)
        )
    return wanted


def with_span(spans: Sequence[Span], new: Span) -> list[Span]:
    """The spans in order, without overlaps. Past a limit, the narrowest gap is closed."""
    merged: list[Span] = []
    for first, last in sorted([*spans, new]):
        if merged and first <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((first, last))
    if len(merged) > _MAX_SPANS:
        at = min(range(1, len(merged)), key=lambda i: merged[i][0] - merged[i - 1][1])
        merged[at - 1 : at + 1] = [(merged[at - 1][0], merged[at][1])]
    return merged


def give_log(workspace: Workspace, log: Log, coverage: Coverage) -> int:
    """Keeps the rows of a validated log that are new to these counters, and says how many they are."""
    columns, wanted = ["timestamp", "clicks", WEIGHT, *log.fields.all], is_new(coverage, served=False)
    count = sum(rows.filter(wanted).height for rows in log.partitions(["timestamp"]))
    if count:
        path, records = f"counters/given/{uuid.uuid4().hex}", _records(workspace)
        with workspace.writing(path) as folder:
            kept = Log.write(folder, log.fields, (rows.filter(wanted) for rows in log.partitions(columns)))
        given = GivenLog(
            path=path, first=kept.files[0].first, last=kept.files[-1].last, given_at=datetime.now(UTC)
        )
        while not records.append(given, after=records.latest()[0]):
            pass
    return count


def expire_logs(workspace: Workspace, retention: timedelta) -> None:
    for given in _records(workspace).history():
        if given.given_at < datetime.now(UTC) - retention:
            workspace.delete(given.path)


def arrivals(workspace: Workspace, definition: Definition, seen: Coverage) -> tuple[list[Arrival], int, int]:
    """What has not been seen, oldest first; and the numbers of the last given log and of the last batch."""
    logs, batches = _records(workspace).history(seen.logs), settled(workspace, after=seen.batches)
    found = [
        Arrival(False, given.first, partial(_log_rows, workspace, given.path, definition))
        for given in logs
        if given.last > seen.seeded_until and workspace.exists(given.path)
    ]
    useful = [batch for batch in batches if batch.path and batch.last and batch.last > seen.seeded_until]
    rounds = np.cumsum([batch.counts.shown for batch in useful]) // _ROWS_AT_ONCE
    for _, group in groupby(zip(rounds, useful, strict=True), lambda pair: pair[0]):
        _, together = zip(*group, strict=True)
        paths = [batch.path for batch in together]
        found.append(Arrival(True, together[0].first, partial(_served_rows, workspace, paths, definition)))
    return sorted(found, key=lambda each: each.first), seen.logs + len(logs), seen.batches + len(batches)


def _records(workspace: Workspace) -> Records[GivenLog]:
    return Records(workspace, "counters/logs", GivenLog)


def _log_rows(workspace: Workspace, path: str, definition: Definition) -> Iterator[pl.DataFrame]:
    return (_counted(scan, definition) for scan in Log.open(workspace.fetch(path)).scans())


def _served_rows(
    workspace: Workspace, paths: Sequence[str], definition: Definition
) -> Iterator[pl.DataFrame]:
    parts = (_counted(pl.scan_parquet(workspace.fetch(path), glob=False), definition) for path in paths)
    yield pl.concat(parts).sort("timestamp", maintain_order=True)


def _counted(rows: pl.LazyFrame, definition: Definition) -> pl.DataFrame:
    """The columns that the fold reads. An absent one is unknown."""
    present = rows.collect_schema()
    rows = rows.select(
        name if name in present else pl.lit(None).alias(name) for name in counted_columns(definition)
    )
    return rows.cast(
        {name: pl.Float64 if name == "position" else pl.String for name in definition.key_columns}
    ).collect()
