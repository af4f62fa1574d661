"""Feedback to the served log, and new rows to the live counters."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from clicklift.components.step import Artifact, Step, job_of, location, new_job, running
from clicklift.config import Config, parse_config
from clicklift.counters.arrivals import expire_logs, give_log
from clicklift.counters.definition import Definition
from clicklift.counters.live import champions_counters, current_record
from clicklift.data.log import Log
from clicklift.feedback.joined import settle
from clicklift.feedback.labels import Counts
from clicklift.registry.champion import OUTCOME, champion
from clicklift.storage import Workspace


class Update(BaseModel):
    """How a run of the counters pipeline ended."""

    format: Literal[1] = 1
    joined: Counts
    rows: int
    """Those that were counted."""
    skipped: int
    """The rows of a given log whose times are counted already, excluded or in the future."""
    watermark: datetime


def champions_config(workspace: Workspace) -> Config:
    path = f"{champion(workspace).bundle}/config.json"
    return parse_config(workspace.read(path), path)


def join_feedback(workspace: str, config: str, run: str, joined: Artifact) -> None:
    job = new_job(workspace, config, run)
    with running("join", job) as step:
        job.config = config or champions_config(step.workspace).model_dump_json()

        def build(folder: Path) -> str:
            counts = settle(step.workspace, step.config.feedback)
            (folder / OUTCOME).write_text(counts.model_dump_json(), encoding="utf-8")
            return f"{counts.shown:,} of {counts.returned:,} returned ads shown, {counts.clicks:,} clicks"

        step.produce(joined, build)


def update_counters(joined: Artifact, log: str, result: Artifact) -> None:
    with running("counters", job_of(joined)) as step:

        def build(folder: Path) -> str:
            from clicklift.feature_repo.online import update  # Feast takes seconds to import

            definition = champions_counters(step.workspace)
            skipped = _give(step, location(log), definition) if log else 0
            done = Update(
                joined=Counts.model_validate_json((step.folder(joined) / OUTCOME).read_bytes()),
                rows=update(step.workspace, definition, step.config.exclude),
                skipped=skipped,
                watermark=current_record(step.workspace, definition)[1].watermark,
            )
            expire_logs(step.workspace, step.config.feedback.retention)
            (folder / OUTCOME).write_text(done.model_dump_json(), encoding="utf-8")
            return f"{done.rows:,} new rows"

        step.produce(result, build)


def _give(step: Step, log: str, definition: Definition) -> int:
    """Returns how many of the log's good rows are not new."""
    from clicklift.data.validation import validate_log  # Great Expectations takes seconds to import

    with step.workspace.scratch() as out, step.workspace.scratch() as scratch:
        found = validate_log(log, step.config, out, scratch, for_training=False)
        coverage = current_record(step.workspace, definition)[1].coverage
        return found.rows_used - give_log(step.workspace, Log.open(out / "log"), coverage)
