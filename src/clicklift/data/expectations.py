"""The one suite that decides which rows are bad. Importing it imports Great Expectations."""

from collections.abc import Collection
from dataclasses import dataclass

import great_expectations as gx
import great_expectations.expectations as gxe
import numpy as np
import pandas as pd
import polars as pl
from great_expectations.data_context.types.base import ProgressBarsConfig
from numpy.typing import NDArray

from clicklift.data.conform import MAX_BYTES, kind_of
from clicklift.data.fields import WEIGHT
from clicklift.data.limits import MAX_NUMBER
from clicklift.data.settings import REQUIRED_COLUMNS, LogSettings
from clicklift.data.times import time_limits
from clicklift.errors import ClickliftError

_MAX_COUNT = 10**12
_RANGES = {
    "clicks": (0, _MAX_COUNT, "0/1, true/false, yes/no or a count"),
    "impressions": (1, _MAX_COUNT, "a count of 1 or more"),
    "predicted_ctr": (0, 1, "a probability"),
    WEIGHT: (1e-9, MAX_NUMBER, "a number above 0"),
    "is_bot": (0, 1, "0/1, true/false or yes/no"),
    **dict.fromkeys(("position", "depth", "bid"), (0, MAX_NUMBER, "a number of 0 or more")),
}
_EVERY_INDEX = {
    "result_format": "COMPLETE",
    "partial_unexpected_count": 0,
    "return_unexpected_index_query": False,
    "exclude_unexpected_values": True,
}


@dataclass(frozen=True)
class Rule:
    column: str
    reason: str
    remedy: str
    expectation: gxe.Expectation


def rules_for(columns: Collection[str], settings: LogSettings) -> list[Rule]:
    """The rules on these columns of ours. A row's reason is the first rule that it breaks."""
    rules = [
        Rule(name, f"{name} is missing", "", gxe.ExpectColumnValuesToNotBeNull(column=name))
        for name in (*REQUIRED_COLUMNS, "impressions")
    ]
    for name in columns:
        kind = kind_of(name, settings)
        remedy = (
            ""
            if name in (*REQUIRED_COLUMNS, WEIGHT)
            else f"to ignore the column, set columns: {{{name}: null}}"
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
        between = gxe.ExpectColumnValuesToBeBetween(column=name, min_value=low, max_value=high)
        rules.append(Rule(name, f"{name} {reason}", remedy, between))
    covered = gxe.ExpectColumnPairValuesAToBeGreaterThanB(
        column_A="impressions", column_B="clicks", or_equal=True, ignore_row_if="either_value_is_missing"
    )
    remedy = "for aggregated rows, name the count as columns: {impressions: THEIRS}"
    return [*rules, Rule("clicks", "clicks exceed impressions", remedy, covered)]


class Inspector:
    """Runs rules on typed rows. Great Expectations sees numbers only: a text stands there as its length."""

    def __init__(self) -> None:
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("log").add_dataframe_asset("rows")
        self._batches = asset.add_batch_definition_whole_dataframe("partition")

    def first_broken(self, rows: pl.DataFrame, rules: list[Rule]) -> NDArray[np.int16]:
        """For each row, the index of the first rule that it breaks, or -1."""
        numbers = rows.with_columns(pl.col(pl.String).str.len_bytes(), pl.col(pl.Datetime).to_physical())
        # On any type but int64 and float64, Great Expectations compares in Python, a value at a time.
        table = pd.DataFrame(numbers.cast(pl.Float64).to_numpy(), columns=numbers.columns, copy=False)
        numbered = [rule.expectation.copy(update={"meta": {"rule": i}}) for i, rule in enumerate(rules)]
        batch = self._batches.get_batch({"dataframe": table})
        suite = gx.ExpectationSuite("log", expectations=numbered)
        with pd.option_context("mode.copy_on_write", True):  # else every rule copies the table
            outcome = batch.validate(suite, result_format=_EVERY_INDEX)
        broken = np.full(rows.height, len(rules), np.int16)
        for result in outcome.results:
            if not result.success:
                if result.expectation_config is None or "unexpected_index_list" not in result.result:
                    raise ClickliftError(f"Great Expectations could not run a check: {result.exception_info}")
                failed = np.array(result.result["unexpected_index_list"], np.int64)
                broken[failed] = np.minimum(broken[failed], result.expectation_config.meta["rule"])
        return np.where(broken == len(rules), np.int16(-1), broken)
