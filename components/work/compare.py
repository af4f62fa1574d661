"""Counters and signals to a table and a page of what each signal is worth."""

from collections.abc import Sequence
from pathlib import Path

from clicklift.components.step import Artifact, job_of, running
from clicklift.components.work.inputs import log_of, split_of
from clicklift.components.work.train_signal import examples_of, trained_signals
from clicklift.errors import InputError
from clicklift.evaluation.comparison import compare_signals, render_comparison
from clicklift.registry.champion import OUTCOME, REPORT


def compare(
    rows: Artifact, cuts: Artifact, counters: Artifact, signals: Sequence[Artifact], result: Artifact
) -> None:
    """Never reused, since it measures times."""
    with running("compare", job_of(rows)) as step:

        def build(out: Path) -> str:
            trained = trained_signals(step, signals)
            if not trained:
                raise InputError(
                    "There is nothing to compare: the log lacks the texts that the signals read. Most need "
                    "a query and a title; map the log's own names to those under `columns` in the config."
                )
            found = compare_signals(
                log_of(step, rows),
                split_of(step, cuts),
                examples_of(step, rows, cuts, counters, trained),
                {name: each.signal for name, each in trained.items()},
                {name: each.seconds for name, each in trained.items()},
                step.config,
                step.job.log,
            )
            (out / OUTCOME).write_text(found.model_dump_json(), encoding="utf-8")
            (out / REPORT).write_text(render_comparison(found), encoding="utf-8")
            return f"{len(found.suggested)} of {len(trained)} signals are worth serving"

        step.produce(result, build)
