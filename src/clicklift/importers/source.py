"""Reads the files of a public data set."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from clicklift.errors import InputError

MADE_UP_START = datetime(2000, 1, 3, tzinfo=UTC)
"""Where the timestamps of a data set without any begin."""
MADE_UP_DURATION = timedelta(weeks=2)


def require(source: Path, name: str) -> Path:
    file = Path(source) / name
    if not file.is_file():
        raise InputError(f"{file} does not exist; name the folder into which the data set was unpacked")
    return file


@contextmanager
def reading(file: Path) -> Iterator[None]:
    """Blames the file for what polars cannot parse in the block."""
    try:
        yield
    except pl.exceptions.PolarsError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{file} is not in the data set's published format: {cause}") from error


def scan_tsv(file: Path, schema: Mapping[str, type[pl.DataType]], skip_rows: int = 0) -> pl.LazyFrame:
    """These files quote nothing: a title may begin with a double quote and never close it."""
    return pl.scan_csv(
        file,
        separator="\t",
        has_header=False,
        skip_rows=skip_rows,
        quote_char=None,
        schema=schema,
        glob=False,
    ).filter(pl.any_horizontal(pl.all().is_not_null()))


def require_filled(rows: pl.DataFrame, file: Path, *columns: str) -> None:
    for column in columns:
        if rows[column].has_nulls():
            raise InputError(f"{file} has a line without its {column}; check that the file is whole")


def made_up_times(shares: pl.Expr) -> pl.Expr:
    """The times at those shares of the made-up period, in whole seconds."""
    return MADE_UP_START + pl.duration(seconds=(shares * MADE_UP_DURATION.total_seconds()).cast(pl.Int64))
