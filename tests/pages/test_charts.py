import math
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clicklift.pages import charts, render
from clicklift.pages.svg import axis
from markup import HOSTILE


def parse(chart):
    return ElementTree.fromstring(f"<div>{chart}</div>")


def every_chart(name, value):
    return [
        charts.lines([charts.Line(name, [(0, 1), (1, value)], [(0, 0, 2), (1, value, 3)])], name, name),
        charts.intervals([charts.Interval(name, 1, value, 2), charts.Interval("b", value, 0, 2)], name),
        charts.bars({name: 1, "b": value}, name),
        charts.histograms([0, 1, 2], {name: [3, 1], "empty": [0, 0]}, name),
    ]


@pytest.mark.parametrize("chart", every_chart(HOSTILE, 1), ids=["lines", "intervals", "bars", "histograms"])
def test_names_stay_text(chart):
    assert parse(chart).find(".//img") is None
    assert HOSTILE in parse(chart).itertext()


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_undefined_values_are_not_drawn(value):
    for chart in every_chart("a", value):
        coordinates = " ".join(" ".join(part.attrib.values()) for part in parse(chart).iter())
        assert "nan" not in coordinates
        assert "inf" not in coordinates


def test_bars_are_in_proportion_and_start_at_zero():
    up, down = (bar.attrib for bar in parse(charts.bars({"up": 3, "down": -1}, "gain")).iter("rect"))
    assert float(up["width"]) == pytest.approx(3 * float(down["width"]), abs=0.3)
    assert float(down["x"]) + float(down["width"]) == pytest.approx(float(up["x"]), abs=0.2)


def test_a_calibrated_point_lies_on_the_diagonal():
    chart = parse(charts.lines([charts.Line("a", [(0.5, 0.5), (0, 1)])], "x", "y", diagonal=True))
    diagonal, dot = chart.find(".//line[@class='reference']").attrib, chart.find(".//circle").attrib
    assert float(dot["cx"]) == (float(diagonal["x1"]) + float(diagonal["x2"])) / 2
    assert float(dot["cy"]) == (float(diagonal["y1"]) + float(diagonal["y2"])) / 2


@given(st.lists(st.floats(-1e9, 1e9), max_size=4), st.booleans())
def test_an_axis_holds_its_values_under_a_few_distinct_ticks(values, percent):
    made = axis(values, 0, 100, percent)
    labels = [label for _, label in made.ticks()]
    assert all(-0.01 <= made(value) <= 100.01 for value in values)
    assert 2 <= len(set(labels)) == len(labels) <= 8


def test_the_base_page_forbids_scripts_and_other_hosts():
    assert "default-src 'none'" in render("base.html")
