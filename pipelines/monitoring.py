"""The monitoring pipeline: served or logged rows go in, and a verdict on their calibration comes out."""

from pathlib import Path

from kfp import dsl

from clicklift.components.monitoring import monitor_log, monitor_served, validate_labelled
from clicklift.config import Config, parse_config
from clicklift.errors import ClickliftError, InputError
from clicklift.monitoring.results import Decision, MonitorResult
from clicklift.monitoring.trigger import record_ending, started
from clicklift.pipelines.local import Progress, run_locally
from clicklift.pipelines.runs import train
from clicklift.ranking.bundle import bundle_config
from clicklift.registry.champion import OUTCOME, champion, changes
from clicklift.storage import Workspace


@dsl.pipeline(name="clicklift-monitoring")
def monitoring(workspace: str, log: str = "", config: str = "", run: str = "") -> None:
    """Compares the clicks that were expected with those that came, by window, version and slice.

    Args:
        workspace: Where the champion, the served log and the verdicts are kept.
        log: A file, folder or glob of a labelled log. Without one, the served log is checked, and the
            result's `trigger` says whether a training run is to start.
        config: The text of a clicklift.yaml. If it is empty, the served log is checked with the champion's.
        run: The name of the run's folder in the workspace. One is made up if it is empty.
    """
    with dsl.If(log == ""):
        monitor_served(workspace=workspace, config=config, run=run)
    with dsl.Else():
        monitor_log(
            rows=validate_labelled(log=log, workspace=workspace, config=config, run=run).outputs["rows"]
        )


def check(
    log: str | None, workspace: Workspace, config: Config | None, progress: Progress
) -> tuple[MonitorResult, Path]:
    """The result and Evidently's report. Without a config, the champion's holds.

    If the check of the served log starts a training run, this runs it too.
    """
    config = _config(log, workspace, config)
    preload = ("evidently", "clicklift.feature_repo", "feast") if log else ("evidently",)
    run = run_locally(monitoring, workspace, config, progress, preload=preload, log=log or "")
    result = MonitorResult.model_validate_json(workspace.read(f"runs/{run}/monitor/{OUTCOME}"))
    if result.trigger and result.trigger.start:
        _retrain(workspace, result.trigger, progress)
    return result, workspace.fetch(result.report)


def _config(log: str | None, workspace: Workspace, given: Config | None) -> Config:
    if log and (given or not changes(workspace).latest()[1]):  # a log's own predictions need no champion
        return given or Config()
    champions = bundle_config(workspace.fetch(champion(workspace).bundle))
    if log and champions.negative_rate < 1:
        raise InputError(
            f"The champion's log kept {champions.negative_rate:.0%} of its non-clicks. Give --config, whose "
            "negative_rate says whether this log was sampled too."
        )
    return given or champions


def _retrain(workspace: Workspace, decision: Decision, progress: Progress) -> None:
    trigger = started(workspace, decision)
    try:
        log = "\n".join(workspace.uri(path) for path in trigger.log)
        decision.outcome = train(log, workspace, parse_config(trigger.config), progress)
    except ClickliftError as error:  # the verdict must still be heard
        decision.error = str(error)
    finally:
        record_ending(workspace, decision, decision.outcome)
