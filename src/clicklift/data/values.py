"""Source values as texts, ids, numbers and flags, the same whatever the file format."""

import json
import math
from typing import Literal

import polars as pl

from clicklift.errors import InputError

UNREADABLE = math.inf
"""Stands for a value that is there but is no number, so that it fails every range check. Null is absence."""

ABSENT = ["", "na", "n/a", "#n/a", "nan", "null", "none", "nat", "<na>", "\\n", "-"]
"""What exports write for no number or time. In a text or an id these are values like any other."""

_WORDS = dict.fromkeys(["true", "t", "yes", "y"], 1.0) | dict.fromkeys(["false", "f", "no", "n"], 0.0)
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_WITH_MARK = {
    ".": r"^[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?([eE][-+]?\d+)?$",
    ",": r"^[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?$",
}


def as_text(values: pl.Series) -> pl.Series:
    """Text as it is, whole numbers without a fraction, lists joined by spaces. Empty is null.

    >>> as_text(pl.Series([7.0, 7.5, float("nan")])).to_list()
    ['7', '7.5', None]
    """
    if values.dtype.is_float():
        values = values.fill_nan(None)
        whole = values.cast(pl.Int128, strict=False).cast(pl.String)
        text = whole.zip_with((values == values.floor()) & whole.is_not_null(), values.cast(pl.String))
    elif isinstance(values.dtype, pl.List) and not values.dtype.inner.is_nested():
        text = values.cast(pl.List(pl.String)).list.join(" ")
    elif values.dtype.is_nested() or values.dtype == pl.Duration:
        dumped = [
            v if v is None else json.dumps(v, default=str, ensure_ascii=False) for v in values.to_list()
        ]
        text = pl.Series(values.name, dumped, pl.String)
    elif values.dtype == pl.Binary:
        try:
            text = values.cast(pl.String)
        except pl.exceptions.PolarsError:
            text = values.bin.encode("hex")
    else:
        text = values.cast(pl.String)
    empty = text.str.len_bytes() == 0
    return text.set(empty, None) if empty.any() else text


def as_id(values: pl.Series) -> pl.Series:
    """Text without padding, and without the `.0` that a column of floats gives an integer.

    >>> as_id(pl.Series([" 007", "7.0", "NA", " "])).to_list()
    ['007', '7', 'NA', None]
    """
    if values.dtype.is_integer():
        return values.cast(pl.String)
    text = as_text(as_text(values).str.strip_chars())
    return text.str.replace(r"^(-?[0-9]+)\.0$", "$1") if text.str.ends_with(".0").any() else text


def as_number(values: pl.Series, decimal: Literal[".", ","] | None, whole: bool = False) -> pl.Series:
    """Float64. Takes true/false and yes/no, percentages, currency signs and grouped digits.

    >>> as_number(pl.Series(["1.234,5", "2%", "yes", "NA", "many"]), None).to_list()
    [1234.5, 0.02, 1.0, None, inf]
    """
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        numbers = values.cast(pl.Float64).fill_nan(None)
    else:
        text = as_text(values)
        numbers = text.cast(pl.Float64, strict=False)
        maybe_grouped = whole and (numbers != numbers.floor()).any()
        if text.count() and (decimal == "," or numbers.count() < text.count() or maybe_grouped):
            spellings = text.drop_nulls().unique(maintain_order=True)
            meanings = _spelled_numbers(spellings, decimal, whole)
            numbers = text.replace_strict(spellings, meanings, default=None, return_dtype=pl.Float64)
        numbers = numbers.fill_nan(None)
    if whole and (fractional := numbers != numbers.floor()).any():
        return numbers.set(fractional, UNREADABLE)
    return numbers


def _spelled_numbers(text: pl.Series, decimal: Literal[".", ","] | None, whole: bool) -> pl.Series:
    words = text.str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    digits = words.str.replace_all(r"^\p{Sc}\s*|\s*[\p{Sc}%]$", "").str.replace("−", "-", literal=True)
    digits = digits.str.replace_all(r"[\s'’](\d{3})\b", "$1")
    mark = decimal or _decimal_mark(digits, whole)
    plain = digits.str.replace_all("," if mark == "." else ".", "", literal=True).str.replace(",", ".")
    number = pl.when(digits.str.contains(_WITH_MARK[mark])).then(plain.cast(pl.Float64, strict=False))
    return pl.select(
        pl.when(~words.is_in(ABSENT))
        .then(
            pl.coalesce(
                pl.when(words.str.ends_with("%")).then(number / 100).otherwise(number),
                words.replace_strict(_WORDS, default=None),
                UNREADABLE,
            )
        )
        .alias(text.name)
    ).to_series()


def _decimal_mark(digits: pl.Series, whole: bool) -> Literal[".", ","]:
    """The mark under which more of the values are numbers. `1,234` alone could be either, but in a count."""
    point, comma = (digits.str.contains(_WITH_MARK[mark]).sum() for mark in ".,")
    if whole and point == comma and digits.str.contains(r"\.(00[1-9]|0[1-9]\d|[1-9]\d\d)$").any():
        return ","
    doubtful = digits.filter(digits.str.contains(_THOUSANDS) & digits.str.contains(",", literal=True))
    if point == comma and len(doubtful) and not (whole and not doubtful.str.ends_with(",000").all()):
        raise InputError(
            f'{doubtful[0]!r} could have a decimal comma or grouped digits; set read.decimal to "," or to "."'
        )
    return "," if comma > point else "."
