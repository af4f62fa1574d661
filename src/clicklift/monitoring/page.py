"""A window's page in Evidently's widgets, and its HTML made safe for users' text."""

import html
import re
from collections.abc import Sequence
from typing import Any

from evidently.core.metric_types import metric_tests_widget, render_widgets
from evidently.core.report import metric_tests_stats
from evidently.core.serialization import SnapshotModel
from evidently.legacy.model.widget import BaseWidgetInfo
from evidently.legacy.renderers.html_widgets import (
    CounterData,
    WidgetSize,
    counter,
    group_widget,
    plotly_data,
    table_data,
)

from clicklift.monitoring.alerts import limits
from clicklift.monitoring.metrics import measured, tests
from clicklift.monitoring.results import MonitorResult, SliceResult, Window, headline, moment
from clicklift.pages import number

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


def snapshot(window: Window) -> SnapshotModel:
    """The window's metrics, page and tests."""
    model, verdicts, overall = measured(window).to_snapshot_model(), tests(window), window.overall
    period = f"{window.model}, {window.rows:,} rows from {moment(window.start)} to {moment(window.end)} UTC"
    figures = {
        "calibration": number(found.value if (found := overall.calibration) else None, ".3f"),
        "baseline": number(overall.baseline, ".3f"),
        "clicks judged": number(overall.clicks),
        "calibration error": number(overall.calibration_error, ".3%"),
        "llp": number(overall.llp, ".3f"),
        "slices in alert": f"{sum(part.status == 'alert' for part in window.slices)} of {len(window.slices)}",
    }
    model.widgets = [
        counter(counters=[CounterData(period, headline(window.status, window.tracking_fault))]),
        counter(counters=[CounterData(label, value) for label, value in figures.items()]),
        _by_slice(window.parts),
        _reliability(overall),
        _table(window.parts),
        *([_drift(window)] if window.drift else []),
    ]
    model.tests_widgets = [metric_tests_stats(verdicts), metric_tests_widget(verdicts)]
    return model


def report(result: MonitorResult, windows: Sequence[Window]) -> str:
    """A check's page: its verdict, calibration over the `windows`, and the window that gave the verdict."""
    opening = [
        counter(counters=[CounterData("", headline(result.status, result.tracking_fault))]),
        table_data(title="", column_names=["why"], data=[[reason] for reason in result.reasons]),
        *([_over_time(windows)] if len(windows) > 1 else []),
    ]
    if not result.window:
        return to_html(opening, [])
    model = snapshot(result.window)
    model.widgets[0].params["counters"][0]["value"] = "The window that gave the verdict"
    return to_html([*opening, *model.widgets], model.tests_widgets)


def to_html(widgets: list[BaseWidgetInfo], test_widgets: list[BaseWidgetInfo]) -> str:
    """One page that can load nothing from elsewhere."""
    page = render_widgets([group_widget(title="", widgets=widgets), *test_widgets])
    head, body = page.split("\n    </head>", 1)
    # Evidently writes its data into a script as plain JSON, which a slice named </script> would end.
    head = re.sub(r"(?m)^ *var \w+ = .*$", lambda line: line[0].replace("<", r"\u003c"), head)
    return f"{head.replace('<head>', _HEAD, 1)}</head>{body}"


def _over_time(windows: Sequence[Window]) -> BaseWidgetInfo:
    times = [f"{window.end:%Y-%m-%d %H:%M:%S}" for window in windows]
    found = [window.overall.calibration for window in windows]

    def band(name: str, colour: str, low: list[Any], high: list[Any]) -> list[dict[str, Any]]:
        edge = {"name": name, "x": times, "mode": "lines", "line": {"width": 0}, "legendgroup": name}
        return [
            {**edge, "y": low, "showlegend": False},
            {**edge, "y": high, "fill": "tonexty", "fillcolor": colour},
        ]

    low, high = map(list, zip(*(limits(w.overall.baseline, w.min_shift) for w in windows), strict=True))
    traces = [
        *band("within the limits", "rgba(34,160,100,0.15)", low, high),
        *band(
            "95% interval",
            "rgba(59,123,232,0.2)",
            *([f and getattr(f, end) for f in found] for end in ("low", "high")),
        ),
        {
            "name": "each window alone",
            "x": times,
            "y": [each.sums.expected / each.sums.clicks if each.sums.clicks else None for each in windows],
            "mode": "markers",
            "marker": {"size": 4, "color": _GREY},
        },
        {
            "name": "as judged (red: all traffic or a slice is in alert)",
            "x": times,
            "y": [each.value if each else None for each in found],
            "text": [window.model for window in windows],
            "mode": "lines+markers",
            "line": {"color": _BLUE},
            "marker": {"size": 7, "color": [_COLOURS[window.status] for window in windows]},
        },
    ]
    axis = {"title": {"text": "expected over observed clicks"}}
    return _plot("Calibration over time (UTC)", traces, {}, axis, WidgetSize.FULL)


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
    names = [html.escape(part.name[:40], quote=False) for part in shown]
    return _plot(
        "Calibration by slice, worst first",
        [{**trace, "y": rows, "mode": "markers"} for trace in (usual, now)],
        {"title": {"text": "expected over observed clicks"}},
        {"tickvals": rows, "ticktext": names, "autorange": "reversed", "automargin": True, "zeroline": False},
    )


def _reliability(overall: SliceResult) -> BaseWidgetInfo:
    predicted, observed, _ = zip(*overall.reliability, strict=True)
    ends = [0, max(predicted)]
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
            {"name": "now", "x": predicted, "y": observed, "line": {"color": _BLUE}},
        ],
        {"title": {"text": "predicted CTR"}, "tickformat": ".2~%"},
        {"title": {"text": "observed CTR"}, "tickformat": ".2~%"},
    )


def _plot(
    title: str, traces: Any, x: dict[str, Any], y: dict[str, Any], size: WidgetSize = WidgetSize.HALF
) -> BaseWidgetInfo:
    layout = {"xaxis": x, "yaxis": y, "legend": {"orientation": "h", "y": -0.2}, "margin": {"t": 30, "r": 20}}
    return plotly_data(title=title, data=traces, layout=layout, size=size)


def _table(parts: list[SliceResult]) -> BaseWidgetInfo:
    return table_data(
        title="Slices",
        column_names=[
            "slice",
            "status",
            "since",
            "clicks",
            "expected",
            "calibration",
            "baseline",
            "calibration error",
            "llp",
        ],
        data=[
            [
                part.name,
                "ALERT" if part.status == "alert" else part.status.replace("_", " "),
                moment(part.since),
                number(part.clicks),
                number(part.sums.expected),
                part.calibration.text(".2f") if part.calibration else number(None),
                number(part.baseline, ".2f"),
                number(part.calibration_error, ".3%"),
                number(part.llp, ".3f"),
            ]
            for part in parts
        ],
    )


def _drift(window: Window) -> BaseWidgetInfo:
    return table_data(
        title="Drift from the training rows",
        column_names=["column", "measure", "now", "on the holdout", "drifted"],
        data=[
            [
                each.column,
                each.measure,
                number(each.value, ".3f"),
                number(each.usual, ".3f"),
                {True: "YES", False: "no", None: "too few hits"}[each.drifted],
            ]
            for each in window.drift
        ],
    )
