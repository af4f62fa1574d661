"""Source files as batches of rows with their own names and types. Delimited files are all text."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.csv

from clicklift.data.limits import MAX_COLUMNS, MAX_LINE_BYTES
from clicklift.data.names import fold, known_names
from clicklift.data.settings import LogSettings, ReadSettings
from clicklift.data.sources import format_of, hive_values
from clicklift.errors import InputError

BATCH_ROWS = 500_000
_BATCH_BYTES = 128 << 20
_LINES_ABOVE_HEADER = 30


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


def read_batches(file: Path, settings: LogSettings, size: int = BATCH_ROWS) -> Iterator[Batch]:
    """The file's rows, at most `size` at a time, without blank ones and with its Hive columns."""
    if file.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip", ".avro", ".orc"):
        raise InputError(f"{file}: {file.suffix} files are not read; export Parquet, CSV, TSV or JSON Lines")
    kind = "parquet" if format_of(file) == "parquet" else settings.read.format or format_of(file) or "csv"
    reader = {"parquet": _parquet, "jsonl": _json_lines}.get(kind, _delimited)
    with _explained(file, settings.read):
        for batch in reader(file, settings):
            present = set(map(fold, batch.rows.columns))
            rows = batch.rows.with_columns(
                pl.lit(value, pl.String).alias(key)
                for key, value in hive_values(file).items()
                if batch.rows.width and fold(key) not in present
            )
            for start in range(0, max(rows.height, 1), size):
                malformed = () if start else batch.malformed
                yield Batch(file, rows.slice(start, size), batch.numbers.slice(start, size), malformed)


@contextmanager
def _explained(file: Path, read: ReadSettings) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, csv.Error, pa.ArrowException, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0][:200]
        if isinstance(error, UnicodeError) or "invalid UTF8" in cause:
            raise InputError(
                f"{file} is not {read.encoding} text; set read.encoding (such as cp1252, latin-1 or utf-16), "
                "or read.format if it is not text at all"
            ) from error
        if "straddl" in cause:
            raise _long_line(file) from error
        raise InputError(f"{file} cannot be read, and may be cut short or damaged: {cause}") from error


def _long_line(file: Path) -> InputError:
    return InputError(
        f"{file} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MiB; shorten it, "
        "or set read.quotes: false if a quote is never closed"
    )


def _check_names(file: Path, names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS:
        raise InputError(
            f"{file} has {len(names):,} columns, past the limit of {MAX_COLUMNS:,}; export fewer"
        )
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{file} has two columns named {twice[0][:40]!r}; give the names under read.header, "
            "with read.skip_rows: 1 if the file has a header"
        )


def _numbered(first: int, count: int, malformed: Sequence[Malformed] = ()) -> pl.Series:
    numbers = np.arange(first, first + count + len(malformed))
    return pl.Series(numbers[~np.isin(numbers, [line.row for line in malformed])][:count])


