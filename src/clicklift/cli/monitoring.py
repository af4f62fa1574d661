"""The commands that watch the champion."""

from pathlib import Path
from typing import TYPE_CHECKING

from typer import Typer

from clicklift import DEFAULT_WORKSPACE
from clicklift.cli.options import ConfigFile, Json, Log, WorkspaceDir
from clicklift.cli.output import say, show_json, step_progress

if TYPE_CHECKING:
    from clicklift.monitoring.results import MonitorResult

app = Typer()


@app.command()
def monitor(
    log: Log, workspace: WorkspaceDir = DEFAULT_WORKSPACE, config: ConfigFile = None, json: Json = False
) -> None:
    """Check whether the champion's CTRs still match the clicks of a labelled log."""
    from clicklift.config import load_config
    from clicklift.pipelines.monitoring import check
    from clicklift.storage import Workspace

    with step_progress() as progress:
        result, report = check(log, Workspace(workspace), load_config(config), progress)
    if json:
        show_json(result.model_dump(mode="json", exclude={"format"}) | {"report": report})
    else:
        show_monitoring(result, report)


def show_monitoring(result: "MonitorResult", report: Path) -> None:
    headline, style = {
        "ok": ("Calibration holds.", "bold green"),
        "alert": ("Alert: calibration has drifted.", "bold red"),
        "not_enough_data": ("Not enough data to judge.", "bold yellow"),
    }[result.status]
    say(headline, style)
    for reason in result.reasons[:5]:
        say(f"  - {reason}")
    if len(result.reasons) > 5:
        say(f"  and {len(result.reasons) - 5} more")
    say(f"  Report: {report}")
