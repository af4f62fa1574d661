"""An external sort by time: sorted runs on disk, read back a range of time at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.data.values import as_text

_END = np.iinfo(np.int64).max
_MICROSECONDS = pl.col("timestamp").to_physical()


@dataclass(frozen=True)
class _Run:
    file: Path
    marks: NDArray[np.int64]
    """The time of every stride-th row, which locates a range without reading the run."""
    last: int


class TimeSorter:
    """Takes batches in any order and gives their rows back in order of `timestamp`; ties keep their order.

    Rows that come in order are not sorted, and each of their runs is read back once.
    """

    def __init__(self, folder: Path, range_rows: int) -> None:
        self._folder, self._range_rows = folder, range_rows
        self._stride = int(np.clip(range_rows // 128, 1, 8192))
        self._runs: list[_Run] = []
        self._schema: dict[str, pl.DataType] = {}

    def add(self, rows: pl.DataFrame) -> None:
        if not rows.height:
            return
        if not rows["timestamp"].is_sorted():
            rows = rows.sort("timestamp", maintain_order=True)
        for name, dtype in rows.schema.items():
            self._schema[name] = common_type(self._schema.get(name, pl.Null()), dtype)
        times = rows["timestamp"].to_physical().to_numpy()
        run = _Run(self._folder / f"{len(self._runs)}.arrow", times[:: self._stride].copy(), times[-1])
        rows.write_ipc(run.file, compression="lz4", record_batch_size=8192)
        self._runs.append(run)

    def ranges(self) -> Iterator[tuple[pl.DataFrame, int]]:
        """About `range_rows` rows at a time, each with a time in microseconds that no later row is before."""
        marks = np.sort(np.concatenate([run.marks for run in self._runs]))
        bounds = np.unique(marks[:: self._range_rows // self._stride]).tolist()
        for start, end in pairwise([*bounds, _END]):
            runs = [run for run in self._runs if run.marks[0] < end and run.last >= start]
            rows = pl.concat(with_schema(self._read(run, start, end), self._schema) for run in runs)
            for run in runs:
                if run.last < end:
                    run.file.unlink()
            yield rows if rows["timestamp"].is_sorted() else rows.sort("timestamp", maintain_order=True), end

    def _read(self, run: _Run, start: int, end: int) -> pl.DataFrame:
        before, after = np.searchsorted(run.marks, [start, end]).tolist()
        before = max(before - 1, 0)
        rows = (
            pl.scan_ipc(run.file, glob=False)
            .slice(before * self._stride, (after - before) * self._stride)
            .collect()
        )
        first, last = np.searchsorted(
            rows.select(_MICROSECONDS).to_series().to_numpy(), [start, end]
        ).tolist()
        return rows[first:last]


def common_type(first: pl.DataType, second: pl.DataType) -> pl.DataType:
    """The type for a column that files disagree on. Text loses no digit of an id."""
    if pl.Null in (first, second):
        return second if first == pl.Null else first
    return first if first == second else pl.String()


def with_schema(rows: pl.DataFrame, schema: dict[str, pl.DataType]) -> pl.DataFrame:
    """The rows with exactly these columns, of types from `common_type`."""
    have = rows.schema

    def column(name: str, dtype: pl.DataType) -> pl.Series:
        if have.get(name, pl.Null) == pl.Null:
            return pl.Series(name, dtype=dtype).clear(rows.height)
        return rows[name] if have[name] == dtype else as_text(rows[name])

    return pl.DataFrame([column(name, dtype) for name, dtype in schema.items()])
