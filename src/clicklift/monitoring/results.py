"""What monitoring finds. A figure that is undefined is None."""

from datetime import datetime
from typing import Literal

import numpy as np
from pydantic import BaseModel, computed_field

from clicklift.evaluation.bootstrap import Estimate
from clicklift.evaluation.metrics import Reliability
from clicklift.monitoring.tally import Reading
from clicklift.registry.champion import Outcome

Status = Literal["ok", "alert", "not_enough_data"]
Source = Literal["served", "logged", "replayed"]
"""Whose predictions are judged: the service's, a log's own, or the champion's for a log that has none."""

Curve = list[tuple[float, float, float]]
"""The predicted CTR, the observed CTR and the impressions of each bin."""

_MOST_REASONS = 4


class SliceResult(BaseModel):
    """One slice, over the window and as many before it as its verdict rests on."""

    column: str | None  # None, as is the value, for all traffic
    value: str | None
    status: Status
    since: datetime
    p_value: float
    baseline: float
    sums: Reading
    reliability: Curve

    @computed_field  # type: ignore[prop-decorator]
    @property
    def clicks(self) -> int:
        return round(self.sums.clicks)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def calibration(self) -> Estimate | None:
        return self.sums.calibration()

    @computed_field  # type: ignore[prop-decorator]
    @property
    def calibration_error(self) -> float:
        return curve_error(self.reliability)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def llp(self) -> float | None:
        return self.sums.llp()

    @property
    def name(self) -> str:
        return "All traffic" if self.column is None else f"{self.column} = {self.value!r}"

    @property
    def finding(self) -> str:
        """A sentence that holds none of the user's text."""
        counts = (
            f"{self.clicks:,} clicks since {moment(self.since)} where {self.sums.expected:,.0f} were expected"
        )
        if self.status == "not_enough_data":
            return f"{counts}; judging takes monitor.min_clicks, in at least ten hits."
        figure = found.text(".2f") if (found := self.calibration) else "unbounded"
        side = "above" if self.sums.expected > self.sums.clicks * self.baseline else "below"
        verdict = f"significantly {side}" if self.status == "alert" else "with no alert against"
        return f"{counts}, so calibration is {figure}, {verdict} its baseline of {self.baseline:.2f}."


class Drift(BaseModel):
    """How far one column is from the rows that the version learned from."""

    column: str
    measure: Literal["distance", "unseen words", "new ads"]
    value: float
    usual: float  # the same figure for the version's holdout
    drifted: bool | None  # None if the window has too few hits to say

    @property
    def name(self) -> str:
        return {"unseen words": f"unseen words in {self.column}", "new ads": "new ads"}.get(
            self.measure, self.column
        )


class Window(BaseModel):
    """The verdict on one model's rows from `start` to `end`, both included."""

    version: int | None  # None for a log's own predictions
    start: datetime
    end: datetime
    rows: int
    sums: Reading  # of this window alone
    min_shift: float
    status: Status
    tracking_fault: bool
    overall: SliceResult
    slices: list[SliceResult]
    drift: list[Drift] = []

    @property
    def model(self) -> str:
        return "logged predictions" if self.version is None else f"version {self.version}"

    @property
    def parts(self) -> list[SliceResult]:
        """All traffic, then the slices, worst first."""
        worst = sorted(self.slices, key=lambda s: (s.status != "alert", s.status != "ok", s.p_value))
        return [self.overall, *worst]

    def reasons(self) -> list[str]:
        alerts = [f"{part.name}: {part.finding}" for part in self.parts if part.status == "alert"]
        if (more := len(alerts) - _MOST_REASONS) > 1:
            alerts[_MOST_REASONS:] = [f"{more} more slices are in alert."]
        reasons = alerts or [f"{self.overall.name}: {self.overall.finding}"]
        if not alerts and (judged := sum(part.status == "ok" for part in self.slices)):
            reasons.append(
                f"No slice has shifted; {judged} of {len(self.slices)} have enough clicks to be judged."
            )
        if drifted := [
            f"{each.name} {each.value:.2f} (usually {each.usual:.2f})" for each in self.drift if each.drifted
        ]:
            reasons.insert(1, f"Unlike the training rows: {', '.join(drifted)}.")
        return reasons


class Decision(BaseModel):
    """Whether the check starts a training run, and how that ended."""

    start: bool
    cause: Literal["drift", "new_rows"] | None = None
    reason: str
    number: int = 0  # of the trigger's record, if it starts one
    outcome: Outcome | None = None
    error: str | None = None  # why the run failed, if it did


class MonitorResult(BaseModel):
    format: Literal[1] = 1
    source: Source
    status: Status
    reasons: list[str]
    tracking_fault: bool = False
    new_windows: int = 0
    new_rows: int = 0
    window: Window | None = None
    """The one that gave the status: the served log's newest, or a log's worst if any is in alert."""
    trigger: Decision | None = None
    report: str = ""
    """The workspace path of Evidently's report."""


def headline(status: Status, tracking_fault: bool) -> str:
    alert = "Alert: likely tracking fault" if tracking_fault else "Alert: calibration has shifted"
    return {"ok": "Calibration holds", "alert": alert, "not_enough_data": "Not enough data to judge"}[status]


def curve_error(curve: Curve) -> float:
    """The expected calibration error."""
    return Reliability(*np.array(curve).T).error()


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"
