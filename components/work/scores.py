"""Bundles to their CTRs for the holdout, at once or by way of several workers."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from clicklift.arrays import Doubles
from clicklift.components.step import Artifact, Step, in_order, job_of, path_of, running
from clicklift.components.work.inputs import log_of, split_of
from clicklift.config import Config
from clicklift.data.split import time_at_share
from clicklift.errors import ClickliftError
from clicklift.evaluation.holdout import score
from clicklift.hashing import digest
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import changes


def score_holdout(
    rows: Artifact,
    cuts: Artifact,
    counters: Artifact,
    bundles: Artifact,
    worker: int,
    workers: int,
    share: Artifact,
) -> None:
    with running(f"score-{worker}", job_of(rows)) as step:
        workspace, split = step.workspace, split_of(step, cuts)

        def build(folder: Path) -> str:
            holdout = log_of(step, rows, since=split.holdout_from)
            start, end = (
                time_at_share(holdout, i / workers) if 0 < i < workers else None for i in (worker, worker + 1)
            )
            window, joined = holdout.window(start, end), workspace.fetch(f"{path_of(counters)}/features")
            paths = filter(
                workspace.exists, (f"{path_of(bundles)}/{name}" for name in ("candidate", "rival"))
            )
            own = {path: Bundle.load(workspace.fetch(path)) for path in paths}
            for path, bundle in own.items():
                np.save(folder / _file(path), score(bundle, window, joined, step.config))
            if change := changes(workspace).latest()[1]:
                with suppress(ClickliftError):  # evaluation meets it again, and makes it a reason
                    champion = Bundle.load(workspace.fetch(path := change.version.bundle))
                    if counts_alike(champion, next(iter(own.values())), step.config):
                        np.save(folder / _file(path), score(champion, window, joined, step.config))
            return f"{window.totals.rows:,} rows"

        step.produce(share, build)


def gathered_scores(step: Step, shares: Sequence[Artifact], bundle_path: str) -> Doubles | None:
    """None unless every worker has scored with that bundle, as when the champion has changed since."""
    files = [step.folder(share) / _file(bundle_path) for share in in_order(shares)]
    return np.concatenate(list(map(np.load, files))) if files and all(map(Path.exists, files)) else None


def counts_alike(champion: Bundle, candidate: Bundle, config: Config) -> bool:
    """Whether the champion can read the counter features of the candidate, whose run has this config."""
    definition = champion.schema.counters
    return definition == candidate.schema.counters and all(
        champion.config.theirs(name) == config.theirs(name) for name in definition.key_columns
    )


def _file(bundle_path: str) -> str:
    return f"{digest(bundle_path)}.npy"
