"""The validation step: source files in; a `Log`, the rows set aside and a report out."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

from clicklift.data.cleaning import Layout, cleaned
from clicklift.data.intake import Intake
from clicklift.data.ledger import SET_ASIDE, Ledger
from clicklift.data.log import Log
from clicklift.data.report import render_report, summarize
from clicklift.data.settings import LogSettings
from clicklift.data.shares import Gathered
from clicklift.data.sorting import NeedsSortingError, Range, as_they_come, through_disk
from clicklift.data.sources import source_files
from clicklift.data.summary import SUMMARY, ValidationSummary
from clicklift.errors import InputError

_RANGE_ROWS = 1_000_000


def validate_log(
    location: str,
    settings: LogSettings,
    out: Path,
    scratch: Path,
    for_training: bool = True,
    shares: Mapping[Path, list[str]] | None = None,
) -> ValidationSummary:
    """Writes `log/`, `set_aside.parquet`, `summary.json` and `validation.html` into `out`.

    A log `for_training` needs both clicks and non-clicks. After an error, `out` holds no log. Memory holds a
    few batches and the rows of one `hit_span`. A log that is not in time order needs room in `scratch`
    for a compressed copy. `shares` are the folders and files of workers that have checked the log.
    """
    for folder in (out, scratch):
        folder.mkdir(parents=True, exist_ok=True)
    summary = None
    if "\n" not in location:  # most exports are in order and alike throughout; several locations seldom are
        with suppress(NeedsSortingError):
            summary = _validate(location, settings, out, None, for_training, shares)
    if summary is None:
        with tempfile.TemporaryDirectory(dir=scratch) as runs:
            summary = _validate(location, settings, out, Path(runs), for_training, shares)
    (out / "validation.html").write_text(render_report(summary, location), encoding="utf-8")
    (out / SUMMARY).write_text(summary.model_dump_json(indent=2), encoding="utf-8")
    return summary


def _validate(
    location: str,
    settings: LogSettings,
    out: Path,
    runs: Path | None,
    for_training: bool,
    shares: Mapping[Path, list[str]] | None,
) -> ValidationSummary:
    """Sorts the rows in the folder `runs`, or without one takes them as they come."""
    names = [name for share in shares.values() for name in share] if shares else None
    files = list(map(Path, names)) if names else source_files(location)
    size = settings.validation.partition_rows
    try:
        with closing(Ledger(names or files, out / SET_ASIDE)) as ledger:
            intake = (
                Gathered([*shares], files, settings, ledger) if shares else Intake(files, settings, ledger)
            )
            if runs:
                ranges = through_disk(intake.good_rows(), runs, min(size, _RANGE_ROWS), intake.alike)
            else:
                ranges = as_they_come(intake.good_rows())
            layout, ranges = _settled(ranges, intake)
            rows = cleaned(ranges, layout, settings, ledger)
            log = Log.write(out / "log", layout.fields, rows, size)
        if not log.files:
            raise _nothing_left(location, ledger)
        summary = summarize(log, len(files), intake.findings, ledger)
        if for_training:
            _refuse_unlearnable(location, settings, summary)
    except BaseException:
        shutil.rmtree(out / "log", ignore_errors=True)
        raise
    return summary


def _settled(ranges: Iterator[Range], intake: Intake) -> tuple[Layout, Iterator[Range]]:
    """The layout as of the first range, and the ranges for as long as later files keep to it."""
    waiting = [first] if (first := next(ranges, None)) else []
    layout, schema = intake.layout, dict(intake.schema)

    def checked() -> Iterator[Range]:
        for rows, end in chain((waiting.pop() for _ in range(len(waiting))), ranges):
            if (intake.layout, intake.schema) != (layout, schema):
                raise NeedsSortingError
            yield intake.alike(rows), end

    return layout, checked()


def _nothing_left(location: str, ledger: Ledger) -> InputError:
    if not ledger.read:
        return InputError(f"{location} has no rows; export a period with traffic")
    reasons = ", ".join(f"{reason} ({count:,})" for reason, count in ledger.counts.most_common(5))
    return InputError(f"every row of {location} was set aside: {reasons}")


def _refuse_unlearnable(location: str, settings: LogSettings, summary: ValidationSummary) -> None:
    label = f"column {settings.theirs('clicks')[0]!r}"
    if not summary.clicks:
        raise InputError(
            f"{location} has no clicks in {summary.impressions:,} impressions; check {label}, "
            "or export a longer period"
        )
    if summary.clicks == summary.impressions:
        raise InputError(f"every row of {location} is a click; check {label}, and export the non-clicks too")
