"""The stack's bundles to a candidate that can retrieve, and the log to its catalogue."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from clicklift.components.step import Artifact, Step, job_of, path_of, running
from clicklift.components.work.inputs import ADS, VARIANTS, log_of, split_of
from clicklift.data.ads import last_seen
from clicklift.ranking.bundle import Bundle
from clicklift.retrieval.retriever import DSSM
from clicklift.retrieval.training import can_retrieve, train_retriever


def train_retrieval(
    rows: Artifact,
    cuts: Artifact,
    counters: Artifact,
    signals: Sequence[Artifact],
    stacks: Artifact,
    bundles: Artifact,
) -> None:
    """The output holds all that the stack's does, so that later steps need only this one."""
    with running("retrieval", job_of(rows)) as step:

        def build(out: Path) -> str:
            trained = step.folder(stacks)
            shutil.copytree(trained, out, ignore=shutil.ignore_patterns("candidate"), dirs_exist_ok=True)
            candidate = Bundle.load(trained / "candidate")
            ads = last_seen(log_of(step, rows))
            ads.write_parquet(out / ADS)
            if can_retrieve(candidate.schema.fields):
                candidate = _with_retriever(step, candidate, rows, cuts, counters, signals, out)
            candidate.save(out / "candidate")
            return f"{_describe(candidate)}; {ads.height:,} ads"

        step.produce(bundles, build, decided_by=[path_of(stacks)])


def _with_retriever(
    step: Step,
    candidate: Bundle,
    rows: Artifact,
    cuts: Artifact,
    counters: Artifact,
    signals: Sequence[Artifact],
    out: Path,
) -> Bundle:
    scored = [folder / "scored.parquet" for folder in map(step.folder, signals) if (folder / DSSM).exists()]
    retriever, variants = train_retriever(
        candidate,
        log_of(step, rows),
        split_of(step, cuts),
        step.folder(counters) / "features",
        pl.read_parquet(scored[0], glob=False) if scored else None,
    )
    for name, weights in variants.items():
        weights.save(out / VARIANTS / name)
    return replace(candidate, retriever=retriever)


def _describe(candidate: Bundle) -> str:
    if candidate.retriever is None:
        return "no texts to match"
    rule = candidate.retriever.neighbours
    neighbours = f", neighbours above cosine {rule.min_cosine:.2f}" if rule else ""
    return f"weights for {len(candidate.retriever.terms.vocabulary):,} words{neighbours}"
