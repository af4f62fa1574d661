"""The served log: replies joined with their events, once, in numbered batches.

A batch's record is its commit. Before it, all that the batch writes is in a folder of its own; after it,
any later call can finish the rest: publishing its rows, and deleting the files that it took.
"""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Ints
from clicklift.errors import InputError
from clicklift.feedback.attribution import match_keys
from clicklift.feedback.inbox import (
    EVENTS,
    INBOX,
    RECEIVED,
    REPLIES,
    Entry,
    entries,
    read_parquet,
    to_parquet,
)
from clicklift.feedback.labels import FROM_THE_FUTURE, KEY_COLUMNS, Counts, label
from clicklift.feedback.settings import FeedbackSettings
from clicklift.storage import Records, Workspace

LOG = "served/log"
"""The joined files: an ordinary log."""

_WORK = "served/work"
_ROWS_AT_ONCE = 4_000_000
_PATIENCE = timedelta(minutes=1)  # the least that an event waits for a reply that another worker still holds
_NEVER_STRAY = timedelta(days=1)
_REMEMBERED = 24  # the batches for which a late event is told from an orphan


class Batch(BaseModel):
    """One join."""

    format: Literal[1] = 1
    number: int
    path: str | None
    """The workspace path of its rows. None if no ad was shown, or once retention has deleted them."""
    first: datetime | None
    last: datetime | None
    """The span of its replies' `timestamp`, shown or not. None if it has none, or only from the future."""
    bulk: tuple[datetime, datetime] | None = None
    """That span without the stray times of a few wrong clocks."""
    replies: int = 0
    replies_shown: int = 0
    """Those with any row."""
    counts: Counts
    joined_at: datetime
    work: str
    """The folder of what it left waiting."""


def settled(workspace: Workspace, after: int = 0) -> list[Batch]:
    """Every batch with a number above `after`, oldest first."""
    batches = _records(workspace).history(after)
    if batches and batches[-1].path and workspace.exists(f"{batches[-1].work}/rows"):
        _publish(workspace, batches[-1])
    kept = {f"{LOG}/{name}" for name in workspace.names(LOG)}
    return [batch if batch.path in kept else batch.model_copy(update={"path": None}) for batch in batches]


def retained(workspace: Workspace) -> list[Batch]:
    """The batches that still have their rows. The records of older ones are not read."""
    numbers = [int(name[:8]) for name in workspace.names(LOG) if name[:8].isdigit()]
    oldest = min(numbers) if numbers else _records(workspace).latest()[0]
    return [batch for batch in settled(workspace, oldest - 1) if batch.path]


def settle(workspace: Workspace, settings: FeedbackSettings, now: datetime | None = None) -> Counts:
    """Joins the replies whose attribution window has closed, applies retention, and counts what it joined.

    A window runs from the reply's arrival, by the server's clock. A replay gives `now` instead, and windows
    then run from the replies' own `timestamp`.
    """
    records, total = _records(workspace), Counts()
    while True:
        number, previous = records.latest()
        try:
            if previous:
                _finish(workspace, previous)
            batch, more = _join(workspace, settings, now, previous)
        except FileNotFoundError:
            if records.latest()[0] == number:
                raise
            continue  # another joiner took the files
        if batch and not records.append(batch, after=number):
            workspace.delete(batch.work)
            continue
        if batch:
            total += batch.counts
            with suppress(FileNotFoundError):  # a later batch has finished this one
                _finish(workspace, batch)
        if not more:
            _expire(workspace, settings.retention)
            return total


def _records(workspace: Workspace) -> Records[Batch]:
    return Records(workspace, "served/batches", Batch)


