"""Custom Evidently metrics for one window, and the snapshot that they make.

The dataset has one row for each slice, with the sums of its rows: `Reading`'s fields and `reliability`.
Each metric gives a value for each label, which is how the dashboard tells its lines apart.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, TypeVar

import pandas as pd
from evidently import DataDefinition, Dataset, Report
from evidently.core.metric_types import (
    ByLabelCalculation,
    ByLabelMetric,
    ByLabelValue,
    MetricConfig,
    MetricTestResult,
    SingleValue,
)
from evidently.core.report import Context, Snapshot
from evidently.legacy.tests.base_test import TestStatus

from clicklift.monitoring.alerts import limits
from clicklift.monitoring.results import Window, curve_error
from clicklift.monitoring.tally import Reading

_TEST_STATUS = {"ok": TestStatus.SUCCESS, "alert": TestStatus.FAIL, "not_enough_data": TestStatus.WARNING}
_ALL = ""  # the column of all traffic, whose value is the model's name

Values = Iterator[tuple[str, float | None]]


class WindowMetric(ByLabelMetric):
    @abstractmethod
    def values(self, tables: dict[str, pd.DataFrame]) -> Values: ...


class SliceMetric(WindowMetric):
    """One figure for each judged slice of a column or, without a column, for the model's whole traffic."""

    column: str = _ALL

    def values(self, tables: dict[str, pd.DataFrame]) -> Values:
        for row in _judged(tables, self.column):
            yield row["value"], self.measure(row)

    @abstractmethod
    def measure(self, row: dict[str, Any]) -> float | None: ...


class Calibration(SliceMetric):
    """Expected over observed clicks."""

    def measure(self, row: dict[str, Any]) -> float | None:
        return found.value if (found := _reading(row).calibration()) else None


class ExpectedCalibrationError(SliceMetric):
    """The mean gap between predicted and observed CTR, over ten bins, in percentage points."""

    def measure(self, row: dict[str, Any]) -> float | None:
        return 100 * curve_error(row["reliability"])


class Llp(SliceMetric):
    """Log-likelihood gained per click over the slice's own mean CTR."""

    def measure(self, row: dict[str, Any]) -> float | None:
        return _reading(row).llp()


class CalibrationBand(WindowMetric):
    """All traffic's calibration, its interval clustered by hit, and the limits of a shift that matters."""

    def values(self, tables: dict[str, pd.DataFrame]) -> Values:
        for row in _judged(tables, _ALL):
            found = _reading(row).calibration()
            low, high = limits(row["baseline"], _records(tables["window"])[0]["min_shift"])
            yield "calibration", found.value if found else None
            yield "upper limit", high
            yield "lower limit", low
            yield "95% high", found.high if found else None
            yield "95% low", found.low if found else None


class Traffic(WindowMetric):
    """The window's own rows."""

    def values(self, tables: dict[str, pd.DataFrame]) -> Values:
        own = _reading(_records(tables["window"])[0])
        yield "thousands of impressions", own.weight / 1000
        yield "clicks", own.clicks
        yield "predicted CTR", 100 * own.expected / own.weight
        yield "observed CTR", 100 * own.clicks / own.weight


class Alerts(WindowMetric):
    """How many slices are in alert, all traffic among them, and for which cause."""

    def values(self, tables: dict[str, pd.DataFrame]) -> Values:
        count = sum(row["status"] == "alert" for row in _records(tables["slices"]))
        fault = _records(tables["window"])[0]["tracking_fault"]
        yield "drift", 0 if fault else count
        yield "likely tracking fault", max(1, count) if fault else 0


class Drift(WindowMetric):
    """Each column's Jensen-Shannon distance from the training rows or, as `novelty`, its unseen share."""

    novelty: bool

    def values(self, tables: dict[str, pd.DataFrame]) -> Values:
        for row in _records(tables["drift"]):
            if (row["measure"] != "distance") == self.novelty:
                yield row["name"], row["value"] * (100 if self.novelty else 1)


_Metric = TypeVar("_Metric", bound=WindowMetric)


class _Calculation(ByLabelCalculation[_Metric], ABC):
    def calculate(self, context: Context, current: Dataset, reference: Dataset | None) -> ByLabelValue:
        tables = {name: data.as_dataframe() for name, data in context.additional_data.items()}
        found = self.metric.values(tables | {"slices": current.as_dataframe()})
        values = {
            label: SingleValue(value=round(value, 5), display_name=label)
            for label, value in found
            if value is not None
        }
        return ByLabelValue(values=values, display_name=self.display_name(), widget=[])

    def display_name(self) -> str:
        return type(self.metric).__name__


# Evidently finds a metric's calculation through these declarations.
class _Calibration(_Calculation[Calibration]): ...


class _Error(_Calculation[ExpectedCalibrationError]): ...


class _Llp(_Calculation[Llp]): ...


class _Band(_Calculation[CalibrationBand]): ...


class _Traffic(_Calculation[Traffic]): ...


class _Alerts(_Calculation[Alerts]): ...


class _Drift(_Calculation[Drift]): ...


def measured(window: Window) -> Snapshot:
    """Evidently's run of every metric."""
    slices = [
        part.sums._asdict()
        | part.model_dump(include={"status", "baseline", "reliability"})
        | {"column": part.column or _ALL, "value": window.model if part.column is None else part.value}
        for part in (window.overall, *window.slices)
    ]
    own = window.sums._asdict() | window.model_dump(include={"min_shift", "tracking_fault"})
    drift = [each.model_dump() | {"name": each.name} for each in window.drift]
    columns = dict.fromkeys(row["column"] for row in slices)
    metrics = [
        kind(column=column) for column in columns for kind in (Calibration, ExpectedCalibrationError, Llp)
    ]
    return Report(
        [*metrics, CalibrationBand(), Traffic(), Alerts(), Drift(novelty=False), Drift(novelty=True)]
    ).run(
        _dataset(slices),
        additional_data={"window": _dataset([own]), "drift": _dataset(drift)},
        timestamp=window.end.replace(tzinfo=None),  # the pages would show another zone's time, and not say so
        tags=[window.model, "tracking fault" if window.tracking_fault else window.status.replace("_", " ")],
    )


def tests(window: Window) -> list[MetricTestResult]:
    """Each slice's verdict. Evidently renders a description as Markdown, so it holds no user's text."""
    return [
        MetricTestResult(
            id="no_shift",
            name=f"{part.name}: calibration stays at its baseline",
            description=part.finding,
            status=_TEST_STATUS[part.status],
            metric_config=MetricConfig(metric_id="calibration", params={}),
            test_config={},
        )
        for part in window.parts
    ]


def _dataset(rows: list[dict[str, Any]]) -> Dataset:
    frame = pd.DataFrame(rows, dtype=object)
    # Evidently would compute statistics, which no metric here reads, for columns of any other kind.
    return Dataset.from_pandas(frame, DataDefinition(unknown_columns=list(frame.columns)))


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [dict(zip(table.columns, row, strict=True)) for row in table.to_numpy().tolist()]


def _judged(tables: dict[str, pd.DataFrame], column: str) -> list[dict[str, Any]]:
    rows = _records(tables["slices"])
    return [row for row in rows if row["column"] == column and row["status"] != "not_enough_data"]


def _reading(row: dict[str, Any]) -> Reading:
    return Reading(*(row[name] for name in Reading._fields))
