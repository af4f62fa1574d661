"""`clicklift compare`: what each signal adds."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option, Typer

from clicklift import DEFAULT_WORKSPACE
from clicklift.cli.options import ConfigFile, Json, Log, WorkspaceDir
from clicklift.cli.output import figure, say, show_json, show_table, step_progress

if TYPE_CHECKING:
    from clicklift.evaluation.bootstrap import Estimate
    from clicklift.evaluation.comparison import SignalComparison
    from clicklift.evaluation.results import Comparison, Scores

app = Typer()

_METRICS = {"llp": ".4f", "auc": ".3f", "in_hit_auc": ".3f"}


@app.command()
def compare(
    log: Log,
    signal: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A signal to compare; repeat it for more.",
            show_default="the config's, else every cheap one that needs no download",
        ),
    ] = None,
    clicks: Annotated[str, Option(metavar="TABLE", help="As for `run`.")] = "",
    ads: Annotated[str, Option(metavar="TABLE", help="As for `run`.")] = "",
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Measure which text signals are worth serving, on rows before the holdout. Nothing live changes."""
    from clicklift.config import Config, load_config
    from clicklift.pipelines.comparison import run_comparison, with_signals
    from clicklift.storage import Workspace

    settings = with_signals(load_config(config) or Config(), signal or [])
    with step_progress() as progress:
        found, report = run_comparison(log, Workspace(workspace), settings, progress, clicks, ads)
    if json:
        show_json(_document(found, report))
    else:
        _show(found, report)


def _document(found: "SignalComparison", report: Path) -> dict[str, Any]:
    return found.model_dump(mode="json", include={"judged_from", "holdout_from", "suggested", "skipped"}) | {
        "clicks": found.together.size.clicks,
        "without_text": _metrics(found.together.old),
        "with_suggested": _figures(found.together),
        "signals": [
            worth.model_dump(include={"name", "costly", "training_seconds", "ms_per_1000"})
            | {"alone": _figures(worth.alone), "added": _figures(worth.added)}
            for worth in found.signals
        ],
        "report": report,
    }


def _metrics(scores: "Scores") -> dict[str, Any]:
    return {name: (found := getattr(scores, name)) and found.value for name in _METRICS}


def _figures(compared: "Comparison") -> dict[str, Any]:
    delta = compared.delta_llp
    return _metrics(compared.new) | {
        "delta_llp": delta and delta.value,
        "delta_llp_interval": delta and [delta.low, delta.high],
    }


def _cells(scores: "Scores", delta: "Estimate | None" = None) -> list[str]:
    llp, *aucs = (figure(value, _METRICS[name]) for name, value in _metrics(scores).items())
    return [llp, f"{delta.value:+.1f} ({delta.low:+.1f} to {delta.high:+.1f})" if delta else "", *aucs]


def _show(found: "SignalComparison", report: Path) -> None:
    header, together = ["llp", "Δllp, % (95%)", "AUC", "in-hit"], found.together
    rows = [["without text", *_cells(together.old)]]
    rows += [[f"+ {worth.name}", *_cells(worth.added.new, worth.added.delta_llp)] for worth in found.signals]
    if len(found.suggested) > 1:
        rows.append(["+ suggested", *_cells(together.new, together.delta_llp)])
    rows += [
        [f"{worth.name} alone", *_cells(worth.alone.new, worth.alone.delta_llp)] for worth in found.signals
    ]
    say()
    show_table(["stack", *header], rows)
    say()
    show_table(
        ["signal", "training, s", "ms per 1,000 candidates"],
        (
            [worth.name, f"{worth.training_seconds:,.1f}", f"{worth.ms_per_1000:,.2f}"]
            for worth in found.signals
        ),
    )
    say()
    if found.suggested:
        say(f"Suggested: signals: [{', '.join(found.suggested)}]", "bold green")
    else:
        say("No signal adds significantly to the stack.", "bold yellow")
    if found.skipped:
        say(f"  Skipped, since the log lacks the texts they read: {', '.join(found.skipped)}")
    say(
        f"  Judged on {together.size.clicks:,} clicks from {found.judged_from:%Y-%m-%d %H:%M} UTC. "
        f"The holdout, from {found.holdout_from:%Y-%m-%d %H:%M}, was not used."
    )
    say(f"  Report: {report}")
