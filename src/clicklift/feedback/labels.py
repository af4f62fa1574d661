"""Replies and their events to the rows of a log."""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Ints
from clicklift.data.fields import WEIGHT
from clicklift.feedback.attribution import NO_ROW, attribute, match_keys, outside
from clicklift.feedback.inbox import RECEIVED, VERSION
from clicklift.feedback.settings import FeedbackSettings

KEY_COLUMNS = ("hit_id", "ad_id")
CLOCK_SKEW = timedelta(hours=1)
FROM_THE_FUTURE = pl.col("timestamp") > pl.col(RECEIVED) + CLOCK_SKEW
"""One such row in a champion's log would make all real traffic too old to count or to train on."""
_ROW, _DELAY = "_reply", "_delay"
_KEPT_OF_ID = 256  # characters, so that a suffix takes no id past the limit


class Counts(BaseModel):
    """What became of returned ads and of events."""

    returned: int = 0
    """Ads in replies: `shown` + `not_shown` + `future`."""
    shown: int = 0
    """The log's rows."""
    not_shown: int = 0
    future: int = 0
    """Set aside, shown or not: their `timestamp` is over an hour past their arrival."""
    clicks: int = 0
    """The log's clicked rows."""
    repeated: int = 0
    """Further copies of an event, which count once."""
    early: int = 0
    """Events that are timed before their reply, and clicks that came before their impression. They count."""
    late: int = 0
    """Events past the attribution window, or that came after their ad was joined."""
    orphan: int = 0
    """Events for no ad that is known to have been returned."""
    clicks_without_impression: int = 0
    """Left out with their ad: keeping only the clicked ones of unreported ads would inflate the CTR."""

    def __add__(self, other: Self) -> Self:
        return type(self)(**{name: count + getattr(other, name) for name, count in self})

    @property
    def warning(self) -> str | None:
        if self.clicks_without_impression <= self.clicks:
            return None
        return (
            f"{self.clicks_without_impression:,} of {self.clicks + self.clicks_without_impression:,} clicks "
            'have no impression event. Send {"type": "impression"} to /feedback for every ad that is shown '
            "or, if every returned ad is shown, set feedback.shown: all."
        )


class Labelled(NamedTuple):
    rows: pl.DataFrame
    counts: Counts
    waiting: pl.DataFrame
    """The events that a later join has to see again."""


def label(
    replies: pl.DataFrame,
    closed: pl.Series,
    events: pl.DataFrame,
    overdue: pl.Series,
    were_settled: Callable[[Ints], pl.Series],
    settings: FeedbackSettings,
) -> Labelled:
    """Joins the `closed` replies. An event without a reply waits for one until it is `overdue`."""
    keys, reply_keys = match_keys(events, KEY_COLUMNS), match_keys(replies, KEY_COLUMNS)
    found = attribute(reply_keys, _us(replies[RECEIVED]), keys, _us(events[RECEIVED]))
    row = _by_position(replies, reply_keys, events, pl.Series(_ROW, found).replace(NO_ROW, None))
    unmatched = row.is_null()
    missed = unmatched.clone().scatter(unmatched.arg_true(), were_settled(keys[found == NO_ROW]))
    orphans, decided = unmatched & ~missed & overdue, closed.gather(row).fill_null(False)

    mine = events.with_columns(row).filter(decided)
    theirs = replies.select("timestamp", RECEIVED)[mine[_ROW]]
    # Each clock is compared with itself: the caller's where the event has a time, and else the server's.
    delays = _us((mine["timestamp"] - theirs["timestamp"]).fill_null(mine[RECEIVED] - theirs[RECEIVED]))
    too_early, too_late = outside(delays, settings.attribution_window)
    timely = mine.with_columns(pl.Series(_DELAY, delays)).filter(~too_early & ~too_late)
    firsts = timely.sort(RECEIVED, maintain_order=True).unique([_ROW, "type"], keep="first")

    def of_each_reply(kind: str) -> pl.DataFrame:
        numbers = closed.arg_true().cast(pl.Int64).alias(_ROW).to_frame()
        return numbers.join(firsts.filter(type=kind), on=_ROW, how="left", maintain_order="left")

    impressions, clicks = of_each_reply("impression"), of_each_reply("click")
    future = replies.select(FROM_THE_FUTURE).to_series().filter(closed)
    clicked = clicks["type"].is_not_null() & ~future
    shown = (impressions["type"].is_not_null() | (settings.shown == "all")) & ~future
    rows = replies.filter(closed).with_columns(
        clicked.cast(pl.Int64).alias("clicks"),
        pl.coalesce(impressions["position"], "position").alias("position"),
        pl.lit(1.0).alias(WEIGHT),
    )
    early_clicks = (clicks[_DELAY] < 0) | (clicks[RECEIVED] < impressions[RECEIVED])
    counts = Counts(
        returned=len(shown),
        shown=shown.sum(),
        not_shown=(~shown & ~future).sum(),
        future=future.sum(),
        clicks=(clicked & shown).sum(),
        repeated=timely.height - firsts.height,
        early=pl.concat([early_clicks, impressions[_DELAY] < 0]).sum(),
        late=pl.concat([too_late, missed]).sum(),
        orphan=pl.concat([too_early, orphans]).sum(),
        clicks_without_impression=(clicked & ~shown).sum(),
    )
    rows = _as_log(_own_hits(rows.filter(shown), were_settled))
    return Labelled(rows, counts, events.filter(~(decided | missed | orphans)))


def _by_position(replies: pl.DataFrame, keys: Ints, events: pl.DataFrame, row: pl.Series) -> pl.Series:
    """Where a reply has an ad twice: the copy in the event's slot, else the first shown, else the first."""
    ad = ["key", RECEIVED]
    ads = replies.select(RECEIVED, "position", key=pl.Series(keys))
    copies = ads.with_row_index("copy").filter(pl.col("key").is_duplicated())
    if copies.is_empty():
        return row
    slots = copies.group_by(*ad, "position").agg(own=pl.col("copy").min())
    first_shown = pl.col("own").filter(pl.col("type") == "impression").min().over(ad)
    return (
        ads.select(pl.col(ad).gather(row))
        .with_columns(row, events["position"], events["type"])
        .join(slots, on=[*ad, "position"], how="left", maintain_order="left")
        .join(copies.group_by(ad).agg(pl.col("copy").min()), on=ad, how="left", maintain_order="left")
        .select(pl.coalesce("own", first_shown, "copy", _ROW).cast(pl.Int64).alias(_ROW))
        .to_series()
    )


def _own_hits(rows: pl.DataFrame, were_settled: Callable[[Ints], pl.Series]) -> pl.DataFrame:
    """Adds its arrival to the `hit_id` of a reply that reuses one, since training would merge the two."""
    hit, arrival = pl.col("hit_id"), pl.col(RECEIVED).to_physical()
    reused = (arrival > arrival.min().over(hit)) | pl.lit(were_settled(match_keys(rows, ["hit_id"])))
    own = pl.format("{}#{}", hit.str.head(_KEPT_OF_ID), arrival)
    return rows.with_columns(hit_id=pl.when(reused).then(own).otherwise(hit))


def _as_log(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.drop(RECEIVED).sort("timestamp", maintain_order=True)
    return (
        rows if "version" in rows.columns else rows.rename({VERSION: "version"})
    )  # a feature keeps its name


def _us(times: pl.Series) -> Ints:
    return np.array(times.to_physical())