def _parquet(file: Path, settings: LogSettings) -> Iterator[Batch]:
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    _check_names(file, scan.collect_schema().names())
    count = scan.select(pl.len()).collect().item()
    size = min(BATCH_ROWS, max(1, count * _BATCH_BYTES // file.stat().st_size))
    for start in range(0, max(count, 1), size):
        rows = scan.slice(start, size).collect()
        yield Batch(file, rows, _numbered(start + 1, rows.height))


def _open_text(file: Path, read: ReadSettings) -> TextIO:
    return io.TextIOWrapper(pa.input_stream(file), "utf-8-sig" if read.encoding == "utf-8" else read.encoding)


def _lines(file: Path, stream: TextIO) -> Iterator[str]:
    while line := stream.readline(MAX_LINE_BYTES):
        if len(line) == MAX_LINE_BYTES:
            raise _long_line(file)
        yield line


def _json_lines(file: Path, settings: LogSettings) -> Iterator[Batch]:
    with _open_text(file, settings.read) as stream:
        first, rest = 1, _lines(file, stream)
        while block := stream.read(MAX_LINE_BYTES):
            lines = [line for line in (block + next(rest, "")).split("\n") if line.strip()]
            if first == 1 and lines and lines[0].lstrip().startswith("["):
                raise InputError(f"{file} is a JSON array; export JSON Lines, with one object on each line")
            malformed: list[Malformed] = []
            try:
                rows = _parse_json(file, lines)
            except pl.exceptions.PolarsError:
                good = [_is_object(line) for line in lines]
                malformed = [Malformed(first + i, line[:200]) for i, line in enumerate(lines) if not good[i]]
                rows = _parse_json(file, [line for i, line in enumerate(lines) if good[i]])
            yield Batch(file, rows, _numbered(first, rows.height, malformed), malformed)
            first += len(lines)


def _parse_json(file: Path, lines: list[str]) -> pl.DataFrame:
    if not lines:
        return pl.DataFrame()
    scan = pl.scan_ndjson("\n".join(lines).encode(), infer_schema_length=None)
    _check_names(file, scan.collect_schema().names())
    return scan.collect()


def _is_object(line: str) -> bool:
    try:  # `int` refuses NaN and Infinity, which are not JSON
        return isinstance(json.loads(line, parse_constant=int), dict)
    except (ValueError, RecursionError):
        return False


class _Header(NamedTuple):
    names: list[str]
    separator: str
    lines: int
    """The lines above the first row."""


def _find_header(file: Path, settings: LogSettings) -> _Header | None:
    """The line and separator that give the most known names; failing any, the first line's widest split."""
    read, known = settings.read, known_names(settings)
    fixed = read.skip_rows is not None or read.header is not None
    headers = []
    with _open_text(file, read) as stream:
        for number, line in enumerate(_lines(file, stream), 1):
            if number <= (read.skip_rows or 0) or not line.strip():
                continue
            for separator in read.separator or ("\t,;|" if format_of(file) == "tsv" else ",;\t|"):
                quoting = csv.QUOTE_MINIMAL if read.quotes else csv.QUOTE_NONE
                names = next(
                    csv.reader([line[: csv.field_size_limit()]], delimiter=separator, quoting=quoting)
                )
                headers.append(_Header(names, separator, number))
            if fixed or number > _LINES_ABOVE_HEADER:
                break
    if not headers:
        return None
    if read.header is not None:
        nearest = min(headers, key=lambda header: abs(len(header.names) - len(read.header or ())))
        return _Header(list(read.header), nearest.separator, read.skip_rows or 0)
    best = max(headers, key=lambda h: (len(known.intersection(map(fold, h.names))), -h.lines, len(h.names)))
    return best._replace(
        names=[name if name.strip() else f"column_{i}" for i, name in enumerate(best.names, 1)]
    )


def _delimited(file: Path, settings: LogSettings) -> Iterator[Batch]:
    header = _find_header(file, settings)
    if header is None:
        return
    _check_names(file, header.names)
    malformed: list[Malformed] = []
    blank: list[Malformed] = []

    def set_aside(line: Any) -> str:
        kept = malformed if line.text.strip(f" \t{header.separator}\x1a") else blank
        kept.append(Malformed(line.number - header.lines, line.text[:200]))
        return "skip"

    first = 1
    for rows in _csv_blocks(file, header, settings.read, set_aside):
        numbers = _numbered(first, rows.height, [*malformed, *blank])
        first = numbers[-1] + 1 if rows.height else first
        batch = Batch(
            file, rows, numbers, [line for line in malformed if line.row < first or not rows.height]
        )
        del malformed[: len(batch.malformed)]
        blank[:] = [line for line in blank if line.row >= first]
        _refuse_swallowed_rows(batch, header)
        filled = rows.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        yield (
            batch
            if filled.all()
            else replace(batch, rows=rows.filter(filled), numbers=numbers.filter(filled))
        )


def _csv_blocks(file: Path, header: _Header, read: ReadSettings, set_aside: Any) -> Iterator[pl.DataFrame]:
    """Arrow's reader streams through any compression and encoding, and reports ragged lines. Ends empty."""
    schema = pa.schema((name, pa.string()) for name in header.names)
    options = pa.csv.ReadOptions(
        use_threads=False,  # with threads, ragged lines have no number
        block_size=MAX_LINE_BYTES,
        skip_rows=header.lines,
        column_names=header.names,
        encoding=read.encoding,
    )
    parsing = pa.csv.ParseOptions(
        delimiter=header.separator,
        quote_char=read.quotes and '"',
        newlines_in_values=read.quotes,
        invalid_row_handler=set_aside,
    )
    typing = pa.csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True)
    try:
        with pa.input_stream(file) as stream:
            for block in pa.csv.open_csv(stream, options, parsing, typing):
                if block.num_rows:
                    yield pl.DataFrame(block)
    except pa.ArrowInvalid as error:
        if "Could not skip" not in str(error) and "Empty CSV" not in str(error):  # a header and no rows
            raise
    yield pl.DataFrame(schema.empty_table())


def _refuse_swallowed_rows(batch: Batch, header: _Header) -> None:
    """A quote that opens a value and is not closed takes the next rows into that value."""
    for column in batch.rows:
        broken = column.str.contains("\n", literal=True)
        if broken.any() and batch.rows.width > 2:
            values = column.filter(broken)
            separators = values.str.count_matches(header.separator, literal=True)
            lines = values.str.count_matches("\n", literal=True)
            # Whole swallowed rows hold exactly one row's separators for each line break.
            if (swallowed := separators == lines * (batch.rows.width - 1)).any() and (
                header.separator == "\t" or batch.rows.width > 6
            ):
                raise InputError(
                    f"{batch.file}, row {batch.numbers.filter(broken).filter(swallowed)[0]}: a quote in "
                    f"{column.name!r} takes in the rows after it; close it, or set read.quotes: false"
                )
