"""Source files to validated rows, by way of several workers."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from clicklift.components.step import Artifact, Step, in_order, job_of, new_job, running
from clicklift.components.work.validate import produce_rows, validate_tables_or_log
from clicklift.data.sources import describe, fingerprint_of, source_files, source_names

_DEAL, _DESCRIPTIONS = "deal.json", "files.txt"


class _Deal(BaseModel):
    files: list[list[str]]
    """Of each worker. A log that has to be read in one go has none."""
    clicks: str
    ads: str


def deal_files(
    log: str, workspace: str, config: str, run: str, clicks: str, ads: str, workers: int, deal: Artifact
) -> None:
    job = new_job(workspace, config, run, log)
    with running("deal", job) as step:

        def build(folder: Path) -> str:
            in_one_go = clicks or ads or step.config.read.row_order_is_time
            names = [] if in_one_go else source_names(job.log)
            files = [
                names[len(names) * i // workers : len(names) * (i + 1) // workers] for i in range(workers)
            ]
            (folder / _DEAL).write_text(_Deal(files=files, clicks=clicks, ads=ads).model_dump_json(), "utf-8")
            return "this log is read by one worker" if in_one_go else f"{len(names):,} files"

        step.produce(deal, build)


def check_files(deal: Artifact, worker: int, share: Artifact) -> None:
    with running(f"check-{worker}", job_of(deal)) as step:
        names = _deal_of(step, deal).files[worker]
        files = source_files("\n".join(names)) if names else []
        descriptions = describe(files)

        def build(folder: Path) -> str:
            from clicklift.data.shares import check_share

            (folder / _DESCRIPTIONS).write_text("\n".join(descriptions), "utf-8")
            return f"{check_share(files, names, step.config, folder):,} rows of {len(files):,} files"

        step.produce(share, build, decided_by=[*names, *descriptions, step.config.reading.model_dump_json()])


def gather_rows(deal: Artifact, shares: Sequence[Artifact], rows: Artifact) -> None:
    with running("validate", job_of(deal)) as step:
        dealt = _deal_of(step, deal)
        if not any(dealt.files):
            validate_tables_or_log(step, rows, dealt.clicks, dealt.ads)
            return

        from clicklift.data.validation import validate_log

        folders = dict(zip(map(step.folder, in_order(shares)), dealt.files, strict=True))
        lines = (
            line for folder in folders for line in (folder / _DESCRIPTIONS).read_text("utf-8").splitlines()
        )
        produce_rows(
            step,
            rows,
            fingerprint_of(lines),
            lambda out, scratch: validate_log(step.job.log, step.config, out, scratch, shares=folders),
        )


def _deal_of(step: Step, deal: Artifact) -> _Deal:
    return _Deal.model_validate_json((step.folder(deal) / _DEAL).read_bytes())
