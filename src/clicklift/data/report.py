"""What is said about a validated log: its summary, with warnings, and the page made from that."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from clicklift.data.fields import HIT, WEIGHT
from clicklift.data.intake import Findings
from clicklift.data.ledger import EXCLUDED, REPEATED, ROBOT, WITHOUT_CLICKS, Ledger
from clicklift.data.log import Log
from clicklift.data.summary import ColumnUse, Traffic, ValidationSummary
from clicklift.pages import render
from clicklift.pages.charts import Line, lines

_SUSPECT_CTR = 0.2
_STEPS = {
    "minute": timedelta(minutes=1),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(weeks=1),
}
_MOST_STEPS = 200


def summarize(log: Log, files: int, findings: Findings, ledger: Ledger) -> ValidationSummary:
    first, last = log.files[0].first, log.files[-1].last
    step = _STEPS[_step(last - first)]
    sums = [
        pl.len().alias("rows"),
        pl.col("clicks", "impressions").sum(),
        pl.col(WEIGHT).sum().alias("weight"),
    ]
    parts = [
        scan.group_by(start=pl.col("timestamp").dt.truncate(step)).agg(*sums).collect()
        for scan in log.scans()
    ]
    traffic = pl.concat(parts).cast({"rows": pl.Int64}).group_by("start").sum().sort("start")
    total = traffic.drop("start").sum().row(0, named=True)
    summary = ValidationSummary(
        files=files,
        rows_read=ledger.read,
        rows_used=total["rows"],
        checks=list(ledger.checks.values()),
        repeated=ledger.counts[REPEATED],
        robots=ledger.counts[ROBOT],
        excluded=ledger.counts[EXCLUDED],
        without_clicks=ledger.counts[WITHOUT_CLICKS],
        hits=[*log.scans()][-1].select(pl.col(HIT).last()).collect().item() + 1,
        clicks=total["clicks"],
        impressions=total["impressions"],
        base_ctr=total["clicks"] / total["weight"],
        first=first,
        last=last,
        fields=log.fields,
        columns=[
            ColumnUse(name=name, source=theirs, filled=findings.values[name] / findings.good)
            for name, theirs in findings.found.items()
        ],
        undeclared_columns=list(findings.undeclared),
        traffic=[Traffic(**row) for row in traffic.drop("impressions").iter_rows(named=True)],
        warnings=[],
    )
    summary.warnings += _warnings(summary)
    return summary


def _step(length: timedelta) -> str:
    return next((name for name, step in _STEPS.items() if length < _MOST_STEPS * step), "week")


def _warnings(summary: ValidationSummary) -> Iterator[str]:
    if summary.bad:
        commonest = max(summary.checks, key=lambda check: check.rows)
        yield f"{summary.bad:,} bad rows were set aside, most where {commonest.reason}."
    for column in summary.columns:
        if not column.filled and column.name not in ("is_bot", "hit_id"):
            yield f"Column {column.name!r} is empty, and is not used."
    if summary.base_ctr > _SUSPECT_CTR:
        yield f"The base CTR is {summary.base_ctr:.1%}. If the export left out non-clicks, set negative_rate."
    if summary.repeated > summary.rows_read / 5:
        yield "Over a fifth of the rows are repeated events. Check that hit_id names one page load."
    if summary.last - summary.first < timedelta(days=1):
        yield "The log covers less than a day, so counters have little history and no daily cycle is seen."
    if not summary.fields.ad_text:
        yield "The log has no ad text. If it is there under another name, set columns: {title: THEIRS}."


def render_report(summary: ValidationSummary, location: str) -> str:
    step, origin = _step(summary.last - summary.first), summary.traffic[0].start
    by_step = {(part.start - origin) // _STEPS[step]: part for part in summary.traffic}
    # A step without rows is drawn as 0, so that an outage shows.
    rows = [(at, by_step[at].rows if at in by_step else 0) for at in range(max(by_step) + 1)]
    ctrs = [(at, 100 * part.clicks / part.weight) for at, part in by_step.items()]
    since = f"{step}s from {origin:%Y-%m-%d %H:%M} UTC"
    charts = {
        f"Rows used per {step}": lines([Line("rows", rows)], since, "rows"),
        f"CTR per {step}": lines([Line("CTR, %", ctrs)], since, "CTR, %"),
    }
    return render("validation.html", summary=summary, locations=location.splitlines(), charts=charts)
