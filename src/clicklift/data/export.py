"""Writing rows for people and their tools."""

import re
import tempfile
from collections.abc import Iterable
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from clicklift.data.background import behind
from clicklift.data.parquet import ParquetFile
from clicklift.data.settings import Format
from clicklift.data.sources import format_of
from clicklift.data.values import as_text
from clicklift.errors import InputError

_FORMULA = r"^(?:\s*[=+\-@]|[\t\r])"
_NUMBER = r"^[-+]?[0-9.,]+([eE][-+]?[0-9]+)?$"
_SEPARATORS = {"csv": ",", "tsv": "\t"}


def write_rows(batches: Iterable[pl.DataFrame], out: Path) -> int:
    """Writes the format that the extension names, and returns the number of rows.

    The file appears whole or not at all. Batches may differ in columns and types, as a log's files do.
    In CSV and TSV, text that a spreadsheet would run as a formula gets a leading apostrophe.
    """
    kind = format_of(Path(f"rows{out.suffix}"))
    if kind is None or out.is_dir():
        raise InputError(f"cannot write {out}; name a file that ends in .parquet, .csv, .tsv or .jsonl")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=out.parent, prefix=".")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from error
    with scratch as folder:
        parts: list[Path] = []
        count = 0
        for schema, alike in groupby(batches, lambda rows: pl.Schema() if kind == "jsonl" else rows.schema):
            parts.append(Path(folder, str(len(parts))))
            count += _write(alike, schema, parts[-1], kind)
        if not parts:
            raise InputError(f"there are no rows to write to {out}")
        (parts[0] if len(parts) == 1 else _joined(parts, Path(folder, "joined"), kind)).replace(out)
    return count


def _write(batches: Iterable[pl.DataFrame], schema: pl.Schema, file: Path, kind: Format) -> int:
    heights: list[int] = []
    sink: Any
    with closing(ParquetFile(file, schema)) if kind == "parquet" else file.open("wb") as sink:

        def write(rows: pl.DataFrame) -> None:
            if kind == "parquet":
                sink.append(rows)
            elif kind == "jsonl":
                rows.write_ndjson(sink)
            else:
                _for_spreadsheets(rows).write_csv(
                    sink, include_header=not heights, separator=_SEPARATORS[kind]
                )
            heights.append(rows.height)

        behind(write, batches)
    return sum(heights)


def _joined(parts: list[Path], file: Path, kind: Format) -> Path:
    if kind == "parquet":
        scans = [pl.scan_parquet(part, glob=False) for part in parts]
        pl.concat(scans, how="diagonal_relaxed").sink_parquet(file)
    else:
        separator = _SEPARATORS[kind]
        scans = [pl.scan_csv(part, separator=separator, infer_schema=False, glob=False) for part in parts]
        pl.concat(scans, how="diagonal").sink_csv(file, separator=separator)
    return file


def _for_spreadsheets(rows: pl.DataFrame) -> pl.DataFrame:
    columns = []
    for column in rows:
        if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Date, pl.Datetime)):
            column = as_text(column)
            if (runs := column.str.contains(_FORMULA)).any():
                column = (
                    ("'" + column).zip_with(runs & ~column.str.contains(_NUMBER), column).alias(column.name)
                )
        columns.append(column.alias(f"'{column.name}") if re.match(_FORMULA, column.name) else column)
    return pl.DataFrame(columns)
