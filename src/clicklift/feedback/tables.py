"""Impressions, clicks and ads that were exported apart, validated as one log."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.arrays import Ints
from clicklift.counters.definition import EPOCH, MICROSECOND
from clicklift.data.batches import Batch
from clicklift.data.conform import conform
from clicklift.data.formats import read_files
from clicklift.data.ledger import SET_ASIDE
from clicklift.data.names import is_own, locate, missing_column
from clicklift.data.report import render_report
from clicklift.data.settings import LogSettings, Period
from clicklift.data.sources import source_files
from clicklift.data.summary import SUMMARY, ValidationSummary
from clicklift.data.validation import validate_log
from clicklift.errors import InputError
from clicklift.feedback.attribution import match_keys
from clicklift.feedback.side_tables import Ads, Clicks, times_of

_MATCHED = ("timestamp", "hit_id", "ad_id", "user_id", "position")


def validate_tables(
    log: str, clicks: str, ads: str, settings: LogSettings, window: timedelta, out: Path, scratch: Path
) -> ValidationSummary:
    """`validate_log` of the impressions with their clicks and ads, either of which may be "".

    The impressions stream twice. The summary's warnings give an account of the join.
    """
    notes: list[str] = []
    catalogue, clicked = Ads(ads, settings) if ads else None, None
    if clicks:
        clicked, complete_until = _clicked_rows(log, clicks, settings, window, notes)
        if window and not settings.read.row_order_is_time:
            newest = Period.model_validate({"from": complete_until - window + MICROSECOND})
            settings = settings.model_copy(update={"exclude": (*settings.exclude, newest)})
            notes.append(
                f"Rows after {newest.start:%Y-%m-%d %H:%M} UTC are excluded: their clicks may be yet to come."
            )
    joined, first, without_ad = _Joined(scratch / "joined"), 0, 0
    for batch, typed in _impressions(log, settings):
        rows = batch.rows
        if clicked is not None:
            labels = np.zeros(rows.height, np.int8)
            labels[clicked[slice(*np.searchsorted(clicked, [first, first + rows.height]))] - first] = 1
            name = locate(rows, ["clicks"], settings).get("clicks") or settings.theirs("clicks")
            rows, first = rows.with_columns(pl.Series(name[0], labels)), first + rows.height
        if catalogue and rows.height:
            rows, missed = catalogue.extend(rows, typed)
            without_ad += missed
        joined.add(batch, rows)
    if catalogue and without_ad == joined.rows:
        raise InputError(f"No row of {log} has an ad in {ads} that is valid at its time; check ad_id in both")
    if without_ad:
        notes.append(f"{without_ad:,} rows have no ad in {ads} as of their time, and so no text from it.")
    try:
        summary = validate_log(str(joined.folder), settings, out, scratch)
    except InputError as error:
        raise InputError(" ".join([joined.in_source_terms(str(error), log), *notes])) from error
    summary.warnings += notes
    joined.restore_sources(summary, log, out)
    return summary


def _impressions(log: str, settings: LogSettings) -> Iterator[tuple[Batch, pl.DataFrame]]:
    for batch in read_files(source_files(log), settings):
        located = locate(batch.rows, [*_MATCHED, "impressions"], settings)
        if is_own(batch.rows):
            raise InputError(f"{batch.file} was joined by clicklift already; leave out --clicks and --ads")
        if batch.rows.height and "ad_id" not in located:
            raise missing_column("ad_id", batch.rows.columns, settings, str(batch.file))
        if batch.rows.height or batch.malformed:
            yield batch, conform(batch.rows, located, settings, str(batch.file))


def _clicked_rows(
    log: str, location: str, settings: LogSettings, window: timedelta, notes: list[str]
) -> tuple[Ints, datetime]:
    """The numbers of the log's clicked rows, and the time up to which the clicks were exported."""
    clicks, parts, first = None, [], 0
    for batch, typed in _impressions(log, settings):
        if not typed.height:
            continue
        if clicks is None:
            clicks = Clicks(location, settings, [name for name in _MATCHED if name in typed.columns])
            wanted = np.sort(clicks.keys)
            if locate(batch.rows, ["clicks"], settings):
                notes.append(f"The log's own labels were replaced by the clicks in {location}.")
        if "impressions" in typed.columns and (typed["impressions"] > 1).any():
            raise InputError(f"{batch.file} has aggregated rows, which single clicks cannot be matched with")
        if lacking := [name for name in clicks.columns if name not in typed.columns]:
            raise missing_column(lacking[0], batch.rows.columns, settings, str(batch.file))
        keys, times = match_keys(typed, clicks.columns), times_of(typed)
        at = np.flatnonzero(wanted[np.searchsorted(wanted, keys).clip(max=len(wanted) - 1)] == keys)
        parts.append(
            pl.DataFrame({"key": keys[at], "time": times[at], "row": at + first, "ad": typed["ad_id"][at]})
        )
        first += typed.height
    if clicks is None:
        raise InputError(f"{log} has no rows; export a period with traffic")
    near = pl.concat(parts)
    if near.n_unique(["key", "ad"]) > near["key"].n_unique():
        raise InputError(f"{location} needs ad_id, since a hit in {log} shows several ads")
    rows, lost = clicks.attribute(near["key"].to_numpy(), near["time"].to_numpy(), window)
    fates = "".join(f"; {count:,} {fate}" for fate, count in lost.items() if count)
    account = (
        f"{len(rows):,} of {len(clicks.keys):,} clicks were joined by {' and '.join(clicks.columns)}{fates}."
    )
    if not len(rows):
        raise InputError(f"{account} Check those columns, the time zones and feedback.attribution_window.")
    notes.append(account + ("" if clicks.timed else " They have no times, so none counts as late."))
    times = clicks.times if clicks.timed else near["time"].to_numpy()[rows]
    newest = times.max(where=times <= (datetime.now(UTC) - EPOCH) // MICROSECOND, initial=0) or times.max(
        initial=0
    )
    return near["row"].to_numpy()[rows], EPOCH + int(newest) * MICROSECOND


