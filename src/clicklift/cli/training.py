"""`clicklift run`, and how a version is shown."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from clicklift import DEFAULT_WORKSPACE
from clicklift.cli.options import ConfigFile, Json, Log, WorkspaceDir
from clicklift.cli.output import figure, say, show_json, step_progress, warn

if TYPE_CHECKING:
    from clicklift.registry.champion import Outcome, Version
    from clicklift.storage import Workspace


def run(
    log: Log,
    clicks: Annotated[str, Option(metavar="TABLE", help="The clicks, if LOG holds only impressions.")] = "",
    ads: Annotated[
        str, Option(metavar="TABLE", help="The ads' texts and attributes, if LOG lacks them.")
    ] = "",
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Train a model on a click log, and promote it if it passes the gate."""
    from clicklift.config import Config, load_config
    from clicklift.data.summary import ValidationSummary
    from clicklift.pipelines.runs import train
    from clicklift.storage import Workspace

    store, settings = Workspace(workspace), load_config(config) or Config()
    with step_progress() as progress:
        outcome = train(log, store, settings, progress, clicks, ads)
    for warning in ValidationSummary.open(store.fetch(outcome.version.rows)).warnings:
        warn(warning)
    if json:
        show_json(outcome_document(outcome, store))
    else:
        show_outcome(outcome, store)


def version_document(version: "Version", workspace: "Workspace") -> dict[str, Any]:
    from clicklift.registry.champion import PREDICTIONS, REPORT

    paths = {
        "report": f"{version.evaluation}/{REPORT}",
        "predictions": f"{version.evaluation}/{PREDICTIONS}",
        "validation_report": f"{version.rows}/validation.html",
        "bundle": version.bundle,
    }
    facts = version.model_dump(mode="json", exclude={"format", "number", "rows", "counters", "evaluation"})
    return {"version": version.number} | facts | {name: workspace.fetch(path) for name, path in paths.items()}


def outcome_document(outcome: "Outcome", workspace: "Workspace") -> dict[str, Any]:
    ending = outcome.model_dump(include={"promoted", "reasons", "champion"})
    return ending | version_document(outcome.version, workspace) | ending


def show_outcome(outcome: "Outcome", workspace: "Workspace") -> None:
    number = outcome.version.number
    say()
    if outcome.promoted:
        say(f"Version {number} is the champion.", "bold green")
    else:
        standing = (
            f"Version {outcome.champion} stays champion." if outcome.champion else "There is no champion."
        )
        say(f"Version {number} was not promoted. {standing}", "bold yellow")
    show_version(outcome.version, outcome.reasons, workspace)


def show_version(version: "Version", reasons: list[str], workspace: "Workspace") -> None:
    for reason in reasons:
        say(f"  - {reason}")
    figures = {
        "llp": figure(version.llp, ".4f"),
        "Δllp against the champion": figure(version.delta_llp, "+.2f", "%"),
        "text lift": figure(version.text_lift, "+.2f", "%"),
        "base CTR": figure(version.base_ctr, ".3%"),
    }
    say("  " + " · ".join(f"{name} {value}" for name, value in figures.items() if value != "n/a"))
    say(f"  Report: {version_document(version, workspace)['report']}")
