"""The calibration report's Evidently widgets, and its HTML made safe for users' text."""

import html
import re
from typing import Any

from evidently.core.report import Snapshot
from evidently.legacy.model.widget import BaseWidgetInfo
from evidently.legacy.renderers.html_widgets import CounterData, WidgetSize, counter, plotly_data, table_data

from clicklift.monitoring.metrics import CalibrationErrorValue
from clicklift.monitoring.results import SliceResult, conclude, slice_name, worst_first
from clicklift.pages import number

_HEADLINES = {
    "ok": "Calibration is steady",
    "alert": "Alert: calibration has shifted",
    "not_enough_data": "Not enough data",
}
_BLUE, _RED, _GREY = "#3b7be8", "#e0403f", "#8a94a6"
_COLOURS = {"ok": _BLUE, "alert": _RED, "not_enough_data": _GREY}
_MOST_PLOTTED = 16
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src data: blob:; font-src data:"
)
_HEAD = f"""<head>
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>Calibration &middot; clicklift</title>
<link rel="icon" href="data:,">"""


def to_html(snapshot: Snapshot) -> str:
    """One page that can load nothing from elsewhere."""
    head, body = snapshot.get_html_str(as_iframe=False).split("\n    </head>", 1)
    # Evidently writes its data into a script as plain JSON, which a slice named </script> would end.
    head = re.sub(r"(?m)^ *var \w+ = .*$", lambda line: line[0].replace("<", r"\u003c"), head)
    return f"{head.replace('<head>', _HEAD, 1)}</head>{body}"


def widgets(
    overall: SliceResult, slices: list[SliceResult], curve: CalibrationErrorValue, period: str
) -> list[BaseWidgetInfo]:
    status, _ = conclude(overall, slices)
    parts = [overall, *worst_first(slices)]
    figures = {
        "calibration": number(overall.calibration.value if overall.calibration else None, ".3f"),
        "baseline": number(overall.baseline, ".3f"),
        "clicks": number(overall.clicks),
        "calibration error": number(overall.calibration_error, ".3%"),
        "llp": number(overall.llp, ".3f"),
        "slices in alert": f"{sum(part.status == 'alert' for part in slices)} of {len(slices)}",
    }
    return [
        counter(counters=[CounterData(period, _HEADLINES[status])]),
        counter(counters=[CounterData(label, value) for label, value in figures.items()]),
        _by_slice(parts),
        _reliability(curve),
        _table(parts),
    ]


def _by_slice(parts: list[SliceResult]) -> BaseWidgetInfo:
    shown = [part for part in parts if part.calibration and part.status != "not_enough_data"][:_MOST_PLOTTED]
    found = [part.calibration for part in shown if part.calibration]
    rows = list(range(len(shown)))
    above, below = [each.high - each.value for each in found], [each.value - each.low for each in found]
    now = {
        "name": "now, with its 95% interval",
        "x": [each.value for each in found],
        "marker": {"size": 9, "color": [_COLOURS[part.status] for part in shown]},
        "error_x": {"array": above, "arrayminus": below, "color": _GREY, "thickness": 1.5, "width": 0},
    }
    usual = {
        "name": "baseline",
        "x": [part.baseline for part in shown],
        "marker": {"size": 11, "symbol": "line-ns-open", "color": _GREY, "line": {"width": 2}},
    }
    # Plotly reads tags in labels.
    names = [html.escape(slice_name(part.column, part.value)[:40], quote=False) for part in shown]
    return _plot(
        "Calibration by slice, worst first",
        [{**trace, "y": rows, "mode": "markers"} for trace in (usual, now)],
        {"title": {"text": "expected over observed clicks"}},
        {"tickvals": rows, "ticktext": names, "autorange": "reversed", "automargin": True, "zeroline": False},
    )


def _reliability(curve: CalibrationErrorValue) -> BaseWidgetInfo:
    ends = [0, max(curve.predicted, default=0)]
    return _plot(
        "Reliability",
        [
            {
                "name": "calibrated",
                "x": ends,
                "y": ends,
                "mode": "lines",
                "line": {"dash": "dash", "color": _GREY},
            },
            {"name": "now", "x": curve.predicted, "y": curve.observed, "line": {"color": _BLUE}},
        ],
        {"title": {"text": "predicted CTR"}, "tickformat": ".2~%"},
        {"title": {"text": "observed CTR"}, "tickformat": ".2~%"},
    )


def _plot(title: str, traces: Any, x: dict[str, Any], y: dict[str, Any]) -> BaseWidgetInfo:
    layout = {"xaxis": x, "yaxis": y, "legend": {"orientation": "h", "y": -0.2}, "margin": {"t": 30, "r": 20}}
    return plotly_data(title=title, data=traces, layout=layout, size=WidgetSize.HALF)


def _table(parts: list[SliceResult]) -> BaseWidgetInfo:
    return table_data(
        title="Slices",
        column_names=[
            "slice",
            "status",
            "clicks",
            "expected",
            "calibration",
            "baseline",
            "calibration error",
            "llp",
        ],
        data=[
            [
                slice_name(part.column, part.value),
                "ALERT" if part.status == "alert" else part.status.replace("_", " "),
                number(part.clicks),
                number(part.expected_clicks),
                part.calibration.text(".2f") if part.calibration else number(None),
                number(part.baseline, ".2f"),
                number(part.calibration_error, ".3%"),
                number(part.llp, ".3f"),
            ]
            for part in parts
        ],
    )
