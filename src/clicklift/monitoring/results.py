"""What a calibration check finds. A figure that is undefined is None."""

import math
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from clicklift.evaluation.bootstrap import Estimate
from clicklift.monitoring.alerts import Status

_MOST_REASONS = 4


class SliceResult(BaseModel):
    column: str | None  # None, as is the value, for all traffic
    value: str | None
    status: Status
    reason: str
    clicks: int
    expected_clicks: float
    calibration: Estimate | None
    baseline: float
    calibration_error: float | None
    llp: float | None


class MonitorResult(BaseModel):
    format: Literal[1] = 1
    status: Status
    reasons: list[str]
    start: datetime | None
    end: datetime | None
    rows: int
    unpredicted_rows: int  # left out for lack of a predicted_ctr
    overall: SliceResult
    slices: list[SliceResult]


def slice_name(column: str | None, value: str | None) -> str:
    """How a slice is called in sentences and pages.

    >>> slice_name("site", "news"), slice_name(None, None)
    ("site = 'news'", 'All traffic')
    """
    return "All traffic" if column is None else f"{column} = {value!r}"


def worst_first(slices: list[SliceResult]) -> list[SliceResult]:
    """Alerts, then the other judged slices, each by how unlikely its clicks are at its baseline."""

    def shift(part: SliceResult) -> float:
        return abs(math.sqrt(part.clicks) - math.sqrt(part.expected_clicks / part.baseline))

    return sorted(slices, key=lambda part: (part.status != "alert", part.status != "ok", -shift(part)))


def conclude(overall: SliceResult, slices: list[SliceResult]) -> tuple[Status, list[str]]:
    """The status of the whole check and its reasons: any slice's alert is an alert."""
    if alerts := [part.reason for part in (overall, *worst_first(slices)) if part.status == "alert"]:
        more = len(alerts) - _MOST_REASONS
        return "alert", [*alerts[:_MOST_REASONS], f"{more} more slices are in alert."] if more > 1 else alerts
    reasons = [overall.reason]
    if judged := sum(part.status == "ok" for part in slices):
        reasons.append(f"No slice has shifted; {judged} of {len(slices)} have enough clicks to be judged.")
    return overall.status, reasons
