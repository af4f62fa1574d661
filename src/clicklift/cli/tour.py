"""What `clicklift demo` does."""

import shlex
import time
from datetime import timedelta
from typing import Any

import httpx
import polars as pl

from clicklift.cli.monitoring import monitoring_document, show_monitoring
from clicklift.cli.output import say, show_json, show_table, step_progress
from clicklift.cli.training import outcome_document, show_outcome
from clicklift.components.step import new_run_name
from clicklift.config import parse_config
from clicklift.errors import ClickliftError, InputError
from clicklift.pipelines.monitoring import check
from clicklift.pipelines.processes import start_preloading
from clicklift.pipelines.runs import SHARED_LIBRARIES, train
from clicklift.registry.champion import Outcome
from clicklift.serving.access import bearer
from clicklift.serving.launch import serving
from clicklift.simulator.settings import DURATION, START, Drift
from clicklift.simulator.traffic import play
from clicklift.simulator.world import World, write_simulation
from clicklift.storage import Workspace

_ROWS, _ADS = 150_000, 1_000
_PERIOD = timedelta(hours=6)  # of each stretch of live traffic
_CONFIG = "feedback: {attribution_window: 0}  # simulated clicks come at once"


class Tour:
    def __init__(self, workspace: str | None, as_json: bool) -> None:
        self._workspace = Workspace(workspace or f"clicklift-demo/{new_run_name()}")
        if self._workspace.names(""):
            raise InputError(
                f"{self._workspace} is not empty. The demo's simulated model needs a workspace of its own."
            )
        self._as_json, self._now, self._part = as_json, START + DURATION, 0
        self._world = World(_ADS, drift=Drift(start=self._now + _PERIOD, vocabulary=1))
        self._document: dict[str, Any] = {"workspace": self._workspace}

    def run(self) -> None:
        start_preloading([*SHARED_LIBRARIES, "evidently"])
        self._heading(f"Training on {_ROWS:,} simulated rows")
        with self._workspace.writing("simulated") as folder:
            write_simulation(folder, _ROWS, _ADS)
        with step_progress() as progress:
            log = str(self._workspace.fetch("simulated/log"))
            outcome = train(log, self._workspace, parse_config(_CONFIG), progress)
        self._document["run"] = outcome_document(outcome, self._workspace)
        self._expect_promotion(outcome)
        with (
            serving(self._workspace) as server,
            httpx.Client(base_url=server.url, headers=bearer(), trust_env=False, timeout=60) as client,
        ):
            self._heading("Asking the live endpoint")
            server.wait_until_ready()
            self._rank(client)
            self._heading("Serving six simulated hours, and monitoring them")
            self._watch(client, "steady", 5_000)
            self._heading("Six more, in which people use new words and tire of the old sales phrases")
            version = self._expect_promotion(self._watch(client, "drifted", 16_000))
            self._heading(f"Six more, once the running server has swapped to version {version}")
            while client.post("/predict", json={"ads": []}).json()["version"] != version:
                time.sleep(0.1)
            self._watch(client, "retrained", 5_000)
        if self._as_json:
            show_json(self._document)
        else:
            at = f"--workspace {shlex.quote(str(self._workspace))}"
            say(f"\nSee the drift:         clicklift dashboard {at}")
            say(f"Serve this model:      clicklift serve {at}")
            say("Train on your own log: clicklift run LOG")

    def _heading(self, text: str) -> None:
        self._part += 1
        say(f"\n{self._part}. {text}", "bold cyan", stderr=self._as_json)

    def _expect_promotion(self, outcome: Outcome | None) -> int:
        if not (outcome and outcome.promoted):
            raise ClickliftError(
                " ".join(["The demo promoted no model.", *(outcome.reasons if outcome else [])])
            )
        if not self._as_json:
            show_outcome(outcome, self._workspace)
        return outcome.version.number

    def _rank(self, client: httpx.Client) -> None:
        searches = self._world.contexts(5_000, self._now, timedelta(minutes=1)).filter(site="search-en")
        search = searches.filter(pl.col("query") == searches["query"].mode().min()).head(1)
        request = {"context": search.cast(pl.String).row(0, named=True), "k": 4}
        reply = self._document["rank"] = client.post("/rank", json=request).raise_for_status().json()
        if not self._as_json:
            say(f"POST {client.base_url}/rank, for the query {search['query'][0]!r}")
            ads = pl.DataFrame(reply["ads"]).join(self._world.catalogue(), "ad_id", maintain_order="left")
            truths = self._world.true_ctr(ads.join(search, how="cross"))
            show_table(
                ("ad", "CPM", "predicted CTR", "true CTR (simulated)"),
                (
                    (ad["title"], f"{ad['cpm']:.0f}", f"{ad['ctr']:.1%}", f"{truth:.1%}")
                    for ad, truth in zip(ads.to_dicts(), truths, strict=True)
                ),
            )

    def _watch(self, client: httpx.Client, name: str, rows: int) -> Outcome | None:
        """Plays the next period's traffic and checks it. Gives the outcome of a run that this started."""
        played = play(client, self._world, rows, self._now, _PERIOD)
        self._now += _PERIOD
        say(
            f"{played.requests:,} requests to /predict, and {played.clicks:,} clicks to /feedback",
            stderr=self._as_json,
        )
        with step_progress() as progress:
            result, report = check(None, self._workspace, None, progress)
        self._document[name] = monitoring_document(result, report, self._workspace)
        if not self._as_json:
            show_monitoring(result, report)
        return result.trigger.outcome if result.trigger else None
