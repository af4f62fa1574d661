"""Batches of rows as ranges of time: as they come where that will do, else through sorted runs on disk.

A range is some rows, and a time in microseconds that no row of a later range is before. Rows with one time
keep their order.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.data.log import microseconds

Range = tuple[pl.DataFrame, int]

_END = np.iinfo(np.int64).max


class NeedsSortingError(Exception):
    """The rows cannot be used as they come."""


def as_they_come(batches: Iterable[pl.DataFrame]) -> Iterator[Range]:
    """Each batch as a range. That holds while a batch reaches back no further than into the one before."""
    held, settled, newest = None, -_END, -_END
    for rows in batches:
        times = microseconds(rows)
        if times.min() < settled:
            raise NeedsSortingError
        if held is not None:
            yield held, min(int(times.min()), newest)
        held, settled, newest = rows, newest, max(newest, int(times.max()))
    if held is not None:
        yield held, _END


def through_disk(
    batches: Iterable[pl.DataFrame], folder: Path, size: int, alike: Callable[[pl.DataFrame], pl.DataFrame]
) -> Iterator[Range]:
    """Ranges of about `size` rows. `alike` gives every batch the same columns, once all have been read."""
    stride = int(np.clip(size // 128, 1, 8192))
    runs = [_Run.write(rows, folder / f"{number}.arrow", stride) for number, rows in enumerate(batches)]
    marks = np.sort(np.concatenate([np.empty(0, np.int64), *(run.marks for run in runs)]))
    for start, end in pairwise([*np.unique(marks[:: size // stride]).tolist(), _END]):
        inside = [run for run in runs if run.marks[0] < end and run.last >= start]
        rows = pl.concat(alike(run.read(start, end)) for run in inside)
        for run in inside:
            if run.last < end:
                run.file.unlink()
        yield rows, end


@dataclass(frozen=True)
class _Run:
    file: Path
    stride: int
    marks: NDArray[np.int64]
    """The time of every stride-th row, which locates a range without reading the run."""
    last: int

    @staticmethod
    def write(rows: pl.DataFrame, file: Path, stride: int) -> "_Run":
        if not rows["timestamp"].is_sorted():
            rows = rows.sort("timestamp", maintain_order=True)
        rows.write_ipc(file, compression="lz4", record_batch_size=8192)
        times = microseconds(rows)
        return _Run(file, stride, times[::stride].copy(), times[-1])

    def read(self, start: int, end: int) -> pl.DataFrame:
        before, after = np.searchsorted(self.marks, [start, end]).tolist()
        before = max(before - 1, 0)
        scan = pl.scan_ipc(self.file, glob=False)
        rows = scan.slice(before * self.stride, (after - before) * self.stride).collect()
        first, last = np.searchsorted(microseconds(rows), [start, end]).tolist()
        return rows[first:last]
