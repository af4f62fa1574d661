"""Validated rows to one fitted signal and its out-of-time columns, and those to the stack's examples."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from clicklift.components.step import Artifact, Step, job_of, path_of, running
from clicklift.components.work.featurize import definition_of
from clicklift.components.work.inputs import log_of, split_of
from clicklift.components.work.split import NO_SIGNAL
from clicklift.data.sources import fingerprint
from clicklift.ranking.examples import Examples
from clicklift.settings import Settings
from clicklift.signals import signal_type
from clicklift.signals._folds import fit_forward
from clicklift.signals.protocol import Signal

_SCORED, _SECONDS = "scored.parquet", "seconds.txt"


class Trained(NamedTuple):
    signal: Signal
    scored: pl.DataFrame
    seconds: float


def train_signal(name: str, rows: Artifact, cuts: Artifact, signal: Artifact) -> None:
    with running(name, job_of(rows)) as step:
        if name == NO_SIGNAL:
            step.produce(signal, _build_nothing, decided_by=[name])
            return
        settings, log, split = step.config.signals[name], log_of(step, rows), split_of(step, cuts)

        def build(folder: Path) -> str:
            started = time.monotonic()
            fitted, scored = fit_forward(signal_type(name), settings, log, split, step.config.seed)
            (folder / _SECONDS).write_text(str(time.monotonic() - started))
            (folder / name).mkdir()
            fitted.save(folder / name)
            scored.write_parquet(folder / _SCORED, compression="lz4")
            return ", ".join(fitted.columns)

        step.produce(
            signal, build, decided_by=[path_of(cuts), settings.model_dump_json(), _named_files(settings)]
        )


def _named_files(settings: Settings) -> str:
    """A fingerprint of the word vectors or the encoder's folder, which can change under the same name."""
    names = (getattr(settings, key, None) for key in ("file", "model"))
    paths = [Path(name).expanduser() for name in names if name]
    return fingerprint(
        [file for path in paths for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
    )


def _build_nothing(folder: Path) -> str:
    (folder / _SECONDS).write_text("0")  # an object store has no empty folders
    return "the stack reads no text"


def trained_signals(step: Step, signals: Sequence[Artifact]) -> dict[str, Trained]:
    """What `train_signal` left, in the config's order."""
    folders = {folder.name: folder for folder in map(step.folder, signals)}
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
