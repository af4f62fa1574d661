"""The commands that watch the champion."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from clicklift import DEFAULT_WORKSPACE
from clicklift.cli.options import ConfigFile, Json, UnusedConfig, WorkspaceDir
from clicklift.cli.output import fail, say, show_json, step_progress
from clicklift.cli.training import outcome_document, show_outcome

if TYPE_CHECKING:
    from clicklift.monitoring.results import MonitorResult
    from clicklift.storage import Workspace

app = Typer()


@app.command()
def monitor(
    log: Annotated[
        str | None,
        Argument(
            help="A labelled log: a file, folder or glob.", metavar="[LOG]", show_default="the served log"
        ),
    ] = None,
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Check whether predicted CTRs still match clicks. Sustained drift of the served log starts a run."""
    from clicklift.config import load_config
    from clicklift.errors import InputError
    from clicklift.pipelines.monitoring import check
    from clicklift.storage import Workspace

    if log is not None and not log.strip():  # an unset shell variable must not start a training run
        raise InputError("LOG is empty. Name a log, or leave it out to check the served one.")
    store = Workspace(workspace)
    with step_progress() as progress:
        result, report = check(log, store, load_config(config), progress)
    if json:
        show_json(monitoring_document(result, report, store))
    else:
        show_monitoring(result, report)
        if result.trigger and result.trigger.outcome:
            show_outcome(result.trigger.outcome, store)
    if result.trigger and result.trigger.error:
        fail(f"The training run failed. {result.trigger.error}", as_json=False)
        raise Exit(1)


@app.command()
def dashboard(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Serve Evidently's UI with the monitor's verdicts over time, to this machine alone."""
    from clicklift.monitoring.dashboard import serve_dashboard
    from clicklift.storage import Workspace

    def announce(url: str) -> None:
        if json:
            show_json({"url": url})
        else:
            say(f"The dashboard is at {url}\nCtrl-C stops it.")

    with suppress(KeyboardInterrupt):
        serve_dashboard(Workspace(workspace), port, announce)


def monitoring_document(result: "MonitorResult", report: Path, workspace: "Workspace") -> dict[str, Any]:
    inner = {"sums": True, "p_value": True}
    window: Any = {"sums": True, "min_shift": True, "overall": inner, "slices": {"__all__": inner}}
    document = result.model_dump(
        mode="json", exclude={"format": True, "window": window, "trigger": {"number"}}
    )
    if result.trigger and result.trigger.outcome:
        document["trigger"]["outcome"] = outcome_document(result.trigger.outcome, workspace)
    return document | {"report": report}


def show_monitoring(result: "MonitorResult", report: Path) -> None:
    from clicklift.monitoring.results import headline

    colour = {"ok": "green", "alert": "red", "not_enough_data": "yellow"}[result.status]
    say(f"{headline(result.status, result.tracking_fault)}.", f"bold {colour}")
    for reason in result.reasons:
        say(f"  - {reason}")
    if result.trigger:
        say(f"  Training: {'started' if result.trigger.start else 'not started'}. {result.trigger.reason}")
    say(f"  Report: {report}")
