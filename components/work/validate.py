"""Source files to validated rows."""

from pathlib import Path

from clicklift.components.step import Artifact, Job, location, new_run_name, running
from clicklift.components.work.inputs import FINGERPRINT
from clicklift.data.sources import fingerprint, source_files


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
        content = fingerprint(source_files(job.log))

        def build(folder: Path) -> str:
            from clicklift.data.validation import validate_log  # Great Expectations takes seconds to import

            with step.workspace.scratch() as scratch:
                found = validate_log(job.log, step.config, folder, scratch, for_training)
            (folder / FINGERPRINT).write_text(content)
            aside = {"bad": found.bad, "repeated": found.repeated, "from robots": found.robots}
            aside["in hits without clicks"] = found.without_clicks
            listed = ", ".join(f"{count:,} {reason}" for reason, count in aside.items() if count)
            return f"{found.rows_used:,} rows, {found.clicks:,} clicks" + (listed and f"; set aside {listed}")

        step.produce(rows, build, decided_by=[content, step.config.reading.model_dump_json(), str(for_training)])
