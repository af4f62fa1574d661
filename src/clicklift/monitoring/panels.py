"""The dashboard's panels, in the order of an alert's questions: whether, since when, where, why."""

from collections.abc import Sequence

from evidently.sdk.models import DashboardModel, DashboardPanelPlot, PanelMetric
from evidently.sdk.panels import bar_plot_panel, line_plot_panel, text_panel

from clicklift.monitoring.results import MonitorResult, Window, headline

_BAND = ".MuiGrid-container > :nth-child(2)"
_LINE = f"{_BAND} .MuiLineElement-series-auto-generated-id"
STYLE = f"""
.MuiMarkElement-root {{ r: 1.5px }}
{_BAND} .MuiMarkElement-root:not(.MuiMarkElement-series-auto-generated-id-0) {{ r: 0 }}
{_LINE}-0 {{ stroke-width: 4px }}
{_LINE}-1, {_LINE}-2 {{ stroke-dasharray: 8 5 }}
{_LINE}-3, {_LINE}-4 {{ stroke-width: 1px; opacity: 0.5 }}
"""
"""Panels have no options for their lines: markers would hide them, and the band would look like the data."""


def panels(result: MonitorResult, windows: Sequence[Window]) -> DashboardModel:
    verdict = text_panel(headline(result.status, result.tracking_fault), " ".join(result.reasons[:3]))
    return DashboardModel(tabs=[], panels=[verdict, *(_plots(windows) if windows else [])])


def _plots(windows: Sequence[Window]) -> list[DashboardPanelPlot]:
    columns = dict.fromkeys(part.column for window in windows for part in window.slices if part.column)
    drift = [
        line_plot_panel(
            "Drift of predictions and features",
            [_each("Drift", novelty="False")],
            "Jensen-Shannon distance from the training rows, from 0 to 1",
            "half",
        ),
        line_plot_panel(
            "Drift of text",
            [_each("Drift", novelty="True")],
            "Percent of words and of shown ads that the version never saw",
            "half",
        ),
    ]
    return [
        line_plot_panel(
            "Calibration",
            [_each("CalibrationBand")],
            "Expected over observed clicks; above 1, clicks are missing. An alert needs it past a limit, "
            "and not by chance. Times are UTC, and a point opens its report.",
        ),
        bar_plot_panel(
            "Slices in alert", [_each("Alerts")], "All traffic counts as one", "half", stacked=True
        ),
        line_plot_panel(
            "Predicted and observed CTR",
            [_each("Traffic", label=label) for label in ("predicted CTR", "observed CTR")],
            "In percent, of each window alone",
            "half",
        ),
        *(
            line_plot_panel(f"Calibration by {name}", [_each("Calibration", column=name)], size="half")
            for name in columns
        ),
        line_plot_panel("Calibration by version", [_each("Calibration", column="")], size="half"),
        line_plot_panel("llp by version", [_each("Llp", column="")], size="half"),
        *(drift if any(window.drift for window in windows) else []),
        line_plot_panel(
            "Expected calibration error",
            [_each("ExpectedCalibrationError", column="")],
            "In percentage points",
            "half",
        ),
        bar_plot_panel(
            "Traffic in each window", [_each("Traffic", label="thousands of impressions")], size="half"
        ),
    ]


def _each(metric: str, **labels: str) -> PanelMetric:
    """A line for each of the metric's labels."""
    return PanelMetric(metric=metric, metric_labels=labels, legend="{{label}}")
