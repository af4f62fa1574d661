"""Running rules with Great Expectations, which is imported only when there are rows to check."""

import importlib.util
import math
import sys
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.data.rules import Rule
from clicklift.errors import ClickliftError

_EVERY_INDEX = {
    "result_format": "COMPLETE",
    "partial_unexpected_count": 0,
    "return_unexpected_index_query": False,
    "exclude_unexpected_values": True,
}


class _Span(NamedTuple):
    low: float = math.inf
    high: float = -math.inf
    nulls: bool = False

    def joined(self, other: Self) -> "_Span":
        return _Span(min(self.low, other.low), max(self.high, other.high), self.nulls or other.nulls)


class Inspector:
    """Runs rules on one log's batches.

    An expectation costs 15 ms and more, so one that has passed on a span of values is not run again on a
    batch that lies within that span.
    """

    def __init__(self) -> None:
        self._passed: dict[str, _Span] = {}

    def first_broken(self, rows: pl.DataFrame, rules: list[Rule]) -> NDArray[np.int16]:
        """For each typed row, the index of the first rule that it breaks, or -1."""
        # On any type but int64 and float64, Great Expectations compares in Python, a value at a time.
        numbers = rows.with_columns(
            pl.col(pl.String).str.len_bytes(), pl.col(pl.Datetime).to_physical()
        ).cast(pl.Float64)
        due = {}
        for index, rule in enumerate(rules):
            passed = self._passed.get(rule.reason, _Span())
            if (span := passed.joined(_span(numbers.select(rule.measure).to_series()))) != passed:
                due[index] = span
        broken = np.full(rows.height, -1, np.int16)
        failures = _failures(numbers, {index: rules[index] for index in due}) if due else {}
        for index in reversed(due):
            if index in failures:
                broken[failures[index]] = index
            else:
                self._passed[rules[index].reason] = due[index]
        return broken


def _span(values: pl.Series) -> _Span:
    low, high = values.min(), values.max()
    if isinstance(low, float) and isinstance(high, float):
        return _Span(low, high, values.has_nulls())
    return _Span(nulls=True)


def _failures(numbers: pl.DataFrame, rules: dict[int, Rule]) -> dict[int, list[int]]:
    """The rows that break each rule, for the rules that any does."""
    batches = _batch_definition()
    import pandas as pd
    from great_expectations import ExpectationSuite
    from great_expectations.expectations.registry import get_expectation_impl

    suite = ExpectationSuite("log")
    suite.expectations = [
        get_expectation_impl(rule.expectation)(**rule.arguments, meta={"rule": index})
        for index, rule in rules.items()
    ]
    names = list({name: None for rule in rules.values() for name in rule.measure.meta.root_names()})
    table = pd.DataFrame(numbers.select(names).to_numpy(), columns=names, copy=False)
    with pd.option_context("mode.copy_on_write", True):  # else every rule copies the table
        outcome = batches.get_batch({"dataframe": table}).validate(suite, result_format=_EVERY_INDEX)
    failures = {}
    for result in outcome.results:
        if not result.success:
            if "unexpected_index_list" not in result.result:
                raise ClickliftError(f"Great Expectations could not run a check: {result.exception_info}")
            failures[result.expectation_config.meta["rule"]] = result.result["unexpected_index_list"]
    return failures


@cache
def _batch_definition() -> Any:
    _defer_statistics()
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("log").add_dataframe_asset("rows")
    return asset.add_batch_definition_whole_dataframe("partition")


def _defer_statistics() -> None:
    """Leaves `scipy.stats` unloaded until it is used. It is a quarter of the import, and no rule needs it."""
    if "scipy.stats" not in sys.modules and (spec := importlib.util.find_spec("scipy.stats")) and spec.loader:
        spec.loader = importlib.util.LazyLoader(spec.loader)
        module = sys.modules["scipy.stats"] = importlib.util.module_from_spec(spec)
        vars(sys.modules["scipy"])["stats"] = module
        spec.loader.exec_module(module)
