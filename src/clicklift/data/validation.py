"""The validation step: source files in; a `Log`, the rows set aside and a report out."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import polars as pl

from clicklift.data.conform import fields_of
from clicklift.data.fields import HIT, ROW, SOURCE, WEIGHT, Fields
from clicklift.data.hits import MADE_UP_HIT, OWN, REPEAT, hit_sizes, partitions, whole_hits
from clicklift.data.intake import Intake
from clicklift.data.ledger import EXCLUDED, FILE, NUMBER, REPEATED, ROBOT, WITHOUT_CLICKS, Ledger
from clicklift.data.log import Log
from clicklift.data.settings import LogSettings
from clicklift.data.sorting import TimeSorter
from clicklift.data.sources import source_files
from clicklift.data.summary import SUMMARY, ValidationSummary
from clicklift.errors import InputError
from clicklift.pages import render

_RANGE_ROWS = 1_000_000
_SUSPECT_CTR = 0.2


def validate_log(
    location: str, settings: LogSettings, out: Path, scratch: Path, for_training: bool = True
) -> ValidationSummary:
    """Writes `log/`, `set_aside.parquet`, `summary.json` and `validation.html` into `out`.

    `scratch` needs room for a compressed copy of the log. Memory holds a partition and the rows of one
    `hit_span`. After an InputError, `out` holds no log. A log `for_training` needs both clicks and non-clicks.
    """
    files = source_files(location)
    for folder in (out, scratch):
        folder.mkdir(parents=True, exist_ok=True)
    with (
        closing(Ledger(files, out / "set_aside.parquet")) as ledger,
        tempfile.TemporaryDirectory(dir=scratch) as runs,
    ):
        intake = Intake(files, settings, ledger)
        sorter = TimeSorter(Path(runs), min(settings.validation.partition_rows, _RANGE_ROWS))
        clicks = impressions = 0
        for rows in intake.good_rows():
            clicks += int(rows["clicks"].sum())
            impressions += int(rows["impressions"].sum())
            sorter.add(rows)
        _refuse_empty(location, ledger)
        if for_training:
            _refuse_unlearnable(location, settings, clicks, impressions)

        derives_depth = intake.lacks_depth and settings.negative_rate == 1
        fields = fields_of(intake.filled | ({"depth"} if derives_depth else set()), settings)
        hits = whole_hits(
            sorter.ranges(), settings.validation.hit_span if "hit_id" in intake.filled else timedelta()
        )
        cleaned = (_clean(rows, settings, ledger, derives_depth) for rows in hits)
        stored = _stored(
            cleaned, fields, [n for n in ("predicted_ctr", "bid") if n in intake.filled], settings
        )
        log = Log.write(out / "log", fields, partitions(stored, settings.validation.partition_rows))

    _refuse_empty(location, ledger)
    totals = log.totals
    summary = ValidationSummary(
        files=len(files),
        rows_read=ledger.read,
        rows_used=totals.rows,
        checks=list(ledger.checks.values()),
        repeated=ledger.counts[REPEATED],
        robots=ledger.counts[ROBOT],
        excluded=ledger.counts[EXCLUDED],
        without_clicks=ledger.counts[WITHOUT_CLICKS],
        hits=totals.hits,
        clicks=totals.clicks,
        impressions=sum(int(rows["impressions"].sum()) for rows in log.partitions(["impressions"])),
        base_ctr=totals.clicks / totals.weight,
        first=log.files[0].first,
        last=log.files[-1].last,
        fields=fields,
        undeclared_columns=list(intake.undeclared),
        warnings=[],
    )
    summary.warnings += _warnings(summary, intake.found - intake.filled - {"is_bot"})
    (out / "validation.html").write_text(render("validation.html", summary=summary), encoding="utf-8")
    (out / SUMMARY).write_text(summary.model_dump_json(indent=2), encoding="utf-8")
    return summary


def _refuse_empty(location: str, ledger: Ledger) -> None:
    if not ledger.read:
        raise InputError(f"{location} has no rows; export a period with traffic")
    if ledger.counts.total() == ledger.read:
        reasons = ", ".join(f"{reason} ({count:,})" for reason, count in ledger.counts.most_common(5))
        raise InputError(f"every row of {location} was set aside: {reasons}")


def _refuse_unlearnable(location: str, settings: LogSettings, clicks: int, shown: int) -> None:
    label = f"column {settings.theirs('clicks')[0]!r}"
    if not clicks:
        raise InputError(
            f"{location} has no clicks in {shown:,} impressions; check {label}, or export a longer period"
        )
    if clicks == shown:
        raise InputError(f"every row of {location} is a click; check {label}, and export the non-clicks too")


def _clean(rows: pl.DataFrame, settings: LogSettings, ledger: Ledger, derives_depth: bool) -> pl.DataFrame:
    def without(rows: pl.DataFrame, unwanted: pl.Expr, reason: str) -> pl.DataFrame:
        mask = rows.select(unwanted).to_series()
        ledger.set_aside(rows.select(FILE, NUMBER).filter(mask), reason)
        return rows.filter(~mask)

    rows = without(rows, pl.col(REPEAT), REPEATED)
    if settings.validation.drop_hits_without_clicks:
        rows = without(rows, pl.col("clicks").max().over(HIT) == 0, WITHOUT_CLICKS)
    sizes = hit_sizes(rows)
    if derives_depth:
        derived = pl.when(pl.col("hit_id").is_not_null(), ~pl.col(OWN)).then(sizes.cast(pl.Float64))
        return rows.with_columns(depth=pl.coalesce(pl.col("^depth$"), derived))
    return rows


def _stored(
    frames: Iterable[pl.DataFrame], fields: Fields, extras: list[str], settings: LogSettings
) -> Iterator[pl.DataFrame]:
    """The frames with the columns of a `Log`, numbered on from one to the next."""
    row = hit = 0
    clicks, impressions = pl.col("clicks"), pl.col("impressions")
    weight = clicks + (impressions - clicks) / settings.negative_rate
    for rows in frames:
        if rows.height:
            hits = pl.col(HIT).rle_id().cast(pl.Int64) + hit
            made_up = pl.format(MADE_UP_HIT + "{}", hits) if rows["hit_id"].has_nulls() else pl.col("hit_id")
            rows = rows.select(
                "timestamp",
                pl.col("hit_id").fill_null(made_up),
                clicks,
                impressions,
                (pl.int_range(pl.len()) + row).alias(ROW),
                hits,
                pl.coalesce(pl.col(f"^{WEIGHT}$"), weight).alias(WEIGHT),
                *fields.all,
                *extras,
                *(name for name in rows.columns if name.startswith(SOURCE)),
            )
            row, hit = row + rows.height, rows[HIT][-1] + 1
            yield rows


def _warnings(summary: ValidationSummary, empty: set[str]) -> Iterator[str]:
    if summary.bad:
        yield f"{summary.bad:,} bad rows were set aside, most where {max(summary.checks, key=lambda c: c.rows).reason}."
    for name in sorted(empty):
        yield f"Column {name!r} is empty, and is not used."
    if summary.base_ctr > _SUSPECT_CTR:
        yield f"The base CTR is {summary.base_ctr:.1%}. If the export left out non-clicks, set negative_rate."
    if summary.repeated > summary.rows_read / 5:
        yield "Over a fifth of the rows are repeated events. Check that hit_id names one page load."
    if summary.last - summary.first < timedelta(days=1):
        yield "The log covers less than a day, so counters have little history and no daily cycle is seen."
    if not summary.fields.ad_text:
        yield "The log has no ad text. If it is there under another name, set columns: {title: THEIRS}."
