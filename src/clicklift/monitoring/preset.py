"""The Evidently preset that measures and tests every slice, and shows them together."""

import math
from typing import Any, NamedTuple, cast

from evidently.core.container import MetricContainer
from evidently.core.report import Context
from evidently.legacy.model.widget import BaseWidgetInfo

from clicklift.monitoring import page
from clicklift.monitoring.metrics import (
    Calibration,
    CalibrationErrorValue,
    CalibrationValue,
    ExpectedCalibrationError,
    Llp,
    NoShift,
)
from clicklift.monitoring.results import SliceResult, slice_name


class Watched(NamedTuple):
    column: str | None
    value: str | None
    test: NoShift

    def metrics(self) -> tuple[Calibration, ExpectedCalibrationError, Llp]:
        return (
            Calibration(column=self.column, value=self.value, tests=[self.test]),
            ExpectedCalibrationError(column=self.column, value=self.value),
            Llp(column=self.column, value=self.value),
        )

    def result(self, context: Context) -> SliceResult:
        calibration, error, llp = (cast(Any, context.get_metric_result(metric)) for metric in self.metrics())
        reading = cast(CalibrationValue, calibration).reading
        finding = self.test.assess(reading)
        return SliceResult(
            column=self.column,
            value=self.value,
            status=finding.status,
            reason=f"{slice_name(self.column, self.value)}: {finding.reason}",
            clicks=round(reading.clicks),
            expected_clicks=reading.expected,
            calibration=reading.calibration(),
            baseline=self.test.reference.calibration,
            calibration_error=error.value if math.isfinite(error.value) else None,
            llp=llp.value if math.isfinite(llp.value) else None,
        )


class CalibrationPreset(MetricContainer):
    watched: list[Watched]  # all traffic first
    period: str

    def generate_metrics(self, context: Context) -> list[Any]:
        return [metric for part in self.watched for metric in part.metrics()]

    def results(self, context: Context) -> list[SliceResult]:
        return [part.result(context) for part in self.watched]

    def render(self, context: Context, child_widgets: Any = None) -> list[BaseWidgetInfo]:
        overall, *slices = self.results(context)
        curve = cast(CalibrationErrorValue, context.get_metric_result(ExpectedCalibrationError()))
        return page.widgets(overall, slices, curve, self.period)
