"""CSV and its kin. Arrow's reader streams through any compression and encoding, and reports ragged lines."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.csv

from clicklift.data.batches import (
    BATCH_BYTES,
    LAYOUT_KEYS,
    Batch,
    Malformed,
    check_names,
    numbered,
    open_text,
    short_lines,
)
from clicklift.data.limits import MAX_LINE_BYTES
from clicklift.data.names import fold, known_names
from clicklift.data.settings import LogSettings, ReadSettings
from clicklift.data.sources import format_of
from clicklift.errors import InputError

_LINES_ABOVE_HEADER = 30
_MOST_RAGGED_LINES = 400_000
"""With so many in one batch the layout is wrong, and reading on would only fill memory."""


class _Header(NamedTuple):
    names: list[str]
    separator: str
    lines: int
    """The lines above the first row."""


def read_delimited(file: Path, settings: LogSettings, size: int) -> Iterator[Batch]:
    header = _find_header(file, settings)
    if header is None:
        return
    check_names(file, header.names)
    ragged: list[Malformed] = []
    first = 1
    for rows, is_last in _frames(file, header, settings.read, size, ragged):
        numbers = numbered(first, rows.height, ragged)
        first = numbers[-1] + 1 if rows.height else first
        passed = [line for line in ragged if line.row < first or is_last]
        del ragged[: len(passed)]
        if settings.read.quotes:
            _refuse_swallowed_rows(Batch(file, rows, numbers), header)
        if not (filled := rows.select(pl.any_horizontal(pl.all().is_not_null())).to_series()).all():
            rows, numbers = rows.filter(filled), numbers.filter(filled)
        blank = f" \t{header.separator}\x1a"
        yield Batch(file, rows, numbers, [line for line in passed if line.text.strip(blank)])


def _find_header(file: Path, settings: LogSettings) -> _Header | None:
    """The line and separator that give the most known names; failing any, the first line's widest split."""
    read, known = settings.read, known_names(settings)
    fixed = read.skip_rows is not None or read.header is not None
    headers = []
    with open_text(file, read) as stream:
        for number, line in enumerate(short_lines(file, stream), 1):
            if number <= (read.skip_rows or 0) or not line.strip():
                continue
            for separator in read.separator or ("\t,;|" if format_of(file) == "tsv" else ",;\t|"):
                names = next(
                    csv.reader(
                        [line[: csv.field_size_limit()]],
                        delimiter=separator,
                        quotechar='"' if read.quotes else None,
                    )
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


def _frames(
    file: Path, header: _Header, read: ReadSettings, size: int, ragged: list[Malformed]
) -> Iterator[tuple[pl.DataFrame, bool]]:
    """Frames of about `size` rows, each with whether it is the last, which may be empty.

    Lines with too few or too many values are added to `ragged`, which the caller empties as it goes.
    """

    def set_aside(line: Any) -> str:
        ragged.append(Malformed(line.number - header.lines, line.text[:200]))
        return "skip" if len(ragged) < _MOST_RAGGED_LINES else "error"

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
    rows = empty = pl.DataFrame(schema.empty_table())
    taken = 0
    try:
        with pa.input_stream(file) as stream:
            for block in pa.csv.open_csv(stream, options, parsing, typing):
                if rows.height and (rows.height + block.num_rows > size or taken > BATCH_BYTES):
                    yield rows, False
                    rows, taken = empty, 0
                rows, taken = rows.vstack(pl.DataFrame(block)), taken + block.nbytes
    except pa.ArrowInvalid as error:
        if len(ragged) >= _MOST_RAGGED_LINES:
            row, text = ragged[-1]
            raise InputError(
                f"most lines of {file} do not fit its columns, such as row {row}: {text!r}; {LAYOUT_KEYS}"
            ) from error
        if "Could not skip" not in str(error) and "Empty CSV" not in str(error):  # a header and no rows
            raise
    yield rows, True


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
