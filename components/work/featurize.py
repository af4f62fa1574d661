"""Validated rows to counter features, and to the counters that a promotion makes live."""

from pathlib import Path

from clicklift.components.step import Artifact, job_of, path_of, running
from clicklift.components.work.inputs import log_of, split_of
from clicklift.counters.definition import Definition


def featurize(rows: Artifact, cuts: Artifact, counters: Artifact) -> None:
    with running("featurize", job_of(rows)) as step:
        log = log_of(step, rows)
        definition = Definition.of(log.fields, step.config.counters)

        def build(folder: Path) -> str:
            from clicklift.feature_repo import featurize  # Feast takes seconds to import

            wanted = split_of(step, cuts).needs_counters
            with step.workspace.scratch() as scratch:
                featurize.featurize(log, definition, wanted, folder, scratch, excluded=step.config.exclude)
            return "counters of " + ", ".join(entity.name for entity in definition.entities)

        step.produce(counters, build, decided_by=[path_of(cuts), definition.model_dump_json()])
