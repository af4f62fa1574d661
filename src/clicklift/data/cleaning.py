"""The second half of validation: good rows in ranges of time, as the rows of a `Log`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from clicklift.data.fields import HIT, ROW, WEIGHT, Fields
from clicklift.data.hits import AT, MADE_UP_HIT, OWN, REPEAT, hit_sizes, whole_hits
from clicklift.data.ledger import FILE, NUMBER, REPEATED, WITHOUT_CLICKS, Ledger
from clicklift.data.settings import LogSettings
from clicklift.data.sorting import Range


@dataclass(frozen=True)
class Layout:
    """What the files turned out to hold, which decides the columns of the `Log`."""

    fields: Fields
    extras: tuple[str, ...]
    """The columns that are stored but are no features."""
    has_hits: bool
    derives_depth: bool


def cleaned(
    ranges: Iterable[Range], layout: Layout, settings: LogSettings, ledger: Ledger
) -> Iterator[pl.DataFrame]:
    """Frames of whole hits without repeats, numbered on from one to the next."""
    row = hit = 0
    for rows, order in whole_hits(ranges, settings.validation.hit_span if layout.has_hits else timedelta()):
        order = _without(order, pl.col(REPEAT), REPEATED, rows, ledger)
        if settings.validation.drop_hits_without_clicks:
            order = _without(order, pl.col("clicks").max().over(HIT) == 0, WITHOUT_CLICKS, rows, ledger)
        if order.height:
            rest = rows.drop(FILE, NUMBER, *order.columns, strict=False)
            if order[AT].is_sorted():  # a filter takes a third of the time
                rest = rest.filter(pl.repeat(False, rest.height, eager=True).scatter(order[AT], True))
            else:
                rest = rest[order[AT]]
            stored = _stored(rest.hstack(order), layout, settings.negative_rate, row, hit)
            row, hit = row + stored.height, stored[HIT][-1] + 1
            yield stored


def _without(
    order: pl.DataFrame, unwanted: pl.Expr, reason: str, rows: pl.DataFrame, ledger: Ledger
) -> pl.DataFrame:
    ledger.set_aside(rows.select(FILE, NUMBER)[order.filter(unwanted)[AT]], reason)
    return order.filter(~unwanted)


def _stored(rows: pl.DataFrame, layout: Layout, negative_rate: float, row: int, hit: int) -> pl.DataFrame:
    sizes = hit_sizes(rows).cast(pl.Float64)
    clicks, impressions = pl.col("clicks"), pl.col("impressions")
    derived = {WEIGHT: clicks + (impressions - clicks) / negative_rate}
    if layout.derives_depth:
        derived["depth"] = pl.when(pl.col("hit_id").is_not_null(), ~pl.col(OWN)).then(sizes)
    if rows["hit_id"].has_nulls():
        derived["hit_id"] = MADE_UP_HIT + pl.col(HIT).cast(pl.String)
    return (
        rows.with_columns(
            pl.col(HIT).rle_id().cast(pl.Int64) + hit, (pl.int_range(pl.len()) + row).alias(ROW)
        )
        .with_columns(
            (pl.col(name).fill_null(value) if name in rows.columns else value).alias(name)
            for name, value in derived.items()
        )
        .select(
            "timestamp", "hit_id", clicks, impressions, ROW, HIT, WEIGHT, *layout.fields.all, *layout.extras
        )
    )
