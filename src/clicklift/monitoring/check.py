"""Checks the calibration of labelled rows with Evidently, overall and by slice."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import polars as pl
from evidently import DataDefinition, Dataset, Report

from clicklift.data.fields import HIT, WEIGHT
from clicklift.errors import InputError
from clicklift.evaluation.slices import split
from clicklift.monitoring.baseline import Baseline, Reference
from clicklift.monitoring.metrics import LABELLED, SLICE, NoShift
from clicklift.monitoring.page import to_html
from clicklift.monitoring.preset import CalibrationPreset, Watched
from clicklift.monitoring.results import MonitorResult, conclude
from clicklift.monitoring.settings import MonitorSettings


def check_calibration(
    rows: pl.DataFrame,
    slices: Sequence[str],
    settings: MonitorSettings,
    out: Path,
    baseline: Baseline | None = None,
) -> MonitorResult:
    """Judges the rows, and writes Evidently's report to the HTML file `out`.

    The rows have `HIT`, `timestamp`, `clicks`, `WEIGHT`, `predicted_ctr` and the columns named in `slices`.
    Those without a prediction are left out and counted. Without a baseline, every slice is held to 1.
    """
    baseline, given = baseline or Baseline(), len(rows)
    rows = _predicted(rows, slices)
    frame = rows.select(
        pl.col(LABELLED).cast(pl.Float64), pl.col(HIT).rank("dense").cast(pl.Int64)
    ).to_pandas()
    references: list[tuple[str | None, str | None, Reference]] = [(None, None, baseline.overall)]
    for column in dict.fromkeys(slices):
        known = baseline.slices.get(column, {})
        labels, index = split(rows[column], frame[WEIGHT].to_numpy(), settings.slice_values, keep=known)
        frame[SLICE + column] = pd.Categorical.from_codes(index, labels)
        references += [(column, label, baseline.reference(column, label)) for label in labels]
    start, end = rows.select(start=pl.col("timestamp").min(), end=pl.col("timestamp").max()).row(0)
    preset = CalibrationPreset(
        watched=[
            Watched(
                column,
                value,
                NoShift(reference=usual, slices=len(references), settings=settings.model_dump()),
            )
            for column, value, usual in references
        ],
        period=f"{len(rows):,} rows"
        + (f" from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC" if start else ""),
    )
    # Evidently would compute statistics, which no metric here reads, for columns of any other kind.
    columns = DataDefinition(unknown_columns=list(frame.columns))
    snapshot = Report([preset]).run(Dataset.from_pandas(frame, columns), timestamp=end)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(to_html(snapshot), encoding="utf-8")

    overall, *parts = preset.results(snapshot.context)
    status, reasons = conclude(overall, parts)
    if len(rows) < given:
        reasons.append(f"{given - len(rows):,} of {given:,} rows have no predicted_ctr and were left out.")
    return MonitorResult(
        status=status,
        reasons=reasons,
        start=start,
        end=end,
        rows=len(rows),
        unpredicted_rows=given - len(rows),
        overall=overall,
        slices=parts,
    )


def _predicted(rows: pl.DataFrame, slices: Sequence[str]) -> pl.DataFrame:
    if missing := [name for name in (HIT, "timestamp", *LABELLED, *slices) if name not in rows.columns]:
        raise InputError(f"the rows to monitor lack {', '.join(missing)}; add or map the columns")
    predicted = pl.col("predicted_ctr").cast(pl.Float64)
    rows = rows.filter(predicted.is_not_nan())
    if len(wrong := rows.filter(~predicted.is_between(0, 1))):
        raise InputError(
            f"predicted_ctr is outside 0 to 1 in {len(wrong):,} rows, such as {wrong['predicted_ctr'][0]}; "
            "give probabilities, not percentages or scores"
        )
    return rows
