"""The monitoring pipeline: a labelled log goes in, and a verdict on the champion's calibration comes out."""

from pathlib import Path

from kfp import dsl

from clicklift.components.monitoring import monitor
from clicklift.components.training import validate
from clicklift.config import Config
from clicklift.errors import InputError
from clicklift.monitoring.results import MonitorResult
from clicklift.pipelines.local import Progress, run_locally
from clicklift.ranking.bundle import bundle_config
from clicklift.registry.champion import OUTCOME, REPORT, champion
from clicklift.storage import Workspace


@dsl.pipeline(name="clicklift-monitoring")
def monitoring(log: str, workspace: str, config: str = "{}", run: str = "") -> None:
    """Compares the clicks that the champion expects with those that a log has."""
    monitor(rows=validate(log=log, workspace=workspace, config=config, run=run).outputs["rows"])


def check(
    log: str, workspace: Workspace, config: Config | None, progress: Progress
) -> tuple[MonitorResult, Path]:
    """The result and Evidently's report. Without a config, the log is read as the champion's was."""
    champions = bundle_config(workspace.fetch(champion(workspace).bundle))
    if config is None and champions.negative_rate < 1:
        raise InputError(
            f"The champion's log kept {champions.negative_rate:.0%} of its non-clicks. Give --config, whose "
            "negative_rate says whether this log was sampled too."
        )
    folder = f"runs/{run_locally(monitoring, workspace, config or champions, progress, log=log)}/monitor"
    return MonitorResult.model_validate_json(workspace.read(f"{folder}/{OUTCOME}")), workspace.fetch(
        f"{folder}/{REPORT}"
    )
