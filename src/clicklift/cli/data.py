"""The commands that make logs: `simulate` and `import`."""

import shlex
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from clicklift.cli.options import Json, UnusedConfig, UnusedWorkspace
from clicklift.cli.output import say, show_json
from clicklift.errors import InputError

if TYPE_CHECKING:
    from clicklift.importers.output import Imported

importers = Typer(help="Turn a public data set into a log and its config.", no_args_is_help=True)

Out = Annotated[Path, Option(metavar="DIR", help="The folder to write into.")]
Source = Annotated[Path, Argument(metavar="SRC", help="The folder of the unpacked data set.")]
Seed = Annotated[int, Option(min=0)]


def simulate(
    out: Out,
    rows: Annotated[int, Option(min=1)] = 1_000_000,
    ads: Annotated[int, Option(min=10)] = 10_000,
    seed: Seed = 0,
    users: Annotated[int | None, Option(min=1, show_default="16 for each ad")] = None,
    from_day: Annotated[float, Option(min=0, help="Start this many days later in the same world.")] = 0,
    days: Annotated[float, Option(min=0, max=3650, help="How long the log is.")] = 14,
    drift: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE",
            help="A change: day=10, factor=0.8, vocabulary=0.5, site=news-en. Repeat for each key.",
        ),
    ] = None,
    workspace: UnusedWorkspace = None,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Write a simulated log to DIR/log, and its catalogue to DIR/ads.parquet."""
    from pydantic import ValidationError

    from clicklift.settings import describe_problems
    from clicklift.simulator.settings import START, Drift
    from clicklift.simulator.world import write_simulation

    change = None
    if drift:
        given = {key: value for key, _, value in (part.partition("=") for part in drift)}
        try:
            change = Drift.model_validate(
                {"start": START + timedelta(float(given.pop("day", from_day)))} | given
            )
        except ValueError as error:
            problem = describe_problems(error) if isinstance(error, ValidationError) else "day takes a number"
            raise InputError(f"--drift: {problem}") from error
    made = write_simulation(
        out,
        rows,
        ads,
        seed,
        users=users,
        drift=change,
        start=START + timedelta(from_day),
        duration=timedelta(days),
    )
    if json:
        show_json(made.model_dump(mode="json", exclude={"format"}) | {"log": (out / "log").resolve()})
    else:
        say(f"Wrote {made.rows:,} simulated rows with {made.clicks:,} clicks.")
        say(f"Next: clicklift run {shlex.quote(str(out / 'log'))}")


@importers.command()
def mind(
    source: Source,
    out: Out,
    workspace: UnusedWorkspace = None,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Microsoft's news clicks. A user's last 20 titles stand for the query."""
    from clicklift.importers.mind import import_mind

    _report(import_mind(source, out), json)


@importers.command()
def kdd2012(
    source: Source,
    out: Out,
    workspace: UnusedWorkspace = None,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Search ads from KDD Cup 2012, track 2. Timestamps are made up."""
    from clicklift.importers.kdd2012 import import_kdd2012

    _report(import_kdd2012(source, out), json)


@importers.command()
def beir(
    source: Source,
    out: Out,
    positive_rate: Annotated[float, Option(help="The share of rows that are clicks.")] = 0.07,
    seed: Seed = 0,
    workspace: UnusedWorkspace = None,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Pseudo-clicks from a retrieval data set in BEIR's layout. Timestamps are made up."""
    from clicklift.importers.beir import import_beir

    _report(import_beir(source, out, positive_rate, seed), json)


def _report(imported: "Imported", as_json: bool) -> None:
    if as_json:
        show_json(asdict(imported))
        return
    say(f"Wrote {imported.rows:,} rows with {imported.clicks:,} clicks.")
    for note in imported.notes:
        say(note)
    say(f"Next: {shlex.join(['clicklift', 'run', str(imported.log), '--config', str(imported.config)])}")
