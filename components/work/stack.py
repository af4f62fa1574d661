"""Counters and signals to the candidate bundle and its rival."""

from collections.abc import Sequence
from pathlib import Path

from clicklift.components.step import Artifact, Step, job_of, name_of, path_of, running
from clicklift.components.work.inputs import FINGERPRINT, FIT, Fit, log_of, split_of
from clicklift.components.work.train_signal import examples_of, trained_signals
from clicklift.evaluation.holdout import with_counters
from clicklift.signals.protocol import Diagnostics

_CHECKED_ROWS = 500


def stack(
    rows: Artifact, cuts: Artifact, counters: Artifact, signals: Sequence[Artifact], bundles: Artifact
) -> None:
    with running("stack", job_of(rows)) as step:
        fitted = [path_of(signal) for signal in signals if name_of(signal) in step.config.signals]
        step.produce(
            bundles,
            lambda folder: _build(step, rows, cuts, counters, signals, folder),
            decided_by=[path_of(counters), *sorted(fitted), step.config.model_dump_json()],
        )


def _build(
    step: Step, rows: Artifact, cuts: Artifact, counters: Artifact, signals: Sequence[Artifact], out: Path
) -> str:
    from clicklift.ranking.boosting import importance, lightgbm_predictions  # LightGBM is slow to import
    from clicklift.ranking.training import train_variants

    log, split, trained = log_of(step, rows), split_of(step, cuts), trained_signals(step, signals)
    examples = examples_of(step, rows, cuts, counters, trained)
    variants = train_variants(
        examples,
        {name: each.signal for name, each in trained.items()},
        step.config,
        split.training(log),
        (step.folder(rows) / FINGERPRINT).read_text(),
    )
    curves = {}
    for variant, name in zip(variants, ("candidate", "rival"), strict=False):
        variant.bundle.save(out / name)
        label = "log loss " + ("with text" if variant.bundle.signals else "without text")
        curves[label] = list(enumerate(variant.fitted.losses, 1))
    candidate, joined = variants[0].bundle, step.folder(counters) / "features"
    first, counted = next(with_counters(split.holdout(log), candidate.schema.counters, joined))
    features = candidate.features(first.head(_CHECKED_ROWS), counted[:, :_CHECKED_ROWS])
    fit = Fit(
        diagnostics=Diagnostics(curves=curves),
        importance=importance(candidate.stack, examples),
        first_scores=lightgbm_predictions(candidate.stack, features).tolist(),
    )
    (out / FIT).write_text(fit.model_dump_json(), encoding="utf-8")
    trees, kind = variants[0].fitted.trees, "with text" if candidate.signals else "without text"
    return f"{trees} tree{'s' * (trees != 1)} on {len(candidate.stack.layout.features)} features, {kind}"
