"""Rows in time order as whole hits: numbered, without repeats, and cut into partitions."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

import numpy as np
import polars as pl

from clicklift.data.fields import HIT
from clicklift.data.limits import MAX_ADS_IN_HIT
from clicklift.errors import InputError

REPEAT = "_repeat"
"""Boolean: the row is a later copy of an event."""
AGGREGATED = "_aggregated"
"""Boolean: the row came with `impressions`, so it is never a repeat."""
OWN = "_own"
"""Boolean: the row is from a file that clicklift wrote, so its depth is settled."""
MADE_UP_HIT = "_row_"
"""Begins the `hit_id` that is given to a row without one."""


def whole_hits(ranges: Iterable[tuple[pl.DataFrame, int]], span: timedelta) -> Iterator[pl.DataFrame]:
    """Regroups `TimeSorter.ranges` so that no hit is split, with `HIT` from 0 in each frame and `REPEAT`.

    A hit's rows take its first time. They are ordered by time, hit_id, position and ad_id, and only then by
    their order in the source, which in some exports follows the label.
    """
    span_us = span // timedelta(microseconds=1)
    waiting: list[pl.DataFrame] = []
    for new, end in ranges:
        rows = pl.concat([*waiting, new])
        starts = _hit_starts(rows, span_us)
        is_open = starts >= end - span_us
        waiting = [rows.filter(is_open)]
        if not is_open.all():
            yield _mark_repeats(
                _ordered(rows.with_columns(starts.cast(rows["timestamp"].dtype)).filter(~is_open))
            )


def _hit_starts(rows: pl.DataFrame, span_us: int) -> pl.Series:
    """The time of the first row of each row's hit."""
    times, ids = rows["timestamp"].to_physical(), rows["hit_id"]
    earliest = pl.DataFrame([times, ids]).select(pl.col("timestamp").first().over("hit_id")).to_series()
    starts = earliest.zip_with(ids.is_not_null(), times)
    later = (times - starts > span_us).arg_true()
    began: dict[str, int] = {}
    restarts = []
    for hit_id, time in zip(ids.gather(later), times.gather(later), strict=True):
        if time - began.setdefault(hit_id, time) > span_us:
            began[hit_id] = time
        restarts.append(began[hit_id])
    return starts.scatter(later, restarts) if restarts else starts


def _ordered(rows: pl.DataFrame) -> pl.DataFrame:
    keys = ["timestamp", "hit_id", *(["position"] if "position" in rows.columns else []), "ad_id"]
    order = rows.select(pl.arg_sort_by(keys, maintain_order=True)).to_series()
    rows = rows if order.is_sorted() else rows[order]
    begins = _differs("timestamp") | _differs("hit_id") | pl.col("hit_id").is_null()
    return rows.with_columns((begins.cum_sum().cast(pl.Int64) - 1).alias(HIT))


def _differs(column: str) -> pl.Expr:
    return pl.col(column).ne_missing(pl.col(column).shift())


def _mark_repeats(rows: pl.DataFrame) -> pl.DataFrame:
    """Copies of an event are adjacent by now. The first stays, and is clicked if any is."""
    keys = [name for name in (HIT, "position", "ad_id") if name in rows.columns]
    begins = rows.select(
        pl.any_horizontal(*map(_differs, keys), pl.col(AGGREGATED), pl.col(AGGREGATED).shift(fill_value=True))
    ).to_series()
    firsts = np.flatnonzero(begins.to_numpy())
    clicks = rows["clicks"].to_numpy().copy()
    clicks[firsts] = np.maximum.reduceat(clicks, firsts)
    return rows.with_columns(pl.Series("clicks", clicks), (~begins).alias(REPEAT))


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


def partitions(frames: Iterable[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    """Frames of whole hits, cut again at the end of the hit that holds each `size`-th row."""
    waiting: list[pl.DataFrame] = []
    for frame in frames:
        rows = pl.concat([*waiting, frame])
        while rows.height >= size:
            cut = rows[HIT].search_sorted(rows[HIT][size - 1], side="right")
            yield rows[:cut]
            rows = rows[cut:]
        waiting = [rows]
    yield from waiting
