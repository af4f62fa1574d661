"""`clicklift ads`: the catalogue."""

from typing import Annotated

from typer import Argument, Typer

from clicklift import DEFAULT_WORKSPACE
from clicklift.cli.options import ConfigFile, Json, UnusedConfig, WorkspaceDir
from clicklift.cli.output import say, show_json, warn

app = Typer(help="Replace or show the catalogue that /rank picks from.", no_args_is_help=True)


@app.command()
def load(
    file: Annotated[
        str, Argument(help="One row an ad, with the log's names for its columns.", metavar="FILE")
    ],
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Replace the catalogue. Running servers follow within seconds."""
    from clicklift.catalogue.source import read_catalogue
    from clicklift.catalogue.store import replace_catalogue
    from clicklift.config import load_config
    from clicklift.ranking.bundle import Bundle
    from clicklift.registry.champion import champion
    from clicklift.storage import Workspace

    store = Workspace(workspace)
    version = champion(store)
    bundle = Bundle.load(store.fetch(version.bundle))
    ads = read_catalogue(file, bundle.config.read_as(load_config(config)))
    catalogue = replace_catalogue(store, version, bundle, ads, file)
    unknown = [name for name in bundle.schema.fields.ad if not catalogue.ads[name].count()]
    if unknown:
        warn(f"The model also reads {', '.join(unknown)}. The ads lack them, so they count as unknown.")
    if json:
        show_json({"ads": ads.height, "encoded": catalogue.encoded, "unknown": unknown})
    else:
        say(f"The catalogue has {ads.height:,} ads, of which {catalogue.encoded:,} had to be encoded.")


@app.command()
def show(
    workspace: WorkspaceDir = DEFAULT_WORKSPACE, config: UnusedConfig = None, json: Json = False
) -> None:
    """The live catalogue's size and origin, and the columns that a request can filter on."""
    from clicklift.catalogue.store import Pairing
    from clicklift.ranking.bundle import Bundle
    from clicklift.storage import Workspace

    store = Workspace(workspace)
    live = Pairing.live(store)
    catalogue, loaded = live.open(store, Bundle.load(store.fetch(live.version.bundle))), live.load
    count, columns = catalogue.ads.height, list(catalogue.groups)
    if json:
        origin = loaded.model_dump(mode="json", include={"source", "who", "when"}) if loaded else {}
        show_json({"catalogue": live.name, "ads": count, "columns": columns} | origin)
        return
    if loaded:
        say(
            f"{count:,} ads from {loaded.source}, loaded by {loaded.who} at {loaded.when:%Y-%m-%d %H:%M} UTC."
        )
    else:
        say(f"{count:,} ads, as last seen in the log of version {live.version.number}.")
    say(f"Requests can filter and exclude by {', '.join(columns)}.")
