"""Source files to validated rows."""

from pathlib import Path

from clicklift.components.step import Artifact, Job, location, new_run_name, running
from clicklift.components.work.inputs import FINGERPRINT
from clicklift.data.sources import fingerprint, source_files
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
    job = Job(run=run or new_run_name(), workspace=location(workspace), config=config, log=location(log))
    with running("validate", job) as step:
        tables, window = (job.log, location(clicks), location(ads)), step.config.feedback.attribution_window
        prints = [table and fingerprint(source_files(table)) for table in tables]
        content = digest(*prints, str(window)) if clicks or ads else prints[0]

        def build(folder: Path) -> str:
            # Great Expectations takes seconds to import.
            from clicklift.data.validation import validate_log
            from clicklift.feedback.tables import validate_tables

            with step.workspace.scratch() as scratch:
                if clicks or ads:
                    found = validate_tables(*tables, step.config, window, folder, scratch)
                else:
                    found = validate_log(job.log, step.config, folder, scratch, for_training)
            (folder / FINGERPRINT).write_text(content)
            listed = ", ".join(f"{count:,} {reason}" for reason, count in found.set_aside.items())
            return f"{found.rows_used:,} rows, {found.clicks:,} clicks" + (listed and f"; set aside {listed}")

        step.produce(
            rows, build, decided_by=[content, step.config.reading.model_dump_json(), str(for_training)]
        )
