"""One set of columns for files that disagree on theirs."""

from collections.abc import Mapping

import polars as pl

from clicklift.data.values import as_text


def widen(schema: dict[str, pl.DataType], rows: pl.DataFrame) -> None:
    """Makes the schema hold these rows too. Where types differ it takes text, which keeps every digit."""
    for name, dtype in rows.schema.items():
        if schema.get(name, pl.Null) == pl.Null:
            schema[name] = dtype
        elif dtype not in (schema[name], pl.Null):
            schema[name] = pl.String()


def with_schema(rows: pl.DataFrame, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """The rows with exactly the columns of a schema that was widened to hold them."""
    have = rows.schema

    def column(name: str, dtype: pl.DataType) -> pl.Series:
        if have.get(name, pl.Null) == pl.Null:
            return pl.Series(name, dtype=dtype).clear(rows.height)
        return rows[name] if have[name] == dtype else as_text(rows[name])

    return pl.DataFrame([column(name, dtype) for name, dtype in schema.items()])
