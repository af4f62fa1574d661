"""Validated rows to one fitted signal and its out-of-time columns, and those to the stack's examples."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import polars as pl

from clicklift.components.step import Artifact, Step, job_of, name_of, path_of, running
from clicklift.components.work.featurize import definition_of
from clicklift.components.work.inputs import log_of, split_of
from clicklift.components.work.split import NO_SIGNAL
from clicklift.data.sources import fingerprint
from clicklift.ranking.examples import Examples
from clicklift.settings import Settings
from clicklift.signals import signal_type
from clicklift.signals._folds import fit_forward
from clicklift.signals._training import TrainingSettings
from clicklift.signals.protocol import Signal

_SCORED, _SECONDS = "scored.parquet", "seconds.txt"

_Fitted = tuple[Signal, pl.DataFrame]


class Trained(NamedTuple):
    signal: Signal
    scored: pl.DataFrame
    seconds: float


def train_signal(task: str, rows: Artifact, cuts: Artifact, signal: Artifact, trainers: int) -> None:
    """`task` is one of the names that `split` returns."""
    name, _, pod = task.partition("-")
    with running(task, job_of(rows)) as step:
        if name == NO_SIGNAL:
            step.produce(signal, lambda _: "the stack reads no text", decided_by=[name])
            return
        settings, log, split = step.config.signals[name], log_of(step, rows), split_of(step, cuts)
        decided_by = [path_of(cuts), settings.model_dump_json(), _named_files(settings)]
        fit = partial(fit_forward, signal_type(name), settings, log, split, step.config.seed)
        meetings = f"runs/{step.job.run}/{name}-meetings"

        def assist(_: Path) -> str:
            from clicklift.components.work import team  # torch takes seconds to import

            first = Step(name, step.job)
            for meeting in team.meetings(
                step.workspace, meetings, int(pod), lambda: first.has_ended(decided_by)
            ):
                team.together(meeting, int(pod), fit)
            return f"assisted {name}"

        def build(folder: Path) -> str:
            started, is_neural = time.monotonic(), isinstance(settings, TrainingSettings)
            fitted, scored = _lead(step, meetings, trainers, fit) if is_neural else fit()
            (folder / _SECONDS).write_text(str(time.monotonic() - started))
            (folder / name).mkdir()
            fitted.save(folder / name)
            scored.write_parquet(folder / _SCORED, compression="lz4")
            return ", ".join(fitted.columns)

        if pod:
            step.produce(signal, assist)
        else:
            step.produce(signal, build, decided_by)


def _lead(step: Step, meetings: str, trainers: int, fit: Callable[[], _Fitted]) -> _Fitted:
    from clicklift.components.work import team

    if trainers * (processes := team.processes_here()) == 1:
        return fit()
    with team.hosted(step.workspace, meetings, trainers, processes) as meeting:
        return team.together(meeting, 0, fit)


def _named_files(settings: Settings) -> str:
    """A fingerprint of the word vectors or the encoder's folder, which can change under the same name."""
    names = (getattr(settings, key, None) for key in ("file", "model"))
    paths = [Path(name).expanduser() for name in names if name]
    return fingerprint(
        [file for path in paths for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
    )


def trained_signals(step: Step, signals: Sequence[Artifact]) -> dict[str, Trained]:
    """What `train_signal` left, in the config's order."""
    folders = {name_of(signal): step.folder(signal) for signal in signals}
    return {
        name: Trained(
            signal_type(name).load(folder / name),
            pl.read_parquet(folder / _SCORED, glob=False),
            float((folder / _SECONDS).read_text()),
        )
        for name in step.config.signals
        if (folder := folders.get(name))
    }


def examples_of(
    step: Step, rows: Artifact, cuts: Artifact, counters: Artifact, trained: Mapping[str, Trained]
) -> Examples:
    log = log_of(step, rows)
    return Examples.read(
        log,
        split_of(step, cuts),
        definition_of(log, step.config),
        step.folder(counters) / "features",
        [each.scored for each in trained.values()],
    )