class _Joined:
    """The joined rows in Parquet files, and where each row came from, since messages must name that."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.rows = folder, 0
        self._sources: dict[str, Path] = {}
        folder.mkdir(parents=True)

    def add(self, batch: Batch, rows: pl.DataFrame) -> None:
        """A malformed line becomes a row of nulls, which validation counts as bad."""
        file = self.folder / f"{len(self._sources):06d}.parquet"
        pl.concat([rows, rows.clear(len(batch.malformed))]).write_parquet(
            file, compression="lz4", statistics=False
        )
        np.save(
            self._numbers(str(file)),
            np.append(batch.numbers, [line.row for line in batch.malformed]).astype(np.int64),
        )
        self._sources[str(file)], self.rows = batch.file, self.rows + rows.height

    def in_source_terms(self, message: str, log: str) -> str:
        def place(match: re.Match[str]) -> str:
            row = match[2] and f", row {np.load(self._numbers(match[1]))[int(match[2]) - 1]}"
            return f"{self._sources[match[1]]}{row or ''}"

        files = rf"({re.escape(str(self.folder))}/\d+\.parquet)(?:, row (\d+))?"
        return re.sub(files, place, message).replace(str(self.folder), log)

    def restore_sources(self, summary: ValidationSummary, log: str, out: Path) -> None:
        """Rewrites what validation stored."""
        summary.files = len(set(self._sources.values()))
        for example in (example for check in summary.checks for example in check.examples):
            example.row = int(np.load(self._numbers(example.file))[example.row - 1])
            example.file = str(self._sources[example.file])
        (out / "validation.html").write_text(render_report(summary, log), encoding="utf-8")
        (out / SUMMARY).write_text(summary.model_dump_json(indent=2), encoding="utf-8")
        aside = pl.read_parquet(out / SET_ASIDE, glob=False, memory_map=False)
        parts = (
            rows.with_columns(
                file=pl.lit(str(self._sources[file])),
                row=np.load(self._numbers(file))[rows["row"].to_numpy() - 1],
            )
            for (file,), rows in aside.group_by("file", maintain_order=True)
        )
        pl.concat([aside.clear(), *parts]).write_parquet(out / SET_ASIDE)

    def _numbers(self, file: str) -> Path:
        return self.folder / f"_{Path(file).stem}.npy"
