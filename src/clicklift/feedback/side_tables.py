"""The tables of clicks and of ads that go with an exported table of impressions."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from clicklift.arrays import Ints
from clicklift.data.batches import Batch
from clicklift.data.conform import conform
from clicklift.data.formats import read_files
from clicklift.data.names import locate, locate_names, missing_column
from clicklift.data.settings import LogSettings
from clicklift.data.sources import source_files
from clicklift.data.times import UNREADABLE_TIME
from clicklift.data.values import as_text
from clicklift.errors import InputError
from clicklift.feedback.attribution import NO_ROW, attribute, match_keys, outside

_KEY_CHOICES = (("hit_id", "ad_id"), ("hit_id", "position"), ("hit_id",), ("user_id", "ad_id"))
_CLICK_TIMES, _AD_TIMES = ("click_time", "clicked_at", "click_timestamp"), ("valid_from",)
_ALWAYS = np.iinfo(np.int64).min // 2


class Clicks:
    """A table with a row for each click. Memory holds a key and a time for each."""

    def __init__(self, location: str, settings: LogSettings, in_log: Sequence[str]) -> None:
        """`in_log` are the columns of ours that the impressions have."""
        keys, times = [], []
        self.columns: tuple[str, ...] = ()
        self.timed = "timestamp" in in_log
        for batch, rows in _read(location, settings, [*in_log, "clicks", "is_bot"], _CLICK_TIMES):
            self.timed &= "timestamp" in rows.columns
            self.columns = self.columns or self._shared_key(rows.columns, location)
            if lacking := [name for name in self.columns if name not in rows.columns]:
                raise missing_column(lacking[0], batch.rows.columns, settings, str(batch.file))
            rows = rows.filter(pl.col("clicks") > 0) if "clicks" in rows.columns else rows
            rows = rows.filter(pl.col("is_bot").ne_missing(1)) if "is_bot" in rows.columns else rows
            keys.append(match_keys(rows, self.columns))
            times.append(times_of(rows))
        if not sum(map(len, keys)):
            raise InputError(f"{location} has no clicks; export a longer period")
        self.keys, self.times = np.concatenate(keys), np.concatenate(times)

    def attribute(self, keys: Ints, times: Ints, window: timedelta) -> tuple[Ints, dict[str, int]]:
        """The distinct clicked rows among these, and what became of the other clicks."""
        found = attribute(
            keys, times, self.keys, self.times if self.timed else np.full_like(self.times, _ALWAYS)
        )
        rows, matched = found[found != NO_ROW], self.times[found != NO_ROW]
        timed = self.timed & (matched != _ALWAYS) & (times[rows] != _ALWAYS)
        too_early, too_late = outside(np.where(timed, matched - times[rows], 0), window)
        timely = rows[(~too_early & ~too_late).to_numpy()]
        clicked = np.unique(timely)
        return clicked, {
            "repeated": len(timely) - len(clicked),
            "after the attribution window": int(too_late.sum()),
            "without an impression": len(found) - len(rows) + int(too_early.sum()),
        }

    def _shared_key(self, shared: Sequence[str], location: str) -> tuple[str, ...]:
        for choice in _KEY_CHOICES:
            if set(choice) <= set(shared) and (self.timed or "hit_id" in choice):
                return choice
        raise InputError(
            f"The clicks in {location} cannot be matched with impressions. Both tables need hit_id, or else "
            "user_id, ad_id and timestamp. Name them in the config, as columns: {hit_id: THEIRS}"
        )


class Ads:
    """A table with a row for each ad or, with times, for each version of an ad. It is held in memory."""

    def __init__(self, location: str, settings: LogSettings) -> None:
        # Only these are taken, since such a table often has totals of clicks too.
        wanted = ["title", "description", "campaign_id", "advertiser_id", "bid"]
        wanted += [*settings.ad.text, *settings.ad.categorical, *settings.ad.numeric]
        keys, times, parts = [], [], []
        for batch, rows in _read(location, settings, ["ad_id"], _AD_TIMES):
            if "ad_id" not in rows.columns:
                raise missing_column("ad_id", batch.rows.columns, settings, str(batch.file))
            theirs = {name for names in locate(batch.rows, wanted, settings).values() for name in names}
            if not theirs:
                raise missing_column("title", batch.rows.columns, settings, str(batch.file))
            keys.append(match_keys(rows, ["ad_id"]))
            times.append(times_of(rows))
            parts.append(batch.rows.select(column for column in batch.rows if column.name in theirs))
        if not parts:
            raise InputError(f"{location} has no ads")
        self._keys, self._times = np.concatenate(keys), np.concatenate(times)
        self._rows = pl.concat(parts, how="diagonal_relaxed", rechunk=True)
        versions = self._rows.with_columns(_key=self._keys, _time=self._times).unique()
        if clashing := versions.height - versions.n_unique(["_key", "_time"]):
            raise InputError(
                f"{location} has {clashing:,} further rows for an ad_id that differ from its first. Keep one "
                "row an ad, or give each version the time from which it holds, in a column valid_from"
            )

    def extend(self, source: pl.DataFrame, typed: pl.DataFrame) -> tuple[pl.DataFrame, int]:
        """The impressions with their ads as they were then, and how many have none. Their own values win."""
        times = times_of(typed)
        times[times == _ALWAYS] = -_ALWAYS  # without a time, the newest version
        found = attribute(self._keys, self._times, match_keys(typed, ["ad_id"]), times)
        found[self._times[found] > times] = NO_ROW  # text from the future could carry the outcome
        columns = []
        for column in self._rows.select(pl.all().gather(pl.Series(found).replace(NO_ROW, None))):
            own = locate_names(source.columns, [column.name], LogSettings()).get(column.name)
            columns.append(_filled(source[own[0]], column) if own else column)
        return source.with_columns(columns), int((found == NO_ROW).sum())


def times_of(rows: pl.DataFrame) -> Ints:
    """In microseconds. A row without a time is before all others."""
    if "timestamp" not in rows.columns:
        return np.full(rows.height, _ALWAYS)
    return np.array(rows["timestamp"].replace(UNREADABLE_TIME, None).to_physical().fill_null(_ALWAYS))


def _filled(own: pl.Series, other: pl.Series) -> pl.Series:
    return own.fill_null(other) if own.dtype == other.dtype else as_text(own).fill_null(as_text(other))


def _read(
    location: str, settings: LogSettings, wanted: Sequence[str], time_names: Sequence[str]
) -> Iterator[tuple[Batch, pl.DataFrame]]:
    """Batches and their wanted columns and `timestamp`, typed. What cannot be read is an error."""
    layout = dict.fromkeys(["format", "header", "skip_rows"])  # these describe the log's own files
    settings = settings.model_copy(update={"read": settings.read.model_copy(update=layout)})
    for batch in read_files(source_files(location), settings):
        if batch.malformed:
            row, text = batch.malformed[0]
            raise InputError(f"{batch.file}, row {row} does not fit the file's columns: {text!r}")
        if not batch.rows.height:
            continue
        located = locate(batch.rows, [*wanted, "timestamp"], settings)
        if own_time := locate_names(batch.rows.columns, time_names, LogSettings()):
            located["timestamp"] = next(iter(own_time.values()))
        rows = conform(batch.rows, located, settings, str(batch.file))
        if "timestamp" in located and (wrong := rows["timestamp"] == UNREADABLE_TIME).any():
            raise InputError(
                f"{batch.file}, row {batch.numbers.filter(wrong)[0]}, column {located['timestamp'][0]!r} "
                "is not a time; see read.time_format"
            )
        yield batch, rows
