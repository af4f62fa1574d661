"""The parts that charts are drawn from: escaped elements, axes with round ticks, a frame and a legend."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

WIDTH = 520
_COLOURS = 6  # --c0 to --c5 in base.html


def tag(name: str, *children: str, **attributes: str | float) -> Markup:
    """An element whose text and attributes are escaped.

    >>> print(tag("text", "a < b", x=1.234, class_="name", text_anchor="end"))
    <text x="1.2" class="name" text-anchor="end">a &lt; b</text>
    """
    written = Markup().join(
        Markup(' {}="{}"').format(
            key.rstrip("_").replace("_", "-"), value if isinstance(value, str) else f"{value:.1f}"
        )
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, written, Markup().join(children))


def colour(index: int) -> str:
    return f"var(--c{index % _COLOURS})"


@dataclass(frozen=True)
class Axis:
    """Maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    step: float
    percent: bool

    def __call__(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)

    def ticks(self) -> list[tuple[float, str]]:
        """Each tick's pixel and label."""
        scale, unit = (100, "%") if self.percent else (1, "")
        decimals = max(0, -math.floor(math.log10(self.step * scale) + 1e-9))
        values = (i * self.step for i in range(round(self.low / self.step), round(self.high / self.step) + 1))
        return [(self(value), f"{value * scale:,.{decimals}f}{unit}") for value in values]


def axis(values: Iterable[float], start: float, end: float, percent: bool = False) -> Axis:
    """An axis that holds the finite values and ends on round ticks.

    >>> [label for _, label in axis([0.012, 0.049], 0, 100, percent=True).ticks()]
    ['1%', '2%', '3%', '4%', '5%']
    """
    finite = [value for value in values if math.isfinite(value)] or [0, 1]
    low, high = min(finite), max(finite)
    if math.isclose(low, high, rel_tol=1e-9, abs_tol=1e-12):
        margin = abs(low) / 10 if abs(low) > 1e-9 else 1
        low, high = low - margin, high + margin
    rough = (high - low) / 6
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough * (1 - 1e-9))
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return Axis(first * step, last * step, start, end, step, percent)


def bottom_axis(x: Axis, label: str, top: float, bottom: float) -> list[Markup]:
    parts = [tag("text", label, x=(x.start + x.end) / 2, y=bottom + 36, text_anchor="middle")]
    for pixel, text in x.ticks():
        parts.append(tag("line", x1=pixel, x2=pixel, y1=top, y2=bottom, class_="rule"))
        parts.append(tag("text", text, x=pixel, y=bottom + 17, text_anchor="middle"))
    return parts


def left_axis(y: Axis, label: str, left: float, right: float) -> list[Markup]:
    parts = [
        tag("text", label, x=-(y.start + y.end) / 2, y=12, transform="rotate(-90)", text_anchor="middle")
    ]
    for pixel, text in y.ticks():
        parts.append(tag("line", x1=left, x2=right, y1=pixel, y2=pixel, class_="rule"))
        parts.append(tag("text", text, x=left - 7, y=pixel + 4, text_anchor="end"))
    return parts


def picture(parts: Iterable[Markup], bottom: float, label: str) -> Markup:
    """The whole drawing, with room for an axis under `bottom`. `label` is what a screen reader says."""
    return tag("svg", *parts, viewBox=f"0 0 {WIDTH} {bottom + 42:.0f}", role="img", aria_label=label)


def legend(names: Sequence[str]) -> Markup:
    keys = (tag("span", tag("i", style=f"background:{colour(i)}"), name) for i, name in enumerate(names))
    return tag("div", *keys, class_="legend")
