"""Checks a validated log: on its own predictions where it has them, and else on the champion's."""

import math
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta

import polars as pl

from clicklift.config import Config
from clicklift.data.fields import WEIGHT
from clicklift.data.log import Log
from clicklift.evaluation.holdout import slice_columns
from clicklift.hashing import digest
from clicklift.monitoring.baseline import CALIBRATED
from clicklift.monitoring.check import Judge, State, commit, reference_of, repeated, watch_of
from clicklift.monitoring.results import MonitorResult, Source, Window, moment
from clicklift.monitoring.series import STATE, Series, Verdict
from clicklift.monitoring.settings import MonitorSettings
from clicklift.monitoring.watch import Watch
from clicklift.registry.champion import Version, champion, changes
from clicklift.storage import Workspace, parse_stored

Replay = Callable[[Version, Log], tuple[Iterable[pl.DataFrame], list[str]]]
"""Gives a log's rows with a version's `predicted_ctr`, and remarks on them."""

_TICK = timedelta(microseconds=1)


class LogState(State):
    content: str = ""
    """Names the last log and how far it was judged."""


def check_log(
    log: Log, location: str, fingerprint: str, workspace: Workspace, config: Config, run: str, replay: Replay
) -> MonitorResult:
    """A log with its own predictions goes on from the last at its location, if it only adds later rows."""
    logged = "predicted_ctr" in next(log.scans()).collect_schema()
    source: Source = "logged" if logged else "replayed"
    change = changes(workspace).latest()[1]
    version = (change.version if change else None) if logged else champion(workspace)
    replayed = None if logged else version
    judging = config.monitor.model_dump_json(exclude={"trigger"})
    series = Series(workspace, digest(location, replayed.bundle if replayed else "", judging))

    due = log.window(end=datetime.now(UTC) - config.feedback.attribution_window)
    content = digest(fingerprint, config.reading.model_dump_json(), str(due.totals.rows))
    after, last = series.checks.latest()
    state, earlier, notes = LogState(), None, []
    if waiting := log.totals.rows - due.totals.rows:
        notes.append(f"The newest {waiting:,} rows wait for their clicks (feedback.attribution_window).")
    if last:
        known = parse_stored(LogState, workspace.read(f"{last.folder}/{STATE}"), last.folder)
        newest = series.verdict(last).newest
        if logged and newest and _goes_on(due, newest[-1]):
            state, earlier, due = known, last.windows, due.window(newest[-1].end + _TICK)
        if known.content == content:
            series.beat(source)
            return repeated(series, last)

    if not state.watches:
        columns = slice_columns(log.fields)
        state.watches = [watch_of(workspace, replayed) if replayed else Watch.of(None, CALIBRATED, {})]
        state.watches[0].slices = {column: state.watches[0].slices.get(column, {}) for column in columns}
    level = config.monitor.false_alert_rate / _most_windows(due, config.monitor)
    judge = Judge(
        state.watches[0],
        state,
        config.monitor,
        level,
        reference_of(workspace, version, logged) if version else None,
    )
    frames, remarks = replay(replayed, due) if replayed and due.totals.rows else (due.partitions(), [])
    unpredicted = 0
    for rows in frames:
        unpredicted += rows["predicted_ctr"].null_count()
        judge.add(rows.drop_nulls("predicted_ctr"))
    if unpredicted:
        notes.append(f"{unpredicted:,} of {due.totals.rows:,} rows have no predicted_ctr and were left out.")

    windows, state.content = judge.finish(), content
    result = _conclude(source, windows, state)
    result.reasons += [*remarks, *notes]
    verdict = Verdict(result=result, newest=windows[-1:], tracking_fault=bool(state.watches[0].fault_since))
    title = f"{location}, replayed with version {replayed.number}" if replayed else location
    commit(
        series, after, title=title, run=run, earlier=earlier, windows=windows, verdict=verdict, state=state
    )
    series.beat(source)
    return result


def _goes_on(log: Log, judged: Window) -> bool:
    """Whether the log has later rows, and holds the last window as it was or begins after it."""
    if not log.window(judged.end + _TICK).totals.rows:
        return False
    if not log.window(end=judged.end + _TICK).totals.rows:
        return True
    clicks = expected = 0.0
    for rows in log.window(judged.start, judged.end + _TICK).partitions(["clicks", "predicted_ctr", WEIGHT]):
        clicks += float(rows.drop_nulls("predicted_ctr")["clicks"].sum())
        expected += float((rows["predicted_ctr"] * rows[WEIGHT]).sum())
    return clicks == judged.sums.clicks and math.isclose(expected, judged.sums.expected)


def _most_windows(log: Log, settings: MonitorSettings) -> float:
    """About how many there will be. They share the false alert rate, whatever the log's length."""
    if not log.totals.rows:
        return 1
    return max(
        1,
        min((log.last_time() - log.first_time()) / settings.window, log.totals.clicks / settings.min_clicks),
    )


def _conclude(source: Source, windows: list[Window], state: State) -> MonitorResult:
    if not windows:
        return MonitorResult(source=source, status="not_enough_data", reasons=["There are no rows to judge."])
    alerts = [window for window in windows if window.status == "alert"]
    window = min(alerts, key=lambda each: min(part.p_value for part in each.parts), default=windows[-1])
    reasons, fault = window.reasons(), any(each.tracking_fault for each in windows)
    if len(windows) > 1:
        shown = alerts or windows
        span = f"from {moment(shown[0].start)} to {moment(shown[-1].end)} UTC"
        ending = ", and the newest is not" if alerts and windows[-1].status != "alert" else ""
        reasons.insert(0, f"{len(alerts) or 'None'} of {len(windows)} windows in alert, {span}{ending}.")
    if fault:
        reasons.insert(0, state.fault_reason("most clicks are missing, everywhere at once"))
    return MonitorResult(
        source=source,
        status=window.status,
        reasons=reasons,
        tracking_fault=fault,
        new_windows=len(windows),
        new_rows=sum(each.rows for each in windows),
        window=window,
    )
