"""What a calibration check finds. A figure that is undefined is None."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from clicklift.evaluation.bootstrap import Estimate
from clicklift.monitoring.alerts import Status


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


def conclude(overall: SliceResult, slices: list[SliceResult]) -> tuple[Status, list[str]]:
    """The status of the whole check and its reasons: any slice's alert is an alert."""
    if alerts := [part.reason for part in (overall, *slices) if part.status == "alert"]:
        return "alert", alerts
    reasons = [overall.reason]
    if judged := sum(part.status == "ok" for part in slices):
        reasons.append(f"No slice has shifted; {judged} of {len(slices)} have enough clicks to be judged.")
    return overall.status, reasons
