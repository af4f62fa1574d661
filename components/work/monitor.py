"""The served log, or a validated one, to a verdict."""

from functools import partial
from pathlib import Path

from clicklift.components.step import Artifact, job_of, new_job, running
from clicklift.components.work.counters import champions_config
from clicklift.components.work.inputs import FINGERPRINT, log_of
from clicklift.components.work.replay import replay
from clicklift.feedback.joined import settle
from clicklift.monitoring.logs import check_log
from clicklift.monitoring.results import MonitorResult
from clicklift.monitoring.served import check_served, served_state
from clicklift.monitoring.trigger import decide
from clicklift.registry.champion import OUTCOME


def monitor_served(workspace: str, config: str, run: str, result: Artifact) -> None:
    job = new_job(workspace, config, run)
    with running("monitor", job) as step:
        job.config = config or champions_config(step.workspace).model_dump_json()

        def build(folder: Path) -> str:
            settle(step.workspace, step.config.feedback)
            found, check = check_served(step.workspace, step.config.monitor, job.run)
            state = served_state(step.workspace, check)
            found.trigger = decide(step.workspace, found, state, step.config, job.run)
            return _write(found, folder)

        step.produce(result, build)


def monitor_log(rows: Artifact, result: Artifact) -> None:
    with running("monitor", job := job_of(rows)) as step:

        def build(folder: Path) -> str:
            content = (step.folder(rows) / FINGERPRINT).read_text()
            scorer = partial(replay, step.workspace, step.config)
            log = log_of(step, rows)
            return _write(
                check_log(log, job.log, content, step.workspace, step.config, job.run, scorer), folder
            )

        step.produce(result, build)


def _write(found: MonitorResult, folder: Path) -> str:
    (folder / OUTCOME).write_text(found.model_dump_json(exclude_computed_fields=True), encoding="utf-8")
    return f"{found.new_rows:,} new rows in {found.new_windows:,} windows: {found.status.replace('_', ' ')}"
