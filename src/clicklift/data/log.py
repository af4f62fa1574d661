"""A validated log: time-ordered Parquet partitions of whole hits, and windows of time on it.

Every partition has `timestamp` (Datetime in microseconds, UTC, one value in a hit), `hit_id` (String),
`clicks` and `impressions` (Int64), `ROW`, `HIT`, `WEIGHT` and the log's fields. It has `predicted_ctr`
and `bid` (Float64) where the source does.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from clicklift.data.background import behind
from clicklift.data.fields import HIT, MANIFEST, WEIGHT, Fields
from clicklift.data.parquet import ParquetFile
from clicklift.storage import parse_stored


class Partition(BaseModel):
    file: str
    first: datetime
    last: datetime


class _Manifest(BaseModel):
    format: Literal[1] = 1
    fields: Fields
    partitions: list[Partition]


class Totals(NamedTuple):
    rows: int
    hits: int
    clicked_rows: int
    clicks: int
    weight: float


@dataclass(frozen=True)
class Log:
    """The rows with `start <= timestamp < end`. Nothing is held in memory."""

    folder: Path
    fields: Fields
    files: tuple[Partition, ...]
    start: datetime | None = None
    end: datetime | None = None

    @classmethod
    def open(cls, folder: Path) -> Self:
        manifest = parse_stored(_Manifest, (folder / MANIFEST).read_bytes(), str(folder / MANIFEST))
        return cls(folder, manifest.fields, tuple(manifest.partitions))

    @classmethod
    def write(
        cls, folder: Path, fields: Fields, frames: Iterable[pl.DataFrame], size: int | None = None
    ) -> Self:
        """Stores frames of whole hits that come in time order.

        A partition ends with the hit that holds its `size`-th row. Without a size, each frame is one.
        """
        folder.mkdir(parents=True, exist_ok=True)
        files: list[Partition] = []
        writers: list[ParquetFile] = []

        def write(piece: tuple[int, pl.DataFrame]) -> None:
            number, rows = piece
            times = rows["timestamp"]
            if number == len(files):
                if writers:
                    writers.pop().close()
                files.append(Partition(file=f"part-{number:05d}.parquet", first=times[0], last=times[0]))
                writers.append(ParquetFile(folder / files[-1].file, rows.schema))
            writers[0].append(rows)
            files[-1].last = times[-1]

        try:
            behind(write, _pieces(frames, size) if size else enumerate(filter(len, frames)))
        finally:
            if writers:
                writers.pop().close()
        (folder / MANIFEST).write_text(_Manifest(fields=fields, partitions=files).model_dump_json(indent=2))
        return cls(folder, fields, tuple(files))

    def window(self, start: datetime | None = None, end: datetime | None = None) -> Self:
        """The part of this window from `start` up to `end`."""
        return replace(
            self,
            start=max(filter(None, (start, self.start)), default=None),
            end=min(filter(None, (end, self.end)), default=None),
        )

    def scans(self) -> Iterator[pl.LazyFrame]:
        """A lazy frame for each partition that reaches into the window, oldest first."""
        for partition in self.files:
            if (self.start and partition.last < self.start) or (self.end and partition.first >= self.end):
                continue
            rows = pl.scan_parquet(self.folder / partition.file, glob=False)
            if self.start and partition.first < self.start:
                rows = rows.filter(pl.col("timestamp") >= self.start)
            if self.end and partition.last >= self.end:
                rows = rows.filter(pl.col("timestamp") < self.end)
            yield rows

    def partitions(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """The window's rows, a partition at a time, oldest first. None is empty."""
        for scan in self.scans():
            rows = (scan if columns is None else scan.select(columns)).collect()
            if rows.height:
                yield rows

    def first_time(self) -> datetime:
        """The time of the oldest row, of which there has to be one."""
        return next(self.partitions(["timestamp"]))["timestamp"][0]

    def last_time(self) -> datetime:
        """The time of the newest row."""
        times = (scan.select(pl.col("timestamp").max()).collect().item() for scan in [*self.scans()][::-1])
        return next(filter(None, times))

    @cached_property
    def totals(self) -> Totals:
        parts = [
            rows.select(
                rows=pl.len(),
                hits=pl.col(HIT).last() - pl.col(HIT).first() + 1,
                clicked_rows=(pl.col("clicks") > 0).sum(),
                clicks=pl.col("clicks").sum(),
                weight=pl.col(WEIGHT).sum(),
            ).row(0)
            for rows in self.partitions([HIT, "clicks", WEIGHT])
        ]
        return Totals(*map(sum, zip((0, 0, 0, 0, 0.0), *parts, strict=True)))


def microseconds(rows: pl.DataFrame) -> NDArray[np.int64]:
    # `dt.epoch` and `to_physical` plan a query, which a request cannot spare.
    return rows["timestamp"].to_numpy().view(np.int64)


def compact(rows: pl.DataFrame) -> pl.DataFrame:
    """A copy of filtered rows, which would otherwise keep the strings of their whole partition alive."""
    return pl.DataFrame(rows.to_arrow(compat_level=pl.CompatLevel.oldest()))


def _pieces(frames: Iterable[pl.DataFrame], size: int) -> Iterator[tuple[int, pl.DataFrame]]:
    """The frames, cut where a partition ends, each with the number of its partition."""
    number, room = 0, size
    for rows in frames:
        while rows.height >= room:
            cut = rows[HIT].search_sorted(rows[HIT][room - 1], side="right")
            yield number, rows[:cut]
            number, room, rows = number + 1, size, rows[cut:]
        if rows.height:
            yield number, rows
            room -= rows.height
