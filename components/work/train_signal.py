"""Validated rows to one fitted signal and its out-of-time columns."""

from pathlib import Path

from clicklift.components.step import Artifact, job_of, path_of, running
from clicklift.components.work.inputs import log_of, split_of
from clicklift.signals import signal_type
from clicklift.signals._folds import fit_forward


def train_signal(name: str, rows: Artifact, cuts: Artifact, signal: Artifact) -> None:
    with running(name, job_of(rows)) as step:
        settings, log, split = step.config.signals[name], log_of(step, rows), split_of(step, cuts)

        def build(folder: Path) -> str:
            fitted, scored = fit_forward(signal_type(name), settings, log, split, step.config.seed)
            (folder / name).mkdir()
            fitted.save(folder / name)
            scored.write_parquet(folder / "scored.parquet", compression="lz4")
            return ", ".join(fitted.columns)

        step.produce(signal, build, decided_by=[path_of(cuts), settings.model_dump_json()])
