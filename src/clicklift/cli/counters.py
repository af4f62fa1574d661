"""`clicklift counters`: the live counters."""

from typing import Annotated

from typer import Argument, Typer

from clicklift import DEFAULT_WORKSPACE
from clicklift.cli.options import ConfigFile, Json, UnusedConfig, WorkspaceDir
from clicklift.cli.output import say, show_json, show_table, step_progress, warn

app = Typer(help="Keep the champion's click counters fresh.", no_args_is_help=True)

_MINUTE = "%Y-%m-%d %H:%M UTC"


@app.command()
def update(
    log: Annotated[str | None, Argument(help="A labelled log of your own, if any.", metavar="[LOG]")] = None,
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Join served ads with their feedback, and count the new rows. Run it hourly."""
    from clicklift.config import load_config
    from clicklift.pipelines.counters import refresh
    from clicklift.storage import Workspace

    with step_progress() as progress:
        done = refresh(log, Workspace(workspace), load_config(config), progress)
    if done.joined.warning:
        warn(done.joined.warning)
    if json:
        return show_json(done.model_dump(mode="json", exclude={"format"}))
    say(f"Counted {done.rows:,} rows. The counters reach {done.watermark:{_MINUTE}}.", "bold green")
    if done.skipped:
        say(f"  Skipped {done.skipped:,} rows whose times are counted already, excluded or in the future.")
    if found := [f"{count:,} {name.replace('_', ' ')}" for name, count in done.joined if count]:
        say(f"  Served log: {', '.join(found)}.")
    return None


@app.command()
def rebuild(
    workspace: WorkspaceDir = DEFAULT_WORKSPACE, config: ConfigFile = None, json: Json = False
) -> None:
    """Count the champion's log and all later rows anew, without the times under `exclude`."""
    from clicklift.components.work.counters import champions_config
    from clicklift.config import load_config
    from clicklift.counters.live import champions_counters
    from clicklift.data.log import Log
    from clicklift.feature_repo import online
    from clicklift.registry.champion import champion
    from clicklift.storage import Workspace

    place = Workspace(workspace)
    version, settings = champion(place), load_config(config) or champions_config(place)
    log = Log.open(place.fetch(f"{version.rows}/log"))
    online.rebuild(place, champions_counters(place), log, version.counters, settings.exclude)
    show(workspace, json=json)


@app.command()
def show(
    workspace: WorkspaceDir = DEFAULT_WORKSPACE, config: UnusedConfig = None, json: Json = False
) -> None:
    """Show how far the live counters reach, and what the served log holds."""
    from clicklift.counters.live import champions_counters, current_record, open_table
    from clicklift.feedback.joined import LOG, settled
    from clicklift.feedback.labels import Counts
    from clicklift.storage import Workspace

    place = Workspace(workspace)
    definition = champions_counters(place)
    _, record = current_record(place, definition)
    layers = open_table(place, record, definition).layers
    sizes = {entity.name: [len(layer.keys) for layer in each] for entity, each in layers.items()}
    served = sum((batch.counts for batch in settled(place)), Counts())
    if json:
        reach = record.model_dump(mode="json", include={"watermark", "newest"})
        coverage = record.coverage.model_dump(mode="json", include={"seeded_until", "excluded"})
        return show_json(reach | coverage | {"layers": sizes, "served": served.model_dump()})
    say(
        f"The counters reach {record.watermark:{_MINUTE}}; the newest row is of {record.newest:{_MINUTE}}.",
        "bold",
    )
    for period in record.coverage.excluded:
        start, end = (f"{time:{_MINUTE}}" if time else "any time" for time in (period.start, period.end))
        say(f"  Excluded: from {start} to {end}")
    show_table(
        ["entity", "keys in each layer"],
        ((name, " + ".join(f"{n:,}" for n in each)) for name, each in sizes.items()),
    )
    if served.returned:
        say(f"\nThe served log, in {place}/{LOG}:", "bold")
        show_table(["", "count"], ((name.replace("_", " "), f"{count:,}") for name, count in served))
    return None
