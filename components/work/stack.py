"""Counters and signals to the candidate bundle and its rival."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from clicklift.components.step import Artifact, Step, job_of, path_of, running
from clicklift.components.work.inputs import FINGERPRINT, FIT, Fit, log_of, split_of
from clicklift.counters.definition import Definition
from clicklift.evaluation.holdout import with_counters
from clicklift.ranking.examples import Examples
from clicklift.signals import signal_type
from clicklift.signals.protocol import Diagnostics

_CHECKED_ROWS = 500


def stack(
    rows: Artifact, cuts: Artifact, counters: Artifact, signals: Sequence[Artifact], bundles: Artifact
) -> None:
    with running("stack", job_of(rows)) as step:
        folders = {folder.name: folder for folder in map(step.folder, signals)}
        in_order = {name: folders[name] for name in step.config.signals if name in folders}
        step.produce(
            bundles,
            lambda folder: _build(step, rows, cuts, step.folder(counters) / "features", in_order, folder),
            decided_by=[path_of(counters), *sorted(map(path_of, signals)), step.config.model_dump_json()],
        )


def _build(
    step: Step, rows: Artifact, cuts: Artifact, joined: Path, signals: dict[str, Path], out: Path
) -> str:
    from clicklift.ranking.boosting import importance, lightgbm_predictions  # LightGBM is slow to import
    from clicklift.ranking.training import train_variants

    log, split = log_of(step, rows), split_of(step, cuts)
    definition = Definition.of(log.fields, step.config.counters)
    scored = [pl.read_parquet(folder / "scored.parquet", glob=False) for folder in signals.values()]
    examples = Examples.read(log, split, definition, joined, scored)
    variants = train_variants(
        examples,
        {name: signal_type(name).load(folder / name) for name, folder in signals.items()},
        step.config,
        split.training(log),
        (step.folder(rows) / FINGERPRINT).read_text(),
    )
    curves = {}
    for variant, name in zip(variants, ("candidate", "rival"), strict=False):
        variant.bundle.save(out / name)
        label = "log loss " + ("with text" if variant.bundle.signals else "without text")
        curves[label] = list(enumerate(variant.fitted.losses, 1))
    candidate = variants[0].bundle
    first, counted = next(with_counters(split.holdout(log), definition, joined))
    features = candidate.features(first.head(_CHECKED_ROWS), counted[:, :_CHECKED_ROWS])
    fit = Fit(
        diagnostics=Diagnostics(curves=curves),
        importance=importance(candidate.stack, examples),
        first_scores=lightgbm_predictions(candidate.stack, features).tolist(),
    )
    (out / FIT).write_text(fit.model_dump_json(), encoding="utf-8")
    kind = "with text" if candidate.signals else "without text"
    return f"{variants[0].fitted.trees} trees on {len(candidate.stack.layout.features)} features, {kind}"
