"""Validated rows to counter features, and to the counters that a promotion makes live."""

from datetime import timedelta
from pathlib import Path

import polars as pl

from clicklift.components.step import Artifact, job_of, path_of, running
from clicklift.components.work.inputs import log_of, split_of
from clicklift.config import Config
from clicklift.counters.definition import Definition
from clicklift.data.log import Log


def featurize(rows: Artifact, cuts: Artifact, counters: Artifact) -> None:
    with running("featurize", job_of(rows)) as step:
        log = log_of(step, rows)
        definition = definition_of(log, step.config)

        def build(folder: Path) -> str:
            from clicklift.feature_repo import featurize  # Feast takes seconds to import

            wanted = split_of(step, cuts).needs_counters
            with step.workspace.scratch() as scratch:
                featurize.featurize(log, definition, wanted, folder, scratch, excluded=step.config.exclude)
            return describe(definition)

        step.produce(counters, build, decided_by=[path_of(cuts), definition.model_dump_json()])


def describe(definition: Definition) -> str:
    return "counters of " + ", ".join(entity.name for entity in definition.entities)


def definition_of(log: Log, config: Config) -> Definition:
    """Where times are many steps apart, as dates are, the delay is lengthened to match.

    A server stops decay one step past the newest row. Training would otherwise see the day before
    decayed by a whole day, and learn from other features than are served.
    """
    settings = config.counters
    delay, last = log.last_time() - log.first_time(), pl.Series(dtype=pl.Datetime("us", "UTC"))
    for rows in log.partitions(["timestamp"]):
        times = pl.concat([last, rows["timestamp"]])
        gaps, last = times.diff(), times.tail(1)
        for gap in gaps.filter(gaps > timedelta(0)).bottom_k(1):
            delay = min(delay, gap - 2 * settings.step)
        if delay <= settings.delay:
            return Definition.of(log.fields, settings, config)
    return Definition.of(log.fields, settings.model_copy(update={"delay": delay}), config)
