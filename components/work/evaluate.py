"""The candidate and the holdout to a verdict, a report and predictions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.arrays import Doubles
from clicklift.components.step import Artifact, Step, job_of, path_of, running
from clicklift.components.work.inputs import ADS, CANDIDATE, FIT, VARIANTS, Candidate, Fit, log_of, split_of
from clicklift.components.work.scores import counts_alike, gathered_scores
from clicklift.counters.table import CounterTable
from clicklift.data.conform import reconform
from clicklift.data.fields import WEIGHT
from clicklift.data.log import Log
from clicklift.data.split import Split
from clicklift.data.summary import ValidationSummary
from clicklift.errors import ClickliftError
from clicklift.evaluation import evaluate as measure
from clicklift.evaluation.experiment import run_experiment
from clicklift.evaluation.gate import Check, judge
from clicklift.evaluation.holdout import holdout_of, labelled_rows, score
from clicklift.evaluation.recall import Clicked
from clicklift.evaluation.report import RunFacts, Window, render_report
from clicklift.evaluation.results import Evaluation, Experiment
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import EVALUATION, PREDICTIONS, REPORT, Version, changes
from clicklift.retrieval.postings import Mask
from clicklift.retrieval.weights import VARIANT_NAMES, Weights


def evaluate(
    rows: Artifact,
    cuts: Artifact,
    counters: Artifact,
    bundles: Artifact,
    verdict: Artifact,
    shares: Sequence[Artifact] = (),
) -> None:
    """Never reused, since the champion may have changed."""
    with running("evaluate", job_of(rows)) as step:
        step.produce(verdict, lambda folder: _build(step, rows, cuts, counters, bundles, shares, folder))


def _build(
    step: Step,
    rows: Artifact,
    cuts: Artifact,
    counters: Artifact,
    bundles: Artifact,
    shares: Sequence[Artifact],
    out: Path,
) -> str:
    config, log, split = step.config, log_of(step, rows), split_of(step, cuts)
    window, joined, trained = split.holdout(log), step.folder(counters) / "features", step.folder(bundles)
    fit = Fit.model_validate_json((trained / FIT).read_bytes())
    candidate = Bundle.load(trained / "candidate")
    rival = Bundle.load(trained / "rival") if (trained / "rival").exists() else None

    def scores_of(bundle: Bundle, path: str, features: Path) -> Doubles:
        gathered = gathered_scores(step, shares, path)
        return score(bundle, window, features, config) if gathered is None else gathered

    labels, slices = labelled_rows(window, candidate.schema.counters, joined)
    scores = scores_of(candidate, f"{path_of(bundles)}/candidate", joined)
    rivals = scores_of(rival, f"{path_of(bundles)}/rival", joined) if rival else None
    holdout = holdout_of(labels, slices, scores, bool(candidate.signals), rivals)
    checks, clicked = [_reproduces(scores, fit)], Clicked.read(window, config.seed)
    champion_finds, fair = None, np.ones(clicked.rows.height, np.bool_)
    against, change = changes(step.workspace).latest()
    if change:
        try:
            champion = Bundle.load(step.workspace.fetch(change.version.bundle))
            with _champions_counters(step, champion, candidate, log, split, joined) as its_own:
                champions = scores_of(champion, change.version.bundle, its_own)
                champion_finds = _finds(step, champion, clicked, its_own) if champion.retriever else None
            holdout = replace(holdout, champion=champions, fair=labels["timestamp"] > champion.learned_until)
            fair = (clicked.rows["timestamp"] > champion.learned_until).to_numpy()
        except ClickliftError as error:
            reason = f"The champion, version {change.version.number}, cannot be scored: {error}"
            checks.append(Check(name="comparable with the champion", passed=False, reason=reason))
    evaluation = measure.evaluate(holdout, config.gate, config.seed)
    if candidate.retriever:
        finds, k = _finds(step, candidate, clicked, joined), config.retrieval.candidates
        evaluation.recall = (
            clicked.recall(finds, champion_finds, fair, k, config.seed) if fair.any() else None
        )
        evaluation.experiment = _experiment(step, candidate, trained, step.folder(counters), log, window)
    verdict = judge(evaluation, config.gate, checks)

    signals = candidate.signals or (rival.signals if rival else {})
    facts = _facts(step, log, split, ValidationSummary.open(step.folder(rows)))
    facts.champion_version = change.version.number if change else None
    facts.diagnostics = {name: signal.diagnose(window) for name, signal in signals.items()} | {
        "stack": fit.diagnostics
    }
    facts.importance = fit.importance
    (out / REPORT).write_text(render_report(evaluation, verdict, facts), encoding="utf-8")
    (out / EVALUATION).write_text(evaluation.model_dump_json(), encoding="utf-8")
    predictions = labels.select(
        "hit_id", "ad_id", "clicks", "impressions", predicted_ctr=pl.Series(scores), weight=WEIGHT
    )
    predictions.write_parquet(out / PREDICTIONS)

    version = Version(
        run=step.job.run,
        created=datetime.now(UTC),
        log=step.job.log,
        fingerprint=candidate.fingerprint,
        rows=path_of(rows),
        bundle=f"{path_of(bundles)}/candidate",
        counters=f"{path_of(counters)}/state",
        ads=f"{path_of(bundles)}/{ADS}",
        evaluation=step.own_path,
        signals=list(candidate.signals),
        approved=verdict.approved,
        reasons=verdict.reasons,
        llp=evaluation.llp,
        delta_llp=evaluation.delta_llp,
        text_lift=evaluation.text_lift,
        detectable_gain=evaluation.detectable_gain,
        base_ctr=evaluation.size.ctr,
    )
    judged = Candidate(version=version, against=against, metrics=_metrics(evaluation))
    (out / CANDIDATE).write_text(judged.model_dump_json(indent=2), encoding="utf-8")
    passed = sum(check.passed for check in verdict.checks)
    return (
        f"{'approved' if verdict.approved else 'rejected'}: {passed} of {len(verdict.checks)} checks passed"
    )


def _reproduces(scores: Doubles, fit: Fit) -> Check:
    gap = np.abs(scores[: len(fit.first_scores)] - fit.first_scores).max()
    passed = bool(gap <= 1e-6)
    finding = (
        "gives the trained model's CTRs" if passed else f"is up to {gap:.2g} off the trained model's CTRs"
    )
    return Check(
        name="bundle reloads", passed=passed, reason=f"Loaded in a fresh process, the bundle {finding}."
    )


@contextmanager
def _champions_counters(
    step: Step, champion: Bundle, candidate: Bundle, log: Log, split: Split, joined: Path
) -> Iterator[Path]:
    """The candidate's features where the counters are the same, and else its own from this log."""
    if counts_alike(champion, candidate, step.config):
        yield joined
        return

    from clicklift.feature_repo.featurize import featurize  # Feast takes seconds to import

    with step.workspace.scratch() as out, step.workspace.scratch() as scratch:
        featurize(
            log,
            champion.schema.counters,
            lambda rows: (rows["timestamp"] >= split.holdout_from).to_numpy(),
            out,
            scratch,
            prepare=lambda rows: reconform(rows, step.config, champion.config, champion.schema.fields),
        )
        yield out / "features"


