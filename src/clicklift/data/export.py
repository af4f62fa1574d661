"""Writing rows for people and their tools."""

import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from clicklift.data.sources import format_of
from clicklift.data.values import as_text
from clicklift.errors import InputError

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[-+]?[0-9.,]+([eE][-+]?[0-9]+)?$"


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
        parts, count = [], 0
        for number, batch in enumerate(batches):
            part = Path(folder, f"{number}.arrow")
            (_for_spreadsheets(batch) if kind in ("csv", "tsv") else batch).write_ipc(part, compression="lz4")
            parts.append(pl.scan_ipc(part, glob=False))
            count += batch.height
        if not parts:
            raise InputError(f"there are no rows to write to {out}")
        rows, draft = pl.concat(parts, how="diagonal_relaxed"), Path(folder, "draft")
        if kind == "parquet":
            rows.sink_parquet(draft)
        elif kind == "jsonl":
            rows.sink_ndjson(draft)
        else:
            rows.sink_csv(draft, separator="," if kind == "csv" else "\t")
        draft.replace(out)
    return count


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
