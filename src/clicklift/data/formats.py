"""Source files as batches of rows with their own names and types. Delimited files are all text."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa

from clicklift.data.background import ahead
from clicklift.data.batches import (
    BATCH_BYTES,
    Batch,
    Malformed,
    check_names,
    long_line,
    numbered,
    open_text,
    short_lines,
)
from clicklift.data.delimited import read_delimited
from clicklift.data.limits import MAX_LINE_BYTES
from clicklift.data.names import fold
from clicklift.data.settings import LogSettings, ReadSettings
from clicklift.data.sources import format_of, hive_values
from clicklift.errors import InputError

BATCH_ROWS = 500_000


def read_files(files: Sequence[Path], settings: LogSettings, size: int = BATCH_ROWS) -> Iterator[Batch]:
    """The batches of one file after another, each read while the one before is used."""
    return ahead(batch for file in files for batch in read_batches(file, settings, size))


def read_batches(file: Path, settings: LogSettings, size: int) -> Iterator[Batch]:
    """The file's rows, at most `size` at a time, without blank ones and with its Hive columns."""
    if file.suffix.lower() in (".xlsx", ".xls", ".ods", ".zip", ".avro", ".orc"):
        raise InputError(f"{file}: {file.suffix} files are not read; export Parquet, CSV, TSV or JSON Lines")
    kind = "parquet" if format_of(file) == "parquet" else settings.read.format or format_of(file) or "csv"
    reader = {"parquet": _parquet, "jsonl": _json_lines}.get(kind, read_delimited)
    with _explained(file, settings.read):
        for batch in reader(file, settings, size):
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
        # A ragged line is a parse error only where it could not be decoded for `read_delimited`.
        if isinstance(error, UnicodeError) or "invalid UTF8" in cause or "CSV parse error" in cause:
            raise InputError(
                f"{file} is not {read.encoding} text; set read.encoding (such as cp1252, latin-1 or utf-16), "
                "or read.format if it is not text at all"
            ) from error
        if "straddl" in cause:
            raise long_line(file) from error
        raise InputError(f"{file} cannot be read, and may be cut short or damaged: {cause}") from error


def _parquet(file: Path, settings: LogSettings, size: int) -> Iterator[Batch]:
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    check_names(file, scan.collect_schema().names())
    count = scan.select(pl.len()).collect().item()
    size = min(size, max(1, count * BATCH_BYTES // file.stat().st_size))
    for start in range(0, max(count, 1), size):
        rows = scan.slice(start, size).collect()
        yield Batch(file, rows, numbered(start + 1, rows.height))


def _json_lines(file: Path, settings: LogSettings, size: int) -> Iterator[Batch]:
    with open_text(file, settings.read) as stream:
        first, rest = 1, short_lines(file, stream)
        while block := stream.read(MAX_LINE_BYTES):
            lines = [line for line in (block + next(rest, "")).split("\n") if line.strip()]
            if first == 1 and lines and lines[0].lstrip().startswith("["):
                raise InputError(f"{file} is a JSON array; export JSON Lines, with one object on each line")
            malformed: list[Malformed] = []
            try:
                rows = _parse_json(file, lines)
            except pl.exceptions.PolarsError:
                strict = list(map(_strict_object, lines))
                malformed = [
                    Malformed(first + i, line[:200]) for i, line in enumerate(lines) if not strict[i]
                ]
                rows = _parse_json(file, list(filter(None, strict)))
            yield Batch(file, rows, numbered(first, rows.height, malformed), malformed)
            first += len(lines)


def _parse_json(file: Path, lines: list[str]) -> pl.DataFrame:
    if not lines:
        return pl.DataFrame()
    text = "\n".join(lines).encode()
    schema = pl.scan_ndjson(text, infer_schema_length=None).collect_schema()
    check_names(file, schema.names())
    return pl.read_ndjson(text, schema=schema)


def _strict_object(line: str) -> str | None:
    """The line if it is one object, with null for the NaN and text for the Infinity that Python writes."""
    try:
        parsed = json.loads(line, parse_constant=lambda word: None if word == "NaN" else word)
        return json.dumps(parsed) if isinstance(parsed, dict) else None
    except (ValueError, RecursionError):
        return None
