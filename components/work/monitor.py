"""A labelled log to Evidently's calibration report."""

from pathlib import Path

import polars as pl

from clicklift.components.step import Artifact, job_of, running
from clicklift.components.work.inputs import log_of
from clicklift.counters.live import live_table
from clicklift.data.conform import reconform
from clicklift.data.fields import HIT, WEIGHT
from clicklift.evaluation.holdout import slice_columns
from clicklift.evaluation.results import Evaluation
from clicklift.monitoring.baseline import Baseline
from clicklift.monitoring.check import check_calibration
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import EVALUATION, OUTCOME, REPORT, champion


def monitor(rows: Artifact, result: Artifact) -> None:
    with running("monitor", job_of(rows)) as step:
        log, workspace = log_of(step, rows), step.workspace
        slices = slice_columns(log.fields)
        columns = [HIT, "timestamp", "clicks", WEIGHT, *slices]

        def build(folder: Path) -> str:
            version = champion(workspace)
            bundle = Bundle.load(workspace.fetch(version.bundle))
            counters = live_table(workspace, bundle.schema.counters).features
            scored = pl.concat(
                part.select(columns).with_columns(
                    predicted_ctr=bundle.predict(
                        reconform(part, step.config, bundle.config, bundle.schema.fields), counters
                    )
                )
                for part in log.partitions()
            )
            baseline = Baseline.of(
                Evaluation.model_validate_json(workspace.read(f"{version.evaluation}/{EVALUATION}"))
            )
            found = check_calibration(scored, slices, step.config.monitor, folder / REPORT, baseline)
            (folder / OUTCOME).write_text(found.model_dump_json(indent=2), encoding="utf-8")
            return f"version {version.number}: {found.status.replace('_', ' ')}"

        step.produce(result, build)
