"""The monitor's verdicts as Prometheus metrics, read from the workspace at each scrape."""

import logging
import time
from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from clicklift.counters.live import champions_counters, live_records
from clicklift.errors import ClickliftError
from clicklift.monitoring.results import Status, Window
from clicklift.monitoring.series import Series, heartbeats
from clicklift.registry.champion import changes
from clicklift.storage import Workspace

_SLICE = ("version", "column", "value")
_log = logging.getLogger(__name__)


class MonitorCollector(Collector):
    """Reports on the served log or, if that was never checked, on the last log with its own predictions."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for metrics in (self._counters, self._verdicts):
            try:
                yield from list(metrics())
            except (ClickliftError, OSError):  # the service's own metrics matter most at such a time
                _log.exception("The monitor's metrics could not be read")

    def _counters(self) -> Iterator[GaugeMetricFamily]:
        workspace = self._workspace
        if not changes(workspace).latest()[1]:
            return
        if live := live_records(workspace, champions_counters(workspace)).latest()[1]:
            age = max(0, time.time() - live.watermark.timestamp())
            yield _gauge("counters_age_seconds", "The time since the live counters' watermark", age)

    def _verdicts(self) -> Iterator[GaugeMetricFamily]:
        workspace = self._workspace
        beat = heartbeats(workspace, "served").latest()[1] or heartbeats(workspace, "logged").latest()[1]
        checked = beat.when.timestamp() if beat else 0
        yield _gauge("monitor_last_check_timestamp_seconds", "When the monitor last ran; 0 if never", checked)
        if not beat or not (check := (series := Series(workspace, beat.series)).checks.latest()[1]):
            return
        verdict = series.verdict(check)
        now = verdict.newest[-1].status if verdict.newest else "not_enough_data"
        status = GaugeMetricFamily("clicklift_monitor_status", "1 for the last verdict", labels=["status"])
        for name in get_args(Status):
            status.add_metric([name], name == ("alert" if verdict.tracking_fault else now))
        yield status
        yield _gauge("tracking_fault", "1 while most feedback is missing", verdict.tracking_fault)
        if verdict.newest:
            end = verdict.newest[-1].end.timestamp()
            yield _gauge("monitor_window_end_timestamp_seconds", "The time of the newest judged row", end)
            yield from _figures(verdict.newest)


def _gauge(name: str, text: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"clicklift_{name}", text, value)


def _figures(windows: list[Window]) -> Iterator[GaugeMetricFamily]:
    """All traffic has an empty column and value."""
    texts = {
        "calibration": "Expected over observed clicks",
        "calibration_baseline": "The slice's usual calibration",
        "calibration_alert": "1 if the slice's calibration has shifted",
        "calibration_error": "The expected calibration error",
        "llp": "Log-likelihood gained per click over the slice's mean CTR",
    }
    gauges = [GaugeMetricFamily(f"clicklift_{name}", text, labels=_SLICE) for name, text in texts.items()]
    drift = GaugeMetricFamily(
        "clicklift_drift",
        "How far a column is from the training rows",
        labels=["version", "column", "measure"],
    )
    for window in windows:
        version = str(window.version or "")
        for part in window.parts:
            if part.status != "not_enough_data":
                found, alert = part.calibration, part.status == "alert"
                values = (
                    found.value if found else None,
                    part.baseline,
                    alert,
                    part.calibration_error,
                    part.llp,
                )
                for gauge, value in zip(gauges, values, strict=True):
                    if value is not None:
                        gauge.add_metric([version, part.column or "", part.value or ""], value)
        for each in window.drift:
            drift.add_metric([version, each.column, each.measure], each.value)
    yield from (*gauges, drift)
