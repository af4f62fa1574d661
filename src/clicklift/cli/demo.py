"""`clicklift demo`: the whole loop on a simulated log."""

import shlex
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from clicklift.cli.monitoring import show_monitoring
from clicklift.cli.options import Json, UnusedConfig
from clicklift.cli.output import say, show_json, show_table, step_progress
from clicklift.cli.training import outcome_document, show_outcome
from clicklift.errors import ClickliftError, InputError

if TYPE_CHECKING:
    from clicklift.serving.launch import Server
    from clicklift.simulator.world import World

_ROWS, _ADS, _LATER_ROWS, _DRIFT = 200_000, 2_000, 40_000, 0.65


def demo(
    workspace: Annotated[
        str | None, Option(metavar="DIR", help="A new folder.", show_default="one under ./clicklift-demo")
    ] = None,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Train, promote, serve and monitor a model on a simulated log."""
    from clicklift.components.step import new_run_name
    from clicklift.config import Config
    from clicklift.pipelines import runs
    from clicklift.pipelines.monitoring import check
    from clicklift.serving.launch import serving
    from clicklift.simulator.settings import Drift
    from clicklift.simulator.world import World, write_simulation
    from clicklift.storage import Workspace

    store = Workspace(workspace or f"clicklift-demo/{new_run_name()}")
    if store.names(""):
        raise InputError(f"{store} is not empty. The demo's simulated model needs a workspace of its own.")

    def heading(text: str) -> None:
        say(f"\n{text}", "bold cyan", stderr=json)

    heading(f"1. Training on {_ROWS:,} simulated rows")
    simulated = store.fetch("simulated")
    end = write_simulation(simulated / "training", _ROWS, _ADS).end
    with step_progress() as progress:
        outcome = runs.train(str(simulated / "training" / "log"), store, Config(), progress)
    if not json:
        show_outcome(outcome, store)
    if not outcome.promoted:
        raise ClickliftError(f"The demo's model was rejected: {' '.join(outcome.reasons)}")
    document = {"workspace": store, "run": outcome_document(outcome, store)}

    heading("2. Asking the live endpoint")
    with serving(store) as server:
        document["predict"] = _ask(server, World.load(simulated / "training"), json)

    later = {
        "steady": ("3. Monitoring the next two days of simulated traffic", None),
        "drifted": (f"4. The same days, with {1 - _DRIFT:.0%} fewer clicks", Drift(start=end, factor=_DRIFT)),
    }
    for name, (title, drift) in later.items():
        heading(title)
        write_simulation(
            simulated / name, _LATER_ROWS, _ADS, drift=drift, start=end, duration=timedelta(days=2)
        )
        with step_progress() as progress:
            result, report = check(str(simulated / name / "log"), store, None, progress)
        document[name] = {"status": result.status, "reasons": result.reasons, "report": report}
        if not json:
            show_monitoring(result, report)
    if json:
        show_json(document)
    else:
        say(f"\nServe this model yourself: clicklift serve --workspace {shlex.quote(str(store))}")
        say("Train on your own log:     clicklift run LOG")


def _ask(server: "Server", world: "World", quiet: bool) -> Any:
    """Scores an ad that was shown for a simulated search, and three from the catalogue that were not."""
    import httpx
    import polars as pl

    from clicklift.simulator.settings import DURATION, START

    now = START + DURATION
    shown = next(world.log(2_000, now, timedelta(hours=1))).filter(site="search-en", position=1, is_bot=False)
    row = shown.sort("true_ctr")[len(shown) * 3 // 4]
    catalogue = world.catalogue(now)
    others = catalogue.filter(pl.col("title").str.contains(r"^[ -~]+$")).sample(3, seed=0)
    ads = pl.concat([row.select(catalogue.columns), others]).drop("category")
    context = row.select("timestamp", "query", "user_id", "site")
    request = {"context": context.cast(pl.String).row(0, named=True), "ads": ads.to_dicts()}
    server.wait_until_ready()
    reply = httpx.post(f"{server.url}/predict", json=request, trust_env=False).raise_for_status().json()
    if not quiet:
        say(f"POST {server.url}/predict, for the query {row['query'][0]!r}")
        truths = world.true_ctr(ads.join(context, how="cross"))
        scored = zip(ads["title"], reply["ads"], truths, strict=True)
        show_table(
            ("ad", "predicted CTR", "true CTR (simulated)"),
            ((title, f"{ad['ctr']:.2%}", f"{truth:.2%}") for title, ad, truth in scored),
        )
    return reply
