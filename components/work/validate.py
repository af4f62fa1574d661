"""Source files to validated rows."""

from collections.abc import Callable
from pathlib import Path

from clicklift.components.step import Artifact, Step, location, new_job, running
from clicklift.components.work.inputs import FINGERPRINT
from clicklift.data.sources import fingerprint, source_files
from clicklift.data.summary import ValidationSummary
from clicklift.hashing import digest


def validate(
    log: str,
    workspace: str,
    config: str,
    run: str,
    rows: Artifact,
    clicks: str = "",
    ads: str = "",
    for_training: bool = True,
) -> None:
    job = new_job(workspace, config, run, log)
    with running("validate", job) as step:
        validate_tables_or_log(step, rows, clicks, ads, for_training)


def validate_tables_or_log(
    step: Step, rows: Artifact, clicks: str, ads: str, for_training: bool = True
) -> None:
    tables, window = (step.job.log, location(clicks), location(ads)), step.config.feedback.attribution_window
    prints = [table and fingerprint(source_files(table)) for table in tables]

    def check(out: Path, scratch: Path) -> ValidationSummary:
        from clicklift.data.validation import validate_log
        from clicklift.feedback.tables import validate_tables

        if clicks or ads:
            return validate_tables(*tables, step.config, window, out, scratch)
        return validate_log(step.job.log, step.config, out, scratch, for_training)

    produce_rows(
        step, rows, digest(*prints, str(window)) if clicks or ads else prints[0], check, for_training
    )


def produce_rows(
    step: Step,
    rows: Artifact,
    content: str,
    check: Callable[[Path, Path], ValidationSummary],
    for_training: bool = True,
) -> None:
    """`content` is the source's fingerprint. `check` gets the folder to fill, and one for scratch."""

    def build(folder: Path) -> str:
        with step.workspace.scratch() as scratch:
            found = check(folder, scratch)
        (folder / FINGERPRINT).write_text(content)
        listed = ", ".join(f"{count:,} {reason}" for reason, count in found.set_aside.items())
        return f"{found.rows_used:,} rows, {found.clicks:,} clicks" + (listed and f"; set aside {listed}")

    step.produce(rows, build, decided_by=[content, step.config.reading.model_dump_json(), str(for_training)])
