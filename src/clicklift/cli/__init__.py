"""The `clicklift` command. Each command imports what it needs inside, so that help is instant."""

import signal
import sys

import typer

from clicklift.cli import (
    ads,
    compare,
    counters,
    data,
    demo,
    models,
    monitoring,
    pipeline,
    prune,
    scoring,
    training,
)
from clicklift.cli.output import fail
from clicklift.errors import ClickliftError, InputError

app = typer.Typer(
    help="Turns an ad click log into a served, monitored click-through-rate model that reads text.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo.demo, training.run, scoring.predict, scoring.serve, prune.prune, data.simulate):
    app.command()(command)
app.add_typer(compare.app)
app.add_typer(monitoring.app)
app.add_typer(counters.app, name="counters")
app.add_typer(models.app, name="models")
app.add_typer(ads.app, name="ads")
app.add_typer(pipeline.app, name="pipeline")
app.add_typer(data.importers, name="import")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and drafts are cleaned up
    try:
        app()
    except (ClickliftError, OSError) as error:
        fail(str(error), as_json="--json" in sys.argv)
        sys.exit(2 if isinstance(error, InputError) else 1)
