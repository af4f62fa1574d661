"""What commands print. Results go to standard output; progress and errors go to standard error."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from clicklift.components.events import Event

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def _text(content: str, style: str = "") -> Text:
    """Users' text cannot drive the terminal."""
    return Text(_CONTROL.sub("\N{REPLACEMENT CHARACTER}", content), style)


def say(line: str = "", style: str = "", stderr: bool = False) -> None:
    _console(stderr).print(_text(line, style), soft_wrap=True)


def warn(line: str) -> None:
    say(f"Warning: {line}", "yellow", stderr=True)


def fail(message: str, as_json: bool) -> None:
    say(f"Error: {message}", "red", stderr=True)
    if as_json:
        show_json({"error": message})


def show_json(document: Any) -> None:
    print(json.dumps(document, indent=2, default=str, allow_nan=False), flush=True)


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*header, box=None, header_style="bold", pad_edge=False)
    for row in rows:
        table.add_row(*(_text(str(cell)) for cell in row))
    _console().print(table)


def figure(value: float | None, form: str, unit: str = "") -> str:
    return "n/a" if value is None else f"{value:{form}}{unit}"


@contextmanager
def step_progress() -> Iterator[Callable[["Event"], None]]:
    """A line for each finished step, and on a terminal a spinner with those that are running."""
    console = _console(stderr=True)
    console.file = console.file  # holds on to the stream, which the pipeline's runner redirects
    running: dict[str, None] = {}
    with console.status("starting") as status:

        def report(event: "Event") -> None:
            if event.state == "started":
                running[event.step] = None
            else:
                running.pop(event.step, None)
                done = event.state in ("done", "reused")
                took = "reused" if event.state == "reused" else f"{event.seconds:.1f} s"
                mark = Text("✓ ", "green") if done else Text("✗ ", "red")
                line = f"{event.step:<12} {took:>7}  {event.message}" if done else event.step
                console.print(mark + _text(line), soft_wrap=True)
            status.update(", ".join(running))

        yield report
