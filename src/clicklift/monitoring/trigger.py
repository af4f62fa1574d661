"""Decides when the served log starts a training run, and what that run is given.

A run is claimed with a numbered record, so of checks that race only one starts it. Whoever ran the check
runs it, and records how it ended.
"""

from datetime import UTC, datetime, timedelta
from typing import Literal

import polars as pl
from pydantic import BaseModel, Field

from clicklift.config import Config
from clicklift.counters.arrivals import is_included
from clicklift.data.log import Log
from clicklift.data.settings import Period
from clicklift.feedback.inbox import read_parquet
from clicklift.feedback.joined import Batch, retained
from clicklift.monitoring.check import summary_of
from clicklift.monitoring.results import Decision, MonitorResult, moment
from clicklift.monitoring.served import ServedState
from clicklift.monitoring.settings import TriggerSettings
from clicklift.ranking.bundle import bundle_config
from clicklift.registry.champion import Outcome, Version, champion
from clicklift.storage import Records, Workspace

_ROWS = "monitor/new_rows"
_LONGEST_RUN = timedelta(hours=24)  # a run that has not ended by then is taken to have been killed


class Trigger(BaseModel):
    """A run that was started. A second record, with `ending`, follows when it ends."""

    format: Literal[1] = 1
    cause: Literal["drift", "new_rows"]
    champion: int
    when: datetime = Field(default_factory=lambda: datetime.now(UTC))
    through: datetime
    """The time of the newest row that it gets."""
    log: list[str]
    """The workspace folders to train on: the champion's rows, then the new ones."""
    config: str
    ending: Literal["promoted", "held", "rejected", "failed"] | None = None  # held: it waits for a person


def triggers(workspace: Workspace) -> Records[Trigger]:
    return Records(workspace, "monitor/triggers", Trigger)


