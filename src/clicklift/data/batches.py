"""What the readers of all formats share."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import polars as pl
import pyarrow as pa

from clicklift.data.limits import MAX_COLUMNS, MAX_LINE_BYTES
from clicklift.data.settings import ReadSettings
from clicklift.errors import InputError

BATCH_BYTES = 128 << 20
LAYOUT_KEYS = "see read.separator, read.quotes, read.header and read.skip_rows"


class Malformed(NamedTuple):
    """A line that is not a row of the file's table."""

    row: int
    text: str


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file. `numbers` count its rows from 1, below the header."""

    file: Path
    rows: pl.DataFrame
    numbers: pl.Series
    malformed: Sequence[Malformed] = ()


def numbered(first: int, count: int, skipped: Sequence[Malformed] = ()) -> pl.Series:
    """The numbers of `count` rows from `first` on, passing over those of the skipped lines."""
    numbers = np.arange(first, first + count + len(skipped))
    if skipped:
        numbers = numbers[~np.isin(numbers, [line.row for line in skipped])]
    return pl.Series(numbers[:count])


def check_names(file: Path, names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"{file} has {len(names):,} columns, past the limit of {MAX_COLUMNS:,}; export fewer"
        )
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{file} has two columns named {twice[0][:40]!r}; give the names under read.header, "
            "with read.skip_rows: 1 if the file has a header"
        )


def open_text(file: Path, read: ReadSettings) -> TextIO:
    return io.TextIOWrapper(pa.input_stream(file), "utf-8-sig" if read.encoding == "utf-8" else read.encoding)


def short_lines(file: Path, stream: TextIO) -> Iterator[str]:
    while line := stream.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES:
            raise long_line(file)
        yield line


def long_line(file: Path) -> InputError:
    return InputError(
        f"{file} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MiB; shorten it, "
        "or set read.quotes: false if a quote is never closed"
    )
