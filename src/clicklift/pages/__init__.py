"""Self-contained HTML pages: the templates in this folder, and charts to put in them."""

import math
from typing import Any

import jinja2

UNDEFINED = "–"


def number(value: float | None, form: str = ",.0f") -> str:
    """A number in a `format` form, or a dash where it is undefined. Templates use it as a filter.

    >>> number(12345), number(0.0312, ".2%"), number(None)
    ('12,345', '3.12%', '–')
    """
    return UNDEFINED if value is None or not math.isfinite(value) else format(value, form)


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__, "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters["number"] = number


def render(template: str, **values: Any) -> str:
    """Fills a template of this folder. Every value is escaped, except a chart."""
    return _environment.get_template(template).render(**values)
