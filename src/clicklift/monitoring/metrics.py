"""Calibration as Evidently metrics and a test, for all rows of a dataset or for one slice of them.

The dataset has `HIT` (small numbers from 0), `clicks`, `WEIGHT`, `predicted_ctr`, and slice columns of
labels whose names start with `SLICE`.
"""

from typing import Any

from evidently import Dataset
from evidently.core.metric_types import (
    MetricCalculationBase,
    MetricTest,
    MetricTestProto,
    MetricTestResult,
    SingleValue,
    SingleValueCalculation,
    SingleValueMetric,
)
from evidently.core.report import Context
from evidently.legacy.tests.base_test import TestStatus
from numpy.typing import NDArray

from clicklift.data.fields import HIT, WEIGHT
from clicklift.evaluation import metrics
from clicklift.monitoring.alerts import Finding, Reading, assess
from clicklift.monitoring.baseline import Reference
from clicklift.monitoring.results import slice_name
from clicklift.monitoring.settings import MonitorSettings

SLICE = "slice:"
LABELLED = ("predicted_ctr", "clicks", WEIGHT)

_TEST_STATUS = {"ok": TestStatus.SUCCESS, "alert": TestStatus.FAIL, "not_enough_data": TestStatus.WARNING}


class SliceMetric(SingleValueMetric):
    column: str | None = None
    value: str | None = None

    def arrays(self, data: Dataset, *names: str) -> list[NDArray[Any]]:
        frame = data.as_dataframe()
        chosen = slice(None) if self.column is None else (frame[SLICE + self.column] == self.value).to_numpy()
        return [frame[name].to_numpy()[chosen] for name in names]

    def title(self, what: str) -> str:
        return f"{slice_name(self.column, self.value)}: {what}"


class Calibration(SliceMetric):
    """Expected over observed clicks."""


class ExpectedCalibrationError(SliceMetric):
    """The mean gap between predicted and observed CTR, over ten bins."""


class Llp(SliceMetric):
    """Log-likelihood gained per click over the rows' own mean CTR."""


class CalibrationValue(SingleValue):
    """Also keeps what the interval and the alert rule are computed from."""

    reading: Reading


class CalibrationErrorValue(SingleValue):
    """Also keeps the reliability curve."""

    predicted: list[float]
    observed: list[float]


class CalibrationCalculation(SingleValueCalculation[Calibration]):
    def calculate(self, context: Context, current: Dataset, reference: Dataset | None) -> SingleValue:
        reading = Reading.of(*self.metric.arrays(current, *LABELLED, HIT))
        value = float(metrics.ratio(reading.expected, reading.clicks))
        return CalibrationValue(value=value, reading=reading, display_name=self.display_name())

    def display_name(self) -> str:
        return self.metric.title("calibration")


class ExpectedCalibrationErrorCalculation(SingleValueCalculation[ExpectedCalibrationError]):
    def calculate(self, context: Context, current: Dataset, reference: Dataset | None) -> SingleValue:
        curve = metrics.reliability_curve(*self.metric.arrays(current, *LABELLED))
        return CalibrationErrorValue(
            value=curve.error(),
            predicted=curve.predicted.tolist(),
            observed=curve.observed.tolist(),
            display_name=self.display_name(),
        )

    def display_name(self) -> str:
        return self.metric.title("expected calibration error")


class LlpCalculation(SingleValueCalculation[Llp]):
    def calculate(self, context: Context, current: Dataset, reference: Dataset | None) -> SingleValue:
        return self.result(metrics.llp(*self.metric.arrays(current, *LABELLED)))

    def display_name(self) -> str:
        return self.metric.title("llp")


class NoShift(MetricTest):
    """The alert rule as a test of `Calibration`: an alert fails it, and too little data is a warning."""

    # Evidently renders a description as Markdown, and starts it with the slice's name unless given an alias.
    alias: str | None = "Calibration"
    reference: Reference
    slices: int
    settings: dict[str, float]  # a MonitorSettings; Evidently's models cannot hold one of pydantic 2

    def assess(self, reading: Reading) -> Finding:
        return assess(reading, self.reference, self.slices, MonitorSettings.model_validate(self.settings))

    def to_test(self) -> MetricTestProto:
        def test(context: Context, metric: MetricCalculationBase[Any], value: Any) -> MetricTestResult:
            finding = self.assess(value.reading)
            return MetricTestResult(
                id="no_shift",
                name=f"{value.display_name} stays at its baseline",
                description=finding.reason,
                status=_TEST_STATUS[finding.status],
                metric_config=metric.to_metric_config(),
                test_config=self.dict(),
            )

        return test
