"""A server worker's log of its replies and of the events that it acknowledges."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from clicklift.arrays import Ints
from clicklift.errors import ClickliftError
from clicklift.feedback.inbox import EVENTS, RECEIVED, REPLIES, VERSION, deliver, expire
from clicklift.feedback.settings import FeedbackSettings
from clicklift.storage import Workspace

_FLUSH_SECONDS, _EXPIRY_SECONDS = 1.0, 3600
# Each commit is a file. A quiet server commits at once, and a busy one groups them at a steady rate.
_COMMIT_SECONDS, _COMMIT_BURST = 0.2, 300
_BYTES_A_REPLY, _BYTES_AN_AD, _BYTES_AN_EVENT = 1_000, 100, 500

_log = logging.getLogger(__name__)


class Unavailable(ClickliftError):
    """The events were not stored, and should be sent again later."""


@dataclass
class ServedCounts:
    """Totals since the start, for metrics."""

    replies_written: int = 0
    replies_dropped: int = 0
    events_written: int = 0
    events_refused: int = 0
    write_failures: int = 0


class _Reply(NamedTuple):
    version: int
    hit_id: str
    timestamp: datetime
    context: Mapping[str, Any]
    ads: pl.DataFrame
    rows: Ints | None
    positions: Sequence[float | None]
    ctrs: Sequence[float]
    received_us: int


class _Request(NamedTuple):
    events: Sequence[Mapping[str, Any]]
    received_us: int
    done: Future[int]


class ServedLog:
    """Takes replies and events from any thread, and writes them to the workspace from one of its own.

    A commit writes the waiting replies before the events, so an acknowledged event has its reply on disk
    if this worker gave it. A crash loses at most the last second's replies, whose events become orphans.
    """

    def __init__(self, workspace: Workspace, settings: FeedbackSettings) -> None:
        self.counts = ServedCounts()
        self._workspace, self._limit = workspace, settings.buffer_mb * 2**20
        self._replies: list[_Reply] = []
        self._requests: list[_Request] = []
        self._reply_bytes = self._event_bytes = 0
        self._lock, self._wake, self._closed = threading.Lock(), threading.Event(), threading.Event()
        self._writer = threading.Thread(target=self._run, name="served-log", daemon=True)
        self._writer.start()
        threading.Thread(target=self._expire, args=[settings.retention], daemon=True).start()

    def record(
        self,
        version: int,
        hit_id: str,
        timestamp: datetime,
        context: Mapping[str, Any],
        ads: pl.DataFrame,
        rows: Ints | None,
        positions: Sequence[float | None],
        ctrs: Sequence[float],
    ) -> None:
        """Notes a reply of `ads[rows]`, or of all `ads`. The arguments must not be changed afterwards."""
        if not len(ctrs):
            return
        size = _BYTES_A_REPLY + _BYTES_AN_AD * len(ctrs) + sum(map(_length, context.values()))
        if rows is None:
            size += int(ads.estimated_size())
        reply = _Reply(version, hit_id, timestamp, context, ads, rows, positions, ctrs, _now_us())
        with self._lock:
            if self._reply_bytes + size > self._limit or self._closed.is_set():
                self.counts.replies_dropped += 1
            else:
                self._replies.append(reply)
                self._reply_bytes += size

    def acknowledge(self, events: Sequence[Mapping[str, Any]]) -> Future[int]:
        """Gives the number of events once they are safe from a crash, or fails with `Unavailable`.

        An event has `hit_id`, `ad_id` and `type`, and may have `timestamp` and `position`.
        """
        done: Future[int] = Future()
        done.set_running_or_notify_cancel()  # a caller that hangs up cannot cancel the write
        size = sum(_BYTES_AN_EVENT + len(event["hit_id"]) + len(event["ad_id"]) for event in events)
        with self._lock:
            if not events:
                done.set_result(0)
            elif self._event_bytes + size > self._limit or self._closed.is_set():
                self.counts.events_refused += len(events)
                done.set_exception(Unavailable("the server cannot store events now; send them again"))
            else:
                self._requests.append(_Request(events, _now_us(), done))
                self._event_bytes += size
                self._wake.set()
        return done

    def close(self) -> None:
        """Writes what waits, and takes no more."""
        with self._lock:
            self._closed.set()
        self._wake.set()
        self._writer.join()

    def _run(self) -> None:
        due = 0.0
        while not self._closed.is_set():
            self._wake.wait(_FLUSH_SECONDS)
            due = max(due, time.monotonic() - _COMMIT_BURST * _COMMIT_SECONDS) + _COMMIT_SECONDS
            self._closed.wait(due - time.monotonic())
            self._wake.clear()
            self._commit()
        self._commit()

    def _expire(self, retention: timedelta) -> None:
        """Bounds the inbox where no join runs. It has its own thread, so that no event waits for it."""
        while not self._closed.wait(_EXPIRY_SECONDS):
            try:
                expire(self._workspace, retention)
            except (ClickliftError, OSError):
                _log.exception("The served log's expired files could not be deleted")

    def _commit(self) -> None:
        with self._lock:
            replies, requests = self._replies, self._requests
            self._replies, self._requests, self._reply_bytes, self._event_bytes = [], [], 0, 0
        events = sum(len(request.events) for request in requests)
        try:
            if replies:
                deliver(self._workspace, "replies", _reply_rows(replies))
                self.counts.replies_written += len(replies)
                replies = []
            if requests:
                deliver(self._workspace, "events", _event_rows(requests))
                self.counts.events_written += events
        except Exception:  # a full disk or an unreachable store must not end the writer
            _log.exception("The served log could not be written")
            with self._lock:
                self.counts.write_failures += 1
                self.counts.replies_dropped += len(replies)
                self.counts.events_refused += events
            for request in requests:
                request.done.set_exception(Unavailable("the events could not be stored; send them again"))
        else:
            for request in requests:
                request.done.set_result(len(request.events))


def _now_us() -> int:
    return time.time_ns() // 1_000


def _length(value: object) -> int:
    return len(value) if isinstance(value, str) else 0


def _reply_rows(replies: list[_Reply]) -> pl.DataFrame:
    """One row an ad. Numbers are Float64, and columns without a value are left out."""
    names = dict.fromkeys(name for reply in replies for name in reply.context if name not in REPLIES)
    hits = pl.DataFrame(
        [
            pl.Series("timestamp", [reply.timestamp for reply in replies], REPLIES["timestamp"]),
            pl.Series(RECEIVED, [reply.received_us for reply in replies]).cast(REPLIES[RECEIVED]),
            pl.Series("hit_id", [reply.hit_id for reply in replies], pl.String),
            pl.Series(VERSION, [reply.version for reply in replies], pl.Int64),
            *(
                pl.Series(name, [reply.context.get(name) for reply in replies], strict=False)
                for name in names
            ),
        ]
    )[np.repeat(np.arange(len(replies)), [len(reply.ctrs) for reply in replies])]
    positions = list(chain.from_iterable(reply.positions for reply in replies))
    rows = _ads(replies).with_columns(
        *hits,
        pl.Series("position", np.array(positions, np.float64), nan_to_null=True),
        pl.Series("predicted_ctr", np.concatenate([reply.ctrs for reply in replies], dtype=np.float64)),
    )
    others = (column for column in rows if column.name not in REPLIES and column.count())
    return rows.select(
        *REPLIES, *(column.cast(pl.Float64) if column.dtype.is_numeric() else column for column in others)
    )


def _ads(replies: list[_Reply]) -> pl.DataFrame:
    """Successive replies from one catalogue share one gather."""
    parts = []
    for _, group in groupby(replies, lambda reply: reply.rows is not None and id(reply.ads)):
        run = list(group)
        picked = [reply.rows for reply in run if reply.rows is not None]
        parts += [run[0].ads[np.concatenate(picked)]] if picked else [reply.ads for reply in run]
    return pl.concat(parts, how="diagonal_relaxed", rechunk=True)


def _event_rows(requests: list[_Request]) -> pl.DataFrame:
    events = [event for request in requests for event in request.events]
    received = np.repeat([each.received_us for each in requests], [len(each.events) for each in requests])
    return pl.DataFrame(
        pl.Series(name, received).cast(dtype)
        if name == RECEIVED
        else pl.Series(name, [event.get(name) for event in events], dtype, strict=False)
        for name, dtype in EVENTS.items()
    )