def _finds(step: Step, bundle: Bundle, clicked: Clicked, joined: Path) -> Mask:
    with step.workspace.scratch() as scratch:
        return clicked.found_by(bundle, joined, step.config, scratch)


def _experiment(
    step: Step, candidate: Bundle, trained: Path, counted: Path, log: Log, holdout: Log
) -> Experiment | None:
    """With the catalogue and the counters that a promotion would serve."""
    folders = {name: trained / VARIANTS / name for name in VARIANT_NAMES}
    variants = {name: Weights.load(folder) for name, folder in folders.items() if folder.exists()}
    ads, table = pl.read_parquet(trained / ADS, glob=False), CounterTable.load(counted / "state")
    with step.workspace.scratch() as scratch:
        return run_experiment(candidate, variants, ads, table, holdout, log.totals.rows, scratch)


def _facts(step: Step, log: Log, split: Split, found: ValidationSummary) -> RunFacts:
    windows = {
        "all training rows": split.training(log),
        "the stack's rows": split.stack_window(log),
        "early stopping": log.window(split.stopping_from, split.holdout_from),
        "holdout": split.holdout(log),
    }
    return RunFacts(
        log=step.job.log,
        windows=[
            Window(
                name=name,
                start=part.first_time(),
                end=part.last_time(),
                rows=totals.rows,
                clicks=totals.clicks,
            )
            for name, part in windows.items()
            if (totals := part.totals).rows
        ],
        account=found.account,
        undeclared=found.undeclared_columns,
        warnings=found.warnings,
    )


def _metrics(evaluation: Evaluation) -> dict[str, float]:
    names = ("llp", "log_loss", "auc", "in_hit_auc", "calibration")
    metrics = {name: estimate.value for name in names if (estimate := getattr(evaluation.candidate, name))}
    gains = ("delta_llp", "text_lift", "detectable_gain")
    return metrics | {name: value for name in gains if (value := getattr(evaluation, name)) is not None}
