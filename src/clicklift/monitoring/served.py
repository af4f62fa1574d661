"""Checks the served log: each version on the predictions that it gave, and whether feedback still arrives."""

from datetime import datetime, timedelta

import polars as pl
from pydantic import BaseModel

from clicklift.counters.definition import EPOCH
from clicklift.data.fields import HIT
from clicklift.feedback.inbox import VERSION, read_parquet
from clicklift.feedback.joined import Batch, settled
from clicklift.feedback.labels import Counts
from clicklift.monitoring.check import Judge, State, commit, reference_of, repeated, watch_of
from clicklift.monitoring.results import MonitorResult, Window, moment
from clicklift.monitoring.series import SERVED, STATE, Check, Series, Verdict
from clicklift.monitoring.settings import MonitorSettings
from clicklift.registry.champion import champion, changes
from clicklift.storage import Workspace, parse_stored

_KEPT_WATCHES = 3  # a rollback finds its baseline again
_FEWEST_SHOWN = 50  # replies; chance can halve a smaller count
_MEMORY = 0.1  # the weight of the newest batches in what is usual
_HOUR = timedelta(hours=1)


class Reporting(BaseModel):
    """Whether impression events still come. Ads without one are in no window.

    A fault needs a fall both in the share of replies with any impression and in their number an hour,
    since scoring more ads than are shown lowers the share alone.
    """

    usual_share: float = 0
    usual_hourly: float = 0
    replies: int = 0  # these three are of the batches that are still too small to judge
    shown: int = 0
    first: datetime | None = None
    last: datetime = EPOCH
    """The newest time so far. What is judged next starts no earlier, whatever a wrong clock says."""
    fault_since: datetime | None = None

    def add(self, batch: Batch, drop: float) -> None:
        if not batch.bulk:
            return
        self.replies, self.shown = self.replies + batch.replies, self.shown + batch.replies_shown
        self.first, self.last = self.first or max(batch.bulk[0], self.last), max(batch.bulk[1], self.last)
        if max(self.shown, self.replies * self.usual_share) < _FEWEST_SHOWN:
            return
        share, hourly = self.shown / self.replies, self.shown / max(1, (self.last - self.first) / _HOUR)
        fell = share < self.usual_share * (1 - drop)
        if fell and hourly < self.usual_hourly * (1 - drop):
            self.fault_since = self.fault_since or self.first
        else:
            self.fault_since = None
            weight = 1 if fell or not self.usual_share else _MEMORY  # a new way of calling is usual at once
            self.usual_share += (share - self.usual_share) * weight
            self.usual_hourly += (hourly - self.usual_hourly) * weight
        self.replies, self.shown, self.first = 0, 0, None


class ServedState(State):
    batch: int = 0
    """The number of the last one judged."""
    champion: int = 0
    reporting: Reporting = Reporting()


def served_state(workspace: Workspace, check: Check | None) -> ServedState:
    if not check:
        return ServedState()
    return parse_stored(ServedState, workspace.read(f"{check.folder}/{STATE}"), check.folder)


def check_served(workspace: Workspace, settings: MonitorSettings, run: str) -> tuple[MonitorResult, Check]:
    """Judges the batches that have been joined since the last check."""
    series, current = Series(workspace, SERVED), champion(workspace).number
    after, last = series.checks.latest()
    state = served_state(workspace, last)
    batches = settled(workspace, state.batch)
    if last and not batches:
        series.beat("served")
        return repeated(series, last), last

    if state.champion != current and state.reporting.fault_since:  # the way out, if the change is for good
        state.reporting = Reporting()
    state.champion = current
    windows = _judge(workspace, batches, state, settings)
    latest = {window.version: window for window in windows}.values()
    newest = sorted(latest, key=lambda window: (window.version == current, window.end))
    newest = newest or (series.verdict(last).newest if last else [])
    result = _conclude(windows, newest, state, sum((batch.counts for batch in batches), Counts()))
    verdict = Verdict(result=result, newest=newest, tracking_fault=result.tracking_fault)
    earlier = last.windows if last else None
    check = commit(
        series,
        after,
        title="Served log",
        run=run,
        earlier=earlier,
        windows=windows,
        verdict=verdict,
        state=state,
    )
    series.beat("served")
    return result, check


def _judge(
    workspace: Workspace, batches: list[Batch], state: ServedState, settings: MonitorSettings
) -> list[Window]:
    versions = {change.version.number: change.version for change in changes(workspace).history()}
    watches, judges = {watch.version: watch for watch in state.watches}, dict[int, Judge]()
    for batch in batches:
        state.batch = batch.number
        state.reporting.add(batch, settings.fault_drop)
        if state.reporting.fault_since:
            state.note_fault(state.reporting.fault_since, state.reporting.last)
        if not batch.path:
            continue
        rows = read_parquet(workspace, batch.path)
        if batch.bulk:  # a stray time would stretch its window, and with it the range of a fault
            rows = rows.with_columns(pl.col("timestamp").clip(*batch.bulk))
        rows = rows.sort("timestamp", "hit_id")
        rows = rows.with_columns(pl.col("hit_id").rle_id().cast(pl.Int64).alias(HIT))
        for (number,), own in rows.group_by(VERSION if VERSION in rows else "version", maintain_order=True):
            if number not in judges:
                version = versions[number]
                if not workspace.exists(version.rows):  # pruned, and long out of service
                    continue
                watches[number] = watch = watches.pop(number, None) or watch_of(workspace, version)
                judges[number] = Judge(
                    watch, state, settings, settings.false_alert_rate, reference_of(workspace, version)
                )
            judges[number].add(own)
    state.watches = list(watches.values())[-_KEPT_WATCHES:]
    return sorted(
        (window for judge in judges.values() for window in judge.finish()), key=lambda each: each.end
    )


def _conclude(
    windows: list[Window], newest: list[Window], state: ServedState, counts: Counts
) -> MonitorResult:
    window = newest[-1] if newest else None
    reasons = (
        [f"Version {window.version}, up to {moment(window.end)} UTC.", *window.reasons()] if window else []
    )
    if window and window.status != "alert" and (alerts := sum(each.status == "alert" for each in windows)):
        reasons.append(f"{alerts} of the {len(windows)} new windows were in alert, but the newest is not.")
    if not window:
        reasons.append(
            f"{counts.returned:,} ads were returned, and none was reported as shown. Send impressions and "
            "clicks to /feedback, or set feedback.shown: all."
            if counts.returned
            else "Nothing served has passed its attribution window yet. To check a log, name it."
        )
    if counts.future:
        reasons.append(
            f"{counts.future:,} returned ads were set aside, since their request's timestamp was over an "
            "hour in the future. Check the caller's clock and time zone."
        )
    if counts.warning:
        reasons.append(counts.warning)
    silent, fault = bool(state.reporting.fault_since), bool(window and window.tracking_fault)
    if silent or fault:
        what = (
            "most impressions are no longer reported"
            if silent
            else "most clicks are missing, everywhere at once"
        )
        reasons.insert(0, state.fault_reason(what))
    return MonitorResult(
        source="served",
        status="alert" if silent else window.status if window else "not_enough_data",
        reasons=reasons,
        tracking_fault=silent or fault,
        new_windows=len(windows),
        new_rows=sum(each.rows for each in windows),
        window=window,
    )
