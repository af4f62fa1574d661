"""Finding our columns among a source's columns."""

import re
from collections.abc import Collection, Iterable

import polars as pl

from clicklift.data.fields import SOURCE, WEIGHT
from clicklift.data.settings import STANDARD_COLUMNS, LogSettings
from clicklift.errors import InputError
from clicklift.settings import suggest


def fold(name: str) -> str:
    """What spellings of one column name share.

    >>> fold(" Ad ID "), fold("adId")
    ('adid', 'adid')
    """
    return re.sub(r"[\s_-]+", "", name).casefold()


def known_names(settings: LogSettings) -> set[str]:
    """The folded names that a header could have for a column of ours."""
    ours = (*STANDARD_COLUMNS, *settings.declared)
    return {fold(name) for column in ours for name in (column, *settings.theirs(column))}


def is_own(rows: pl.DataFrame) -> bool:
    """Whether clicklift wrote these rows, so that they have our names and types and their own weights."""
    return WEIGHT in rows.columns and rows[WEIGHT].dtype.is_numeric()


def locate(rows: pl.DataFrame, wanted: Collection[str], settings: LogSettings) -> dict[str, list[str]]:
    """The source columns of each wanted column that is present: under their names, else under ours.

    Own rows have ours, and may have kept a source column that this config is the first to use.
    """
    if not is_own(rows):
        return locate_names(rows.columns, wanted, settings)
    kept = [name.removeprefix(SOURCE) for name in rows.columns if name.startswith(SOURCE)]
    found = locate_names(kept, [ours for ours in wanted if ours not in rows.columns], settings)
    return {
        ours: [SOURCE + name for name in found[ours]] if ours in found else [ours]
        for ours in wanted
        if ours in found or ours in rows.columns
    }


def locate_names(
    columns: Collection[str], wanted: Iterable[str], settings: LogSettings
) -> dict[str, list[str]]:
    spellings: dict[str, list[str]] = {}
    for column in columns:
        spellings.setdefault(fold(column), []).append(column)

    def find(name: str) -> list[str]:
        found = [name] if name in columns else spellings.get(fold(name), [])
        if len(found) > 1:
            raise InputError(f"{found[0]!r} and {found[1]!r} could both be {name!r}; name one under columns")
        return found

    taken = {fold(name) for ours in settings.columns for name in settings.theirs(ours)}
    located = {}
    for ours in wanted:
        theirs = settings.theirs(ours)
        if not theirs or (ours == "timestamp" and settings.read.row_order_is_time):
            continue
        found = [column for name in theirs for column in find(name)]
        if len(found) < len(theirs):
            found = [] if fold(ours) in taken else find(ours)
        if found:
            located[ours] = found
    return located


def missing_column(ours: str, columns: Collection[str], settings: LogSettings, where: str) -> InputError:
    """The error for a column that `locate` did not find."""
    if WEIGHT in columns and ours not in columns:
        return InputError(
            f"{where} has no column {ours!r}. A column named {WEIGHT!r} marks a file that clicklift wrote, "
            "which has our names; if this one is yours, rename that column"
        )
    present = {fold(column) for column in columns}
    name = next((name for name in settings.theirs(ours) if fold(name) not in present), ours)
    shown = [column[:40] for column in columns]
    hint = suggest(name, shown)
    if not hint.endswith("?"):
        hint = f"it has: {', '.join(shown[:40])}{', ...' if len(shown) > 40 else ''}."
    message = f"{where} has no column {name!r}; {hint} Name it in the config, as columns: {{{ours}: THEIRS}}"
    if not present & known_names(settings):
        message += (
            ". For a file with no header, set read.header; for another layout, read.separator or read.format"
        )
    if ours == "timestamp":
        message += ". For a log without times, set read.row_order_is_time: true"
    return InputError(message)
