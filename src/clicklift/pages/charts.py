"""Small inline-SVG charts for pages that extend `base.html`. Values that are not finite are left out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

from markupsafe import Markup

from clicklift.pages.svg import WIDTH, Axis, axis, bottom_axis, colour, left_axis, legend, picture, tag

_LEFT, _RIGHT, _TOP, _BOTTOM = 68, WIDTH - 22, 10, 250
_ROW_HEIGHT = 24
_LONGEST_NAME = 30
_MOST_DOTS = 25

_Point = TypeVar("_Point", bound=tuple[float, ...])


class Line(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]
    band: Sequence[tuple[float, float, float]] = ()  # x, low, high


class Interval(NamedTuple):
    name: str
    value: float
    low: float
    high: float


def lines(
    series: Sequence[Line], x_label: str, y_label: str, *, percent: bool = False, diagonal: bool = False
) -> Markup:
    """Lines with bands. `percent` shows both axes' shares as percentages; `diagonal` marks y = x."""
    series = [Line(line.name, _finite(line.points), _finite(line.band)) for line in series]
    xs = [point[0] for line in series for point in (*line.points, *line.band)]
    ys = [value for line in series for point in (*line.points, *line.band) for value in point[1:]]
    x = axis(xs + ys if diagonal else xs, _LEFT, _RIGHT, percent)
    y = axis(xs + ys if diagonal else ys, _BOTTOM, _TOP, percent)
    parts = _axes(x, y, x_label, y_label)
    if diagonal:
        parts.append(tag("line", x1=_LEFT, y1=_BOTTOM, x2=_RIGHT, y2=_TOP, class_="reference"))
    for i, (name, points, band) in reversed(list(enumerate(series))):  # the first is drawn on top
        outline = [(at, low) for at, low, _ in band] + [(at, high) for at, _, high in reversed(band)]
        parts.append(tag("polygon", points=_path(outline, x, y), fill=colour(i), opacity="0.15"))
        parts.append(
            tag("polyline", points=_path(points, x, y), fill="none", stroke=colour(i), stroke_width=2)
        )
        if len(points) <= _MOST_DOTS:
            for at, value in points:
                hint = tag("title", f"{name}: {at:.4g}, {value:.4g}")
                parts.append(tag("circle", hint, cx=x(at), cy=y(value), r=3, fill=colour(i)))
    names = [line.name for line in series]
    return legend([] if names == [y_label] else names) + picture(
        parts, _BOTTOM, f"{y_label or 'curve'} by {x_label}"
    )


def histograms(edges: Sequence[float], counts: Mapping[str, Sequence[float]], x_label: str) -> Markup:
    """Overlaid histograms on the same n + 1 `edges`, each of n counts and scaled to sum to 100%."""
    shares = {name: [count / (sum(row) or 1) for count in row] for name, row in counts.items()}
    x = axis(edges, _LEFT, _RIGHT)
    y = axis([0, *(share for row in shares.values() for share in row)], _BOTTOM, _TOP, percent=True)
    parts = _axes(x, y, x_label, "share")
    for i, row in enumerate(shares.values()):
        steps = [(edge, share) for ends, share in zip(pairwise(edges), row, strict=True) for edge in ends]
        outline = _path([(edges[0], 0), *steps, (edges[-1], 0)], x, y)
        parts.append(tag("polygon", points=outline, fill=colour(i), fill_opacity="0.3", stroke=colour(i)))
    return legend(list(shares)) + picture(parts, _BOTTOM, f"histogram of {x_label}")


def intervals(rows: Sequence[Interval], label: str, *, reference: float = 0, percent: bool = False) -> Markup:
    """A dot and its interval for each row, beside a dashed line at `reference`."""
    rows = [row for row in rows if math.isfinite(row.value)]
    values = [reference, *(value for row in rows for value in (row.value, row.low, row.high))]
    parts, x, middles, bottom = _named_rows([row.name for row in rows], values, label, percent)
    parts.append(tag("line", x1=x(reference), x2=x(reference), y1=_TOP, y2=bottom, class_="reference"))
    for (_, value, low, high), y in zip(rows, middles, strict=True):
        if math.isfinite(low) and math.isfinite(high):
            parts.append(tag("line", x1=x(low), x2=x(high), y1=y, y2=y, stroke=colour(0), stroke_width=2))
        hint = tag("title", f"{value:.4g} ({low:.4g} to {high:.4g})")
        parts.append(tag("circle", hint, cx=x(value), cy=y, r=4.5, fill=colour(0)))
    return picture(parts, bottom, label)


def bars(values: Mapping[str, float], label: str, *, percent: bool = False) -> Markup:
    """A horizontal bar from 0 for each name, in the order given."""
    values = {name: value for name, value in values.items() if math.isfinite(value)}
    parts, x, middles, bottom = _named_rows(list(values), [0, *values.values()], label, percent)
    for value, y in zip(values.values(), middles, strict=True):
        left, right = sorted((x(0), x(value)))
        hint = tag("title", f"{value:.2%}" if percent else f"{value:.4g}")
        parts.append(tag("rect", hint, x=left, y=y - 7, width=right - left, height=14, rx=2, fill=colour(0)))
    return picture(parts, bottom, label)


def _named_rows(
    names: Sequence[str], values: Sequence[float], label: str, percent: bool
) -> tuple[list[Markup], Axis, list[float], float]:
    """The names and the axis of a chart with a row for each name; the rows' middles; its bottom."""
    shown = [name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…" for name in names]
    left = 20 + 7 * max(map(len, shown), default=0)
    bottom = _TOP + _ROW_HEIGHT * len(names)
    x = axis(values, left, _RIGHT, percent)
    middles = [_TOP + _ROW_HEIGHT * (i + 0.5) for i in range(len(names))]
    parts = bottom_axis(x, label, _TOP, bottom)
    for name, text, y in zip(names, shown, middles, strict=True):
        parts.append(
            tag("text", text, tag("title", name), x=left - 10, y=y + 4, text_anchor="end", class_="name")
        )
    return parts, x, middles, bottom


def _axes(x: Axis, y: Axis, x_label: str, y_label: str) -> list[Markup]:
    return [*bottom_axis(x, x_label, _TOP, _BOTTOM), *left_axis(y, y_label, _LEFT, _RIGHT)]


def _path(points: Iterable[tuple[float, float]], x: Axis, y: Axis) -> str:
    return " ".join(f"{x(at):.1f},{y(value):.1f}" for at, value in points)


def _finite(points: Iterable[_Point]) -> list[_Point]:
    return [point for point in points if all(map(math.isfinite, point))]
