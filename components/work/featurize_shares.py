"""Validated rows to counter features, by way of several workers.

A counter depends on all earlier rows, so one step counts. The joins need nothing of each other.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from clicklift.components.step import Artifact, job_of, path_of, running
from clicklift.components.work.featurize import definition_of, describe
from clicklift.components.work.inputs import log_of, split_of
from clicklift.counters.definition import Definition

_DEFINITION = "definition.json"


def count(rows: Artifact, cuts: Artifact, counted: Artifact) -> None:
    with running("count", job_of(rows)) as step:
        log = log_of(step, rows)
        definition = definition_of(log, step.config)

        def build(folder: Path) -> str:
            from clicklift.feature_repo import featurize  # Feast takes seconds to import

            featurize.count(log, definition, split_of(step, cuts).needs_counters, folder, step.config.exclude)
            (folder / _DEFINITION).write_text(definition.model_dump_json(), "utf-8")
            return describe(definition)

        step.produce(counted, build, decided_by=[path_of(cuts), definition.model_dump_json()])


def join_counters(counted: Artifact, worker: int, workers: int, share: Artifact) -> None:
    with running(f"join-{worker}", job_of(counted)) as step:
        workspace, path = step.workspace, path_of(counted)

        def build(folder: Path) -> str:
            from clicklift.feature_repo.featurize import join_counted

            definition = Definition.model_validate_json(workspace.read(f"{path}/{_DEFINITION}"))
            names = workspace.names(f"{path}/joins")[worker::workers]
            with workspace.scratch() as scratch:
                join_counted(
                    definition, (workspace.fetch(f"{path}/joins/{n}") for n in names), folder, scratch
                )
            return f"{len(names):,} joins"

        step.produce(share, build, decided_by=[path, str(workers)])


def gather_features(counted: Artifact, shares: Sequence[Artifact], counters: Artifact) -> None:
    with running("featurize", job_of(counted)) as step:

        def build(folder: Path) -> str:
            state = step.workspace.fetch(f"{path_of(counted)}/state")
            shutil.copytree(state, folder / "state", copy_function=os.link)
            (folder / "features").mkdir()
            for file in (file for share in shares for file in step.folder(share).glob("*.parquet")):
                (folder / "features" / file.name).hardlink_to(file)
            return f"features from {len(shares):,} workers"

        step.produce(counters, build, decided_by=[path_of(counted)])
