"""Each pipeline as a function that runs it here and returns what it found."""

from pathlib import Path

from clicklift.config import Config
from clicklift.data.sources import source_files
from clicklift.errors import InputError
from clicklift.monitoring.results import MonitorResult
from clicklift.pipelines.local import Progress, run_locally
from clicklift.pipelines.monitoring import monitoring
from clicklift.pipelines.training import training
from clicklift.ranking.bundle import bundle_config
from clicklift.registry.champion import OUTCOME, REPORT, Outcome, champion
from clicklift.storage import Workspace


def train(log: str, workspace: Workspace, config: Config, progress: Progress) -> Outcome:
    run = run_locally(training, _located(log), workspace, config, progress)
    return Outcome.model_validate_json(workspace.read(f"runs/{run}/promote/{OUTCOME}"))


def monitor(log: str, workspace: Workspace, config: Config | None, progress: Progress) -> tuple[MonitorResult, Path]:
    """The result and Evidently's report. Without a config, the log is read as the champion's was."""
    champions = bundle_config(workspace.fetch(champion(workspace).bundle))
    if config is None and champions.negative_rate < 1:
        raise InputError(
            f"The champion's log kept {champions.negative_rate:.0%} of its non-clicks. Give --config, whose "
            "negative_rate says whether this log was sampled too."
        )
    folder = f"runs/{run_locally(monitoring, _located(log), workspace, config or champions, progress)}/monitor"
    return MonitorResult.model_validate_json(workspace.read(f"{folder}/{OUTCOME}")), workspace.fetch(f"{folder}/{REPORT}")


def _located(log: str) -> str:
    """Refuses a log that is not there before any step starts."""
    source_files(log)
    return str(Path(log).expanduser().absolute())
