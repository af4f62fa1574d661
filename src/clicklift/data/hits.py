"""Ranges of time as whole hits: in order, numbered and with repeats marked."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

import numpy as np
import polars as pl

from clicklift.data.fields import HIT
from clicklift.data.limits import MAX_ADS_IN_HIT
from clicklift.data.sorting import Range
from clicklift.errors import InputError

AT = "_at"
"""UInt32: where the row is in the frame that has all its columns."""
REPEAT = "_repeat"
"""Boolean: the row is a later copy of an event."""
AGGREGATED = "_aggregated"
"""Boolean: the row came with `impressions`, so it is never a repeat."""
OWN = "_own"
"""Boolean: the row is from a file that clicklift wrote, so its depth is settled."""
MADE_UP_HIT = "_row_"
"""Begins the `hit_id` that is given to a row without one."""


def whole_hits(ranges: Iterable[Range], span: timedelta) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Rows, and the order of those of them whose hits are complete; the others come again with the next.

    The order has `AT`, `timestamp`, `clicks`, `HIT` from 0 and `REPEAT`. It is apart from the rows so that
    their wide columns are copied once. A hit's rows take its first time. They are ordered by time, hit_id,
    position and ad_id, and only then by their order in the source, which in some exports follows the label.
    """
    span_us = span // timedelta(microseconds=1)
    frames: list[pl.DataFrame] = []
    for new, end in ranges:
        frames.append(new)
        # Where one span holds many ranges, this keeps its rows from being gone through once for each.
        if 2 * sum(map(len, frames[1:])) >= frames[0].height or len(frames) == 1:
            rows = pl.concat(frames)
            starts = _hit_starts(rows, span_us)
            is_open = starts >= end - span_us
            frames = [rows.filter(is_open)]
            if not is_open.all():
                yield rows, _order(rows, starts, ~is_open)
    if frames and (rows := pl.concat(frames)).height:
        yield rows, _order(rows, _hit_starts(rows, span_us), True)


def _hit_starts(rows: pl.DataFrame, span_us: int) -> pl.Series:
    """The time of the first row of each row's hit."""
    times, ids = rows["timestamp"].to_physical(), rows["hit_id"]
    if not ids.count():
        return times
    earliest = pl.DataFrame([times, ids]).select(pl.col("timestamp").min().over("hit_id")).to_series()
    starts = earliest.zip_with(ids.is_not_null(), times)
    later = (times - starts > span_us).arg_true()
    later = later.gather(times.gather(later).arg_sort())
    began: dict[str, int] = {}
    restarts = []
    for hit_id, time in zip(ids.gather(later), times.gather(later), strict=True):
        if time - began.setdefault(hit_id, time) > span_us:
            began[hit_id] = time
        restarts.append(began[hit_id])
    return starts.scatter(later, restarts) if restarts else starts


def _order(rows: pl.DataFrame, starts: pl.Series, complete: pl.Series | bool) -> pl.DataFrame:
    """Copies of an event end up adjacent. The earliest stays, and is clicked if any is."""
    slot = ["position", "ad_id"] if "position" in rows.columns else ["ad_id"]
    new_hit = _differs("timestamp") | _differs("hit_id") | pl.col("hit_id").is_null()
    new_event = pl.any_horizontal(
        new_hit, *map(_differs, slot), pl.col(AGGREGATED), pl.col(AGGREGATED).shift(fill_value=True)
    )
    order = (
        rows.select("hit_id", *slot, "clicks", AGGREGATED, sent="timestamp")
        .with_columns(starts.cast(rows["timestamp"].dtype))
        .with_row_index(AT)
        .filter(complete)
        .sort("timestamp", "hit_id", *slot, "sent", maintain_order=True)
        .select(AT, "timestamp", "clicks", (new_hit.cum_sum() - 1).alias(HIT), (~new_event).alias(REPEAT))
    )
    firsts = np.flatnonzero(~order[REPEAT].to_numpy())
    clicks = order["clicks"].to_numpy().copy()
    clicks[firsts] = np.maximum.reduceat(clicks, firsts)
    return order.with_columns(clicks=clicks)


def _differs(column: str) -> pl.Expr:
    return pl.col(column).ne_missing(pl.col(column).shift())


def hit_sizes(rows: pl.DataFrame) -> pl.Series:
    """The number of rows in each row's hit."""
    hits = rows[HIT].to_numpy()
    sizes = np.bincount(hits)[hits]
    if sizes.max(initial=0) > MAX_ADS_IN_HIT:
        raise InputError(
            f"hit_id {rows['hit_id'][int(sizes.argmax())][:80]!r} has {sizes.max():,} ads, past the limit of "
            f"{MAX_ADS_IN_HIT:,}; columns.hit_id must name one page load, or be null if no column does"
        )
    return pl.Series(sizes)
