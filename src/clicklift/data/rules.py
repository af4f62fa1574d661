"""The rules that decide which rows are bad."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import polars as pl

from clicklift.data.conform import MAX_BYTES, kind_of
from clicklift.data.fields import WEIGHT
from clicklift.data.limits import MAX_NUMBER
from clicklift.data.settings import REQUIRED_COLUMNS, LogSettings
from clicklift.data.times import time_limits

_MAX_COUNT = 10**12
_RANGES = {
    "clicks": (0, _MAX_COUNT, "0/1, true/false, yes/no or a count"),
    "impressions": (1, _MAX_COUNT, "a count of 1 or more"),
    "predicted_ctr": (0, 1, "a probability"),
    "is_bot": (0, 1, "0/1, true/false or yes/no"),
    WEIGHT: (1e-9, MAX_NUMBER, "a number above 0"),
    **dict.fromkeys(("position", "depth", "bid"), (0, MAX_NUMBER, "a number of 0 or more")),
}


@dataclass(frozen=True, eq=False)
class Rule:
    """A named expectation of Great Expectations, on rows in which a text stands as its length."""

    column: str
    reason: str
    remedy: str
    expectation: str
    arguments: dict[str, Any]
    measure: pl.Expr
    """The number that alone decides whether a row passes. The numbers that pass form one range."""


def rules_for(columns: Collection[str], settings: LogSettings) -> list[Rule]:
    """The rules on these columns of ours. A row's reason is the first rule that it breaks."""
    present = [
        Rule(
            name,
            f"{name} is missing",
            "",
            "expect_column_values_to_not_be_null",
            {"column": name},
            pl.col(name),
        )
        for name in (*REQUIRED_COLUMNS, "impressions")
    ]
    covered = Rule(
        "clicks",
        "clicks exceed impressions",
        "for aggregated rows, name the count as columns: {impressions: THEIRS}",
        "expect_column_pair_values_a_to_be_greater_than_b",
        {
            "column_A": "impressions",
            "column_B": "clicks",
            "or_equal": True,
            "ignore_row_if": "either_value_is_missing",
        },
        pl.col("impressions") - pl.col("clicks"),
    )
    return [*present, *(_in_range(name, settings) for name in columns), covered]


def _in_range(name: str, settings: LogSettings) -> Rule:
    kind = kind_of(name, settings)
    remedy = (
        "" if name in (*REQUIRED_COLUMNS, WEIGHT) else f"to ignore the column, set columns: {{{name}: null}}"
    )
    if name in settings.declared:
        remedy = "declare it as categorical" if kind == "number" else "declare it as text or shorten it"
    if kind == "time":
        earliest, latest = time_limits(settings.read)
        low, high = earliest.timestamp() * 1e6, latest.timestamp() * 1e6
        reason = f"is not a time from {earliest.year} to {latest.year}"
        remedy = "set read.time_format to a strftime pattern, epoch_s or epoch_ms"
    elif kind in MAX_BYTES:
        low, high, reason = 0, MAX_BYTES[kind], f"is longer than {MAX_BYTES[kind]:,} bytes"
    else:
        low, high, what = _RANGES.get(name, (-MAX_NUMBER, MAX_NUMBER, "a number"))
        reason = f"is not {what}"
    bounds = {"column": name, "min_value": low, "max_value": high}
    return Rule(name, f"{name} {reason}", remedy, "expect_column_values_to_be_between", bounds, pl.col(name))
