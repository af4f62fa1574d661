"""Where a log is cut in time: the signals' folds, the stack's rows and the holdout."""

from datetime import datetime
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from clicklift.data.fields import HIT
from clicklift.data.log import Log
from clicklift.data.sampling import Sampler
from clicklift.errors import InputError
from clicklift.settings import Moment, Settings

_FEW_CLICKS = 10_000
_ROWS_A_CLICK = 4  # further unclicked rows add little
_NEVER_SAMPLED = 200_000


class SplitSettings(Settings):
    holdout_from: Moment | None = None
    drift_from: Moment | None = None
    """When traffic changed. The stack is calibrated on the rows from then to the holdout."""
    holdout_share: float = Field(0.15, gt=0, lt=1)
    holdout_clicks: int = Field(50_000, gt=0)
    """The holdout is cut to the newest rows that hold this many clicked ones."""
    folds: int = Field(5, ge=2)
    stack_clicks: int = Field(100_000, gt=0)
    """The stack learns from the newest rows that hold this many clicked ones."""
    stack_rows: int = Field(400_000, gt=0)
    """It keeps a weighted sample of at most this many of them."""
    stopping_share: float = Field(0.25, gt=0, lt=1)


class Split(BaseModel):
    """The cuts. A hit has one timestamp, so none falls inside a hit.

    A signal fitted on all rows before `folds[i]` scores the stack's rows from there to the next cut.
    """

    format: Literal[1] = 1
    folds: list[datetime]
    stack_from: datetime
    stopping_from: datetime
    stopping_hit: int = 0
    """The first stopping hit, where all the stack's rows have one time."""
    drift_from: datetime | None = None
    holdout_from: datetime
    sampler: Sampler

    def training(self, log: Log) -> Log:
        return log.window(end=self.holdout_from)

    def stack_window(self, log: Log) -> Log:
        return log.window(self.stack_from, self.holdout_from)

    def holdout(self, log: Log) -> Log:
        return log.window(self.holdout_from)

    def stops(self, rows: pl.DataFrame) -> NDArray[np.bool_]:
        """Which of the stack's rows are its stopping rows."""
        return ((rows["timestamp"] >= self.stopping_from) & (rows[HIT] >= self.stopping_hit)).to_numpy()

    def needs_counters(self, rows: pl.DataFrame) -> NDArray[np.bool_]:
        """Which rows the stack learns from or is judged on."""
        times = rows["timestamp"]
        in_stack = (times >= self.stack_from).to_numpy() & self.sampler.keeps(rows)
        return in_stack | (times >= self.holdout_from).to_numpy()


def split_log(log: Log, settings: SplitSettings, seed: int) -> Split:
    """Forward folds over the stack's rows, which in a large log are so few that they make one fold."""
    holdout_from = settings.holdout_from or max(
        time_at_share(log, 1 - settings.holdout_share), _time_of_newest_clicks(log, settings.holdout_clicks)
    )
    training = log.window(end=holdout_from)
    _check_sides(log, training, holdout_from, settings)
    first_fold = max(
        time_at_share(training, 1 / settings.folds),
        _time_of_newest_clicks(training, settings.stack_clicks),
    )
    if first_fold == training.last_time() > training.first_time():
        # Early stopping wants two times, and the signals want one before those.
        previous = training.window(end=first_fold).last_time()
        first_fold = previous if previous > training.first_time() else first_fold
    scored = training.window(first_fold)
    count = round(settings.folds * scored.totals.hits / training.totals.hits)
    # Rows before the first fold lack the supervised signals' columns; only a small log cannot spare them.
    small = training.totals.clicked_rows < min(_FEW_CLICKS, settings.stack_clicks)
    stack_from = log.files[0].first if small or not scored.totals.clicks else first_fold
    stack_window = training.window(stack_from)
    rows = min(settings.stack_rows, max(_NEVER_SAMPLED, _ROWS_A_CLICK * stack_window.totals.clicked_rows))
    folds = {first_fold, *(time_at_share(scored, i / count) for i in range(1, count))}
    if settings.drift_from:
        drifted = scored.window(settings.drift_from)
        if not drifted.totals.clicks:
            raise InputError(
                "There are no clicks from split.drift_from up to the holdout "
                f"({holdout_from:%Y-%m-%d %H:%M:%S}). Remove it, or set a later split.holdout_from."
            )
        # Scores sink where a signal meets the change, and recover as it learns. A fold's scores are levelled
        # as a whole, so one that spanned the change would keep that dip, and the bias would overshoot.
        folds |= {drifted.first_time(), time_at_share(drifted, 0.5)}
    one_time = stack_window.first_time() == stack_window.last_time()
    return Split(
        folds=sorted(folds),
        drift_from=settings.drift_from,
        stack_from=stack_from,
        stopping_from=time_at_share(stack_window, 1 - settings.stopping_share),
        stopping_hit=_hit_at_share(stack_window, 1 - settings.stopping_share) if one_time else 0,
        holdout_from=holdout_from,
        sampler=Sampler.capped(stack_window.totals, rows, seed),
    )


def time_at_share(log: Log, share: float) -> datetime:
    """The time of the hit that has this share of the window's hits before it.

    Where that is the window's first time, as in a log with only dates, it is the next one if there is any.
    """
    wanted = _hit_at_share(log, share)
    found = first_time = log.first_time()
    for rows in log.partitions([HIT, "timestamp"]):
        later = rows.filter(pl.col(HIT) >= wanted, pl.col("timestamp") > first_time)
        if later.height:
            return later["timestamp"][0]
        found = rows["timestamp"][-1]
    return found


def _hit_at_share(log: Log, share: float) -> int:
    return int(next(log.partitions([HIT]))[HIT][0]) + int(share * log.totals.hits)


def _time_of_newest_clicks(log: Log, clicks: int) -> datetime:
    """The latest time from which the window has this many clicked rows; else its start."""
    for scan in reversed(list(log.scans())):
        rows = scan.select("timestamp", newer=pl.col("clicks").sign().cum_sum(reverse=True)).collect()
        enough = rows.filter(pl.col("newer") >= clicks)
        if enough.height:
            return enough["timestamp"][-1]
        clicks -= rows["newer"][0] if rows.height else 0
    return log.files[0].first


def _check_sides(log: Log, training: Log, holdout_from: datetime, settings: SplitSettings) -> None:
    first, last = log.files[0].first, log.files[-1].last
    if settings.holdout_from and not first < holdout_from <= last:
        raise InputError(
            f"split.holdout_from is {holdout_from:%Y-%m-%d %H:%M:%S} UTC, but the log runs from "
            f"{first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S}. Choose a time inside it."
        )
    if first == last:
        raise InputError(
            f"Every row has the timestamp {first:%Y-%m-%d %H:%M:%S}, so no later rows can be held out. "
            "Give a log that spans some time."
        )
    if training.totals.clicks in (0, training.totals.weight):
        kind = "no clicks" if training.totals.clicks == 0 else "only clicks"
        raise InputError(
            f"The {training.totals.rows:,} rows before the holdout ({holdout_from:%Y-%m-%d %H:%M:%S}) have "
            f"{kind}, so there is nothing to learn from. Give a longer log, with clicks and non-clicks."
        )
