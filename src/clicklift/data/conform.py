"""Source columns as our columns: one typing for validation, `predict`, catalogues and older champions."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from clicklift.data.batches import LAYOUT_KEYS, Batch, numbered
from clicklift.data.fields import SOURCE, Fields
from clicklift.data.formats import read_files
from clicklift.data.limits import MAX_ID_BYTES, MAX_NUMBER, MAX_TEXT_BYTES
from clicklift.data.names import fold, is_own, locate, locate_names, missing_column
from clicklift.data.settings import ID_COLUMNS, STANDARD_COLUMNS, LogSettings, ReadSettings
from clicklift.data.sources import source_files
from clicklift.data.times import TIME, UNREADABLE_TIME, as_time
from clicklift.data.values import as_id, as_number, as_text
from clicklift.errors import InputError

Kind = Literal["time", "text", "id", "count", "number"]

MAX_BYTES = {"text": MAX_TEXT_BYTES, "id": MAX_ID_BYTES}
_TYPES: dict[Kind, pl.DataType] = {"time": TIME, "text": pl.String(), "id": pl.String()}


def kind_of(ours: str, settings: LogSettings) -> Kind:
    if ours == "timestamp":
        return "time"
    if ours in ("query", "title", "description", *settings.declared_text):
        return "text"
    if ours in (*ID_COLUMNS, "site", *settings.declared_categorical):
        return "id"
    return "count" if ours in ("clicks", "impressions") else "number"


def no_values(ours: str, settings: LogSettings) -> pl.Expr:
    """A column of nulls of the right type."""
    return pl.lit(None, _TYPES.get(kind_of(ours, settings), pl.Float64)).alias(ours)


def fields_of(present: Collection[str], settings: LogSettings) -> Fields:
    """The features among the columns of ours that hold a value."""

    def listed(*names: str) -> tuple[str, ...]:
        return tuple(name for name in names if name in present)

    return Fields(
        context_text=listed("query", *settings.context.text),
        context_ids=listed("user_id"),
        context_categorical=listed("site", *settings.context.categorical),
        context_numeric=listed("depth", *settings.context.numeric),
        ad_text=listed("title", "description", *settings.ad.text),
        ad_ids=listed("ad_id", "campaign_id", "advertiser_id"),
        ad_categorical=listed(*settings.ad.categorical),
        ad_numeric=listed(*settings.ad.numeric),
        pair_numeric=listed("position", *settings.pair.numeric),
    )


def conform(
    rows: pl.DataFrame, located: Mapping[str, Sequence[str]], settings: LogSettings, where: str
) -> pl.DataFrame:
    """The located columns under our names and types, with stand-ins for the values that cannot be read."""
    read = settings.read.model_copy(update={"time_zone": "UTC"}) if is_own(rows) else settings.read
    columns = []
    for ours, theirs in located.items():
        try:
            columns.append(_typed([rows[name] for name in theirs], kind_of(ours, settings), read).alias(ours))
        except InputError as error:
            raise InputError(f"{where}, column {theirs[0]!r}: {error}") from error
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=rows.height)


def _typed(parts: list[pl.Series], kind: Kind, read: ReadSettings) -> pl.Series:
    if kind == "time":
        return as_time(parts[0], read)
    if kind in ("count", "number"):
        return as_number(parts[0], read.decimal, whole=kind == "count")
    texts = [as_id(part) if kind == "id" else as_text(part) for part in parts]
    if len(texts) == 1:
        return texts[0]
    if kind == "text":
        return as_text(pl.select(pl.concat_str(texts, separator=" ", ignore_nulls=True)).to_series())
    # Escaped, so that ("a|b", "c") and ("a", "b|c") stay two ids.
    escaped = [text.fill_null("").str.replace_many(["\\", "|"], ["\\\\", "\\|"]) for text in texts]
    present = pl.any_horizontal(text.is_not_null() for text in texts)
    return pl.select(pl.when(present).then(pl.concat_str(escaped, separator="|"))).to_series()


def _wanted(fields: Fields) -> list[str]:
    return list(dict.fromkeys(["timestamp", "bid", *fields.all]))


def absent_columns(source: pl.DataFrame, settings: LogSettings, fields: Fields) -> list[str]:
    """The columns that `read_rows` filled with nulls, since its source rows do not have them."""
    located = locate(source, _wanted(fields), settings)
    return [ours for ours in _wanted(fields) if ours not in located]


def read_rows(
    location: str, settings: LogSettings, fields: Fields
) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Batches in file order of the source rows, and of their `timestamp`, `bid` and `fields.all`.

    No label is needed and no row is dropped or moved: one that cannot be read is an error. No batch is empty.
    """
    for batch in read_files(source_files(location), settings):
        if batch.rows.width and "ad_id" in fields.all and not locate(batch.rows, ["ad_id"], settings):
            raise missing_column("ad_id", batch.rows.columns, settings, str(batch.file))
        if batch.malformed:
            row, text = batch.malformed[0]
            raise InputError(
                f"{batch.file}, row {row} does not fit the file's columns: {text!r}; {LAYOUT_KEYS}"
            )
        if batch.rows.height:
            yield batch.rows, _type_batch(batch, settings, fields)