def decide(
    workspace: Workspace, result: MonitorResult, state: ServedState, config: Config, run: str
) -> Decision:
    settings, version = config.monitor.trigger, champion(workspace)
    after, last = triggers(workspace).latest()
    if not settings.enabled:
        return Decision(start=False, reason="monitor.trigger.enabled is false.")
    if result.tracking_fault:
        return Decision(start=False, reason="A likely tracking fault starts no training.")
    if not (result.new_windows and result.window):
        return Decision(start=False, reason="No window is new.")

    known = summary_of(workspace, version).last
    batches = [batch for batch in retained(workspace) if batch.last and batch.last > known]
    tried = last.through if last else known
    fresh = sum(batch.counts.shown for batch in batches if batch.last and batch.last > tried)
    watch = next((watch for watch in state.watches if watch.version == version.number), None)
    lasted = watch.drift_windows if watch and watch.drift_goes_on else 0
    since = watch.drift_since if watch and lasted >= settings.windows else None
    if since:
        reason = f"Drift since {moment(since)} UTC has lasted {lasted} windows."
    elif settings.new_rows and fresh >= settings.new_rows:
        reason = f"{fresh:,} rows are new."
    else:
        drift = f"Drift has lasted {lasted} of {settings.windows} windows" if lasted else "There is no drift"
        return Decision(start=False, reason=f"{drift}, and {fresh:,} rows are new.")

    cause: Literal["drift", "new_rows"] = "drift" if since else "new_rows"
    if last and (obstacle := _obstacle(last, version, since, result.window.end, settings)):
        return Decision(start=False, cause=cause, reason=f"{reason} {obstacle}")
    excluded = [*config.exclude, *(_period(start, end) for start, end in state.faults)]
    usable = (pl.col("timestamp") > known) & is_included(excluded)
    times = pl.concat(
        [
            read_parquet(workspace, batch.path).filter(usable).select("timestamp", "clicks")
            for batch in batches
            if batch.path
        ]
        or [pl.DataFrame(schema={"timestamp": pl.Datetime("us", "UTC"), "clicks": pl.Int64})]
    ).sort("timestamp")
    clicked = times.filter(pl.col("clicks") > 0, pl.col("timestamp") >= (since or known))["timestamp"]
    if len(clicked) < settings.min_clicks:
        lacking = (
            f"A run waits for {settings.min_clicks:,} clicks that are newer; there are {len(clicked):,}."
        )
        return Decision(start=False, cause=cause, reason=f"{reason} {lacking}")

    trained = bundle_config(workspace.fetch(version.bundle))
    holdout = min(len(clicked) // 2, trained.split.holdout_clicks)
    cuts = {"drift_from": since, "holdout_from": clicked[-holdout] if since else None}
    trained = trained.model_copy(
        update={
            "split": trained.split.model_copy(update=cuts),
            "exclude": _exclusions(
                workspace, version, times["timestamp"], [*trained.exclude, *excluded], settings
            ),
        }
    )
    trigger = Trigger(
        cause=cause,
        champion=version.number,
        through=times["timestamp"][-1],
        log=[f"{version.rows}/log", _copy(workspace, batches, usable, f"{_ROWS}/{run}")],
        config=trained.model_dump_json(),
    )
    if not triggers(workspace).append(trigger, after):
        workspace.delete(trigger.log[-1])
        return Decision(start=False, cause=cause, reason=f"{reason} Another check has started the run.")
    if last and not last.ending:
        workspace.delete(last.log[-1])
    return Decision(start=True, cause=cause, reason=reason, number=after + 1)


def started(workspace: Workspace, decision: Decision) -> Trigger:
    """The run that a decision has claimed."""
    return triggers(workspace).history(decision.number - 1)[0]


def record_ending(workspace: Workspace, decision: Decision, outcome: Outcome | None) -> None:
    """Without an outcome the run failed. That, like a rejection, re-arms the trigger."""
    trigger = started(workspace, decision)
    if not outcome:
        trigger.ending = "failed"
    else:
        trigger.ending = (
            "promoted" if outcome.promoted else "held" if outcome.version.approved else "rejected"
        )
    triggers(workspace).append(trigger, after=decision.number)
    workspace.delete(trigger.log[-1])


def _obstacle(
    last: Trigger, version: Version, since: datetime | None, newest: datetime, settings: TriggerSettings
) -> str | None:
    waited = datetime.now(UTC) - last.when
    if not last.ending and last.champion == version.number and waited < _LONGEST_RUN:
        return f"The run that started at {moment(last.when)} UTC has not ended."
    if since and last.ending == "held" and last.champion == version.number and since <= last.through:
        return "An approved candidate waits for `clicklift models promote`."
    if max(waited, newest - last.through) < settings.cool_down:  # a replay's clock is that of its rows
        return f"The run of {moment(last.when)} UTC is too recent (monitor.trigger.cool_down)."
    return None


def _exclusions(
    workspace: Workspace, version: Version, new: pl.Series, periods: list[Period], settings: TriggerSettings
) -> tuple[Period, ...]:
    """Also leaves out the oldest rows, so that neither the log nor this list grows from run to run."""
    log = Log.open(workspace.fetch(version.rows) / "log")
    first, room = log.files[0].first, max(settings.max_rows, log.totals.rows)
    kept = [period for period in dict.fromkeys(periods) if not period.end or period.end > first]
    if (surplus := log.totals.rows + len(new) - room) > 0:
        for times in [*(rows["timestamp"] for rows in log.partitions(["timestamp"])), new]:
            if surplus < len(times):
                return (*kept, _period(None, times[surplus]))
            surplus -= len(times)
    return tuple(kept)


def _copy(workspace: Workspace, batches: list[Batch], usable: pl.Expr, path: str) -> str:
    """The run's own rows, since a batch can straddle the champion's last row and retention can delete it."""
    with workspace.writing(path) as folder:
        for batch in batches:
            if batch.path and (rows := read_parquet(workspace, batch.path).filter(usable)).height:
                rows.write_parquet(folder / f"{batch.number:08d}.parquet", compression="lz4")
    return path


def _period(start: datetime | None, end: datetime) -> Period:
    return Period.model_validate({"from": start, "to": end})