def _join(
    workspace: Workspace, settings: FeedbackSettings, now: datetime | None, previous: Batch | None
) -> tuple[Batch | None, bool]:
    """The next batch, not yet committed, if anything is due; and whether files were left for another."""
    clock, window = datetime.now(UTC), settings.attribution_window
    patience, waiting = max(window, _PATIENCE), entries(workspace)
    taken = waiting[: np.searchsorted(np.cumsum([entry.rows for entry in waiting]), _ROWS_AT_ONCE) + 1]
    replies = _read(workspace, previous, taken, "replies", REPLIES)
    events = _read(workspace, previous, taken, "events", EVENTS)
    closed = replies["timestamp" if now else RECEIVED] <= (now or clock) - window
    overdue = events[RECEIVED] <= (now or clock) - patience
    if more := len(taken) < len(waiting):  # what came after `horizon` has not been read yet
        horizon = datetime.fromtimestamp(waiting[len(taken)].first_us / 1e6, UTC)
        closed &= replies[RECEIVED] < horizon - patience
        overdue &= events[RECEIVED] < horizon - patience
    number = previous.number + 1 if previous else 1
    were_settled = partial(_were_settled, workspace, number)
    rows, counts, events = label(replies, closed, events, overdue, were_settled, settings)
    if counts == Counts() and not more:
        return None, False
    if counts.warning and not counts.shown and not any(each.counts.shown for each in settled(workspace)):
        raise InputError(f"{counts.warning} Nothing was joined, and nothing is lost.")

    done = replies.select("timestamp", RECEIVED, *KEY_COLUMNS).filter(closed)
    believed = done.filter(~FROM_THE_FUTURE).unique(["hit_id", RECEIVED])
    batch = Batch(
        number=number,
        path=f"{LOG}/{number:08d}-{clock:%Y%m%dT%H%M%S}.parquet" if rows.height else None,
        first=believed["timestamp"].min(),
        last=believed["timestamp"].max(),
        bulk=_bulk(believed["timestamp"]),
        replies=believed.height,
        replies_shown=rows["hit_id"].n_unique(),
        counts=counts,
        joined_at=clock,
        work=f"{_WORK}/{number:08d}-{uuid.uuid4().hex[:8]}",
    )
    keys = np.append(match_keys(done, KEY_COLUMNS), match_keys(believed, ["hit_id"]))
    parts = {
        "rows/rows": rows,
        "waiting/replies": replies.filter(~closed),
        "waiting/events": events,
        "taken": pl.DataFrame({"name": [entry.name for entry in taken]}, {"name": pl.String}),
        "keys": pl.DataFrame({"key": keys}),
    }
    for name, part in parts.items():
        workspace.create(f"{batch.work}/{name}.parquet", to_parquet(part))
    return batch, more


def _bulk(times: pl.Series) -> tuple[datetime, datetime] | None:
    """The span of the times within Tukey's outer fences."""
    if times.is_empty():
        return None
    times, quarter = times.sort(), len(times) // 4
    low, high = times[quarter], times[-1 - quarter]
    reach = max(3 * (high - low), _NEVER_STRAY)
    near = times.filter((low - times <= reach) & (times - high <= reach))
    return near[0], near[-1]


def _read(
    workspace: Workspace, previous: Batch | None, taken: list[Entry], kind: str, schema: pl.Schema
) -> pl.DataFrame:
    paths = [f"{previous.work}/waiting/{kind}.parquet"] if previous else []
    paths += [f"{INBOX}/{entry.name}" for entry in taken if entry.kind == kind]
    with ThreadPoolExecutor(8) as pool:
        parts = pool.map(partial(read_parquet, workspace), paths)
        return pl.concat([schema.to_frame(), *parts], how="diagonal_relaxed", rechunk=True)


def _were_settled(workspace: Workspace, number: int, keys: Ints) -> pl.Series:
    """Whether each key's ad, or hit, is in a recent batch, before the one of this number."""
    wanted, known = pl.Series(keys), pl.Series(np.zeros(len(keys), np.bool_))
    for name in workspace.names(_WORK) if len(keys) else ():
        if int(name.partition("-")[0]) >= number or not workspace.exists(f"{_WORK}/{name}/keys.parquet"):
            continue  # of a joiner that is still at work, or that died
        joined = read_parquet(workspace, f"{_WORK}/{name}/keys.parquet")["key"]
        known |= wanted.is_in(joined.filter(joined.is_in(wanted.implode())).implode())
    return known


def _publish(workspace: Workspace, batch: Batch) -> None:
    with suppress(FileNotFoundError):  # it has been published
        if batch.path:
            workspace.create(batch.path, workspace.read(f"{batch.work}/rows/rows.parquet"))
    workspace.delete(f"{batch.work}/rows")


def _finish(workspace: Workspace, batch: Batch) -> None:
    _publish(workspace, batch)
    taken = set(read_parquet(workspace, f"{batch.work}/taken.parquet")["name"])
    with ThreadPoolExecutor(8) as pool:
        paths = (f"{INBOX}/{name}" for name in taken.intersection(workspace.names(INBOX)))
        list(pool.map(workspace.delete, paths))
    for name in workspace.names(_WORK):
        age = batch.number - int(name.partition("-")[0])
        if age > 0:
            workspace.delete(f"{_WORK}/{name}" + ("/waiting" if age < _REMEMBERED else ""))


def _expire(workspace: Workspace, retention: timedelta) -> None:
    oldest = f"{datetime.now(UTC) - retention:%Y%m%dT%H%M%S}"
    for name in workspace.names(LOG):
        if name[:8].isdigit() and name[9:] < oldest:
            workspace.delete(f"{LOG}/{name}")
