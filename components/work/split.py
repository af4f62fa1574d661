"""Validated rows to the cuts in time."""

from pathlib import Path

from clicklift.components.step import Artifact, job_of, path_of, running
from clicklift.components.work.inputs import SPLIT, log_of
from clicklift.data.split import split_log
from clicklift.signals import signal_type
from clicklift.signals._training import TrainingSettings

NO_SIGNAL = "no_signal"
"""Stands in where none applies, since KFP cannot collect the outputs of a loop over nothing."""


def split(rows: Artifact, cuts: Artifact, trainers: int) -> list[str]:
    """A neural signal's name is followed by one for each further trainer: `dssm`, `dssm-1`, `dssm-2`."""
    with running("split", job_of(rows)) as step:
        config, log = step.config, log_of(step, rows)

        def build(folder: Path) -> str:
            found = split_log(log, config.split, config.seed)
            (folder / SPLIT).write_text(found.model_dump_json(indent=2))
            start, held = found.holdout_from, found.holdout(log).totals
            return f"holdout from {start:%Y-%m-%d %H:%M}: {held.rows:,} rows, {held.clicks:,} clicks"

        step.produce(
            cuts, build, decided_by=[path_of(rows), config.split.model_dump_json(), str(config.seed)]
        )
        has_text = log.fields.context_text or log.fields.ad_text
        names = [name for name in config.signals if has_text and signal_type(name).applies(log.fields)]
        pods = {name: trainers if isinstance(config.signals[name], TrainingSettings) else 1 for name in names}
        tasks = [f"{name}-{pod}" if pod else name for name in names for pod in range(pods[name])]
        return tasks or [NO_SIGNAL]