def type_rows(source: pl.DataFrame, settings: LogSettings, fields: Fields) -> pl.DataFrame:
    """What `read_rows` gives for source rows that are in memory."""
    return _type_batch(Batch(Path("the rows"), source, numbered(1, source.height)), settings, fields)


def _type_batch(batch: Batch, settings: LogSettings, fields: Fields) -> pl.DataFrame:
    wanted = _wanted(fields)
    located = locate(batch.rows, wanted, settings)
    typed = conform(batch.rows, located, settings, str(batch.file))
    for column in typed:
        _refuse_unreadable(column, batch, located[column.name][0], settings)
    return typed.with_columns(no_values(ours, settings) for ours in wanted if ours not in located).select(
        wanted
    )


def _refuse_unreadable(column: pl.Series, batch: Batch, theirs: str, settings: LogSettings) -> None:
    kind = kind_of(column.name, settings)
    if kind == "time":
        wrong, problem = column == UNREADABLE_TIME, "is not a time; see read.time_format"
    elif kind in MAX_BYTES:
        wrong, problem = column.str.len_bytes() > MAX_BYTES[kind], f"is longer than {MAX_BYTES[kind]:,} bytes"
    else:
        wrong, problem = column.abs() > MAX_NUMBER, "is not a number"
    if wrong.any():
        at = wrong.arg_true()[0]
        value = str(batch.rows[theirs][at])[:80]
        raise InputError(f"{batch.file}, row {batch.numbers[at]}, column {theirs!r}: {value!r} {problem}")


def reconform(
    rows: pl.DataFrame, validated_with: LogSettings, wanted: LogSettings, fields: Fields
) -> pl.DataFrame:
    """Validated rows with `fields` as the config `wanted` reads them. Other columns stay as they are.

    A kept value that is no number becomes null: the row was judged by the config it was validated with.
    """
    source = {name.removeprefix(SOURCE): rows[name] for name in rows.columns if name.startswith(SOURCE)}
    validated = [ours for ours in (*STANDARD_COLUMNS, *validated_with.declared) if ours in rows.columns]
    aliases = [(theirs[0], ours) for ours in validated if len(theirs := validated_with.theirs(ours)) == 1]
    for name, ours in [*aliases, *zip(validated, validated, strict=True)]:
        if fold(name) not in map(fold, source):
            source[name] = rows[ours]

    def is_unchanged(ours: str) -> bool:
        same = [(config.theirs(ours), kind_of(ours, config)) for config in (validated_with, wanted)]
        return ours in validated and same[0] == same[1]

    changed = [ours for ours in fields.all if not is_unchanged(ours)]
    located = locate_names(source, changed, wanted)
    if "depth" in changed and "depth" in validated and not wanted.theirs("depth"):
        located["depth"] = ["depth"]
    if lacking := [ours for ours in changed if ours not in located]:
        named = " and ".join(map(repr, wanted.theirs(lacking[0]) or lacking[:1]))
        raise InputError(f"the log has no values in {named}, which the model reads as {lacking[0]!r}")
    # The files were read by this log's rules, so its decimal mark holds.
    typed = conform(
        pl.DataFrame(source), located, wanted.model_copy(update={"read": validated_with.read}), "the log"
    )
    return rows.with_columns(
        column.set(column.abs() > MAX_NUMBER, None) if column.dtype.is_float() else column for column in typed
    )
