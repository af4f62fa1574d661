"""One model over time: each window's verdict, tracking faults, and how long drift has lasted."""

import math
from datetime import datetime
from typing import Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.data.fields import WEIGHT
from clicklift.evaluation.slices import POOLED, split
from clicklift.monitoring.alerts import can_judge, lost, shift
from clicklift.monitoring.baseline import ROUGHLY_CALIBRATED, Baseline
from clicklift.monitoring.results import SliceResult, Window
from clicklift.monitoring.settings import MonitorSettings
from clicklift.monitoring.tally import Reading
from clicklift.monitoring.track import Track
from clicklift.monitoring.windows import Part, Slices

_ABRUPT_WINDOWS = 2  # a fault may begin inside one window and be plain only in the next
_FAULT_ERRORS, _SPARED_ERRORS = 2, 3


class Watch(BaseModel):
    version: int | None
    overall: Track
    slices: dict[str, dict[str, Track]]  # by column, then value
    usual_ctr: float = 0
    drift_since: datetime | None = None
    drift_windows: int = 0  # those of the present alert that show the shift themselves
    drift_goes_on: bool = False
    fault_since: datetime | None = None

    @classmethod
    def of(cls, version: int | None, overall: Baseline, slices: dict[str, dict[str, Baseline]]) -> Self:
        tracks = {
            column: {value: Track(prior=prior) for value, prior in values.items()}
            for column, values in slices.items()
        }
        return cls(version=version, overall=Track(prior=overall), slices=tracks)

    def label(self, rows: pl.DataFrame, settings: MonitorSettings) -> Slices:
        """A value stays a slice once it is one. Large newcomers are let in until there are twice as many."""
        found = {}
        for column, tracks in self.slices.items():
            if column in rows.columns:
                labels, index = split(
                    rows[column], rows[WEIGHT].to_numpy(), settings.slice_values, keep=tracks
                )
                for label in [*labels, POOLED]:
                    if label not in tracks and (label == POOLED or len(tracks) <= 2 * settings.slice_values):
                        tracks[label] = Track(prior=ROUGHLY_CALIBRATED)
                known = [*(label for label in labels if label in tracks and label != POOLED), POOLED]
                renumbered = np.array([known.index(label if label in tracks else POOLED) for label in labels])
                found[column] = known, renumbered[index]
        return found

    def judge(self, part: Part, level: float, settings: MonitorSettings) -> Window:
        """`level` is the chance of a false alert. Half is all traffic's, and the slices share half."""
        tracks = {(column, value): self.slices[column][value] for column, value in part.slices}
        if self.fault_since and self._has_recovered(Reading.of(part.overall), settings):
            self.fault_since = None
            for track in (
                self.overall,
                *(each for values in self.slices.values() for each in values.values()),
            ):
                track.blocks = []
        self.overall.add(part.start, part.overall, settings)
        for key, track in tracks.items():
            track.add(part.start, part.slices[key], settings)
        self.fault_since = self.fault_since or self._start_of_fault(list(tracks.values()), settings)
        for track in (self.overall, *tracks.values()) if self.fault_since else ():
            track.blocks[-1].suspect = True
        overall = self.overall.judge(None, None, level / 2, settings)
        slices = [track.judge(*key, level / 2 / len(tracks), settings) for key, track in tracks.items()]
        judged = zip([self.overall, *tracks.values()], [overall, *slices], strict=True)
        alerts = [(track, result) for track, result in judged if result.status == "alert"]
        self._follow_drift([] if self.fault_since else alerts, settings)
        if overall.status == "ok" and not self.fault_since:
            self.usual_ctr = overall.sums.clicks / overall.sums.weight
        return Window(
            version=self.version,
            start=part.start,
            end=part.end,
            rows=part.rows,
            sums=Reading.of(part.overall),
            min_shift=settings.min_shift,
            status="alert" if alerts or self.fault_since else overall.status,
            tracking_fault=bool(self.fault_since),
            overall=overall,
            slices=slices,
        )

    def _start_of_fault(self, slices: list[Track], settings: MonitorSettings) -> datetime | None:
        """When most clicks went missing, if they did so abruptly and no slice was spared."""
        newest, drop = self.overall.newest(settings), settings.fault_drop
        if not newest or self.drift_windows > _ABRUPT_WINDOWS:
            return None
        if lost(newest.reading, self.overall.baseline, drop) <= _FAULT_ERRORS:
            return None
        for track in slices:
            span = track.newest(settings)
            if (
                span
                and span.start >= newest.start
                and lost(span.reading, track.baseline, drop) < -_SPARED_ERRORS
            ):
                return None
        return min(newest.start, self.drift_since or newest.start)

    def _has_recovered(self, reading: Reading, settings: MonitorSettings) -> bool:
        """Counters that take in a fault lower the predictions, so its end is told by the CTR as well."""
        if not can_judge(reading, settings):  # thin windows are pooled in the newest block
            reading = Reading.of(self.overall.blocks[-1].tally)
        least = reading.weight * self.usual_ctr * (1 - settings.fault_drop)
        return (
            can_judge(reading, settings)
            and lost(reading, self.overall.baseline, settings.fault_drop) <= 0
            and reading.clicks >= least
        )

    def _follow_drift(self, alerts: list[tuple[Track, SliceResult]], settings: MonitorSettings) -> None:
        def goes_on(track: Track, result: SliceResult) -> bool:
            """An alert can outlast its cause, since it also rests on earlier windows."""
            newest, baseline = track.newest(settings), track.baseline
            side = math.copysign(1, shift(result.sums, baseline))
            return (
                newest is not None
                and side * shift(newest.reading, baseline) > math.log1p(settings.min_shift) / 2
            )

        showing = [track for track, result in alerts if goes_on(track, result)]
        self.drift_goes_on = bool(showing)
        if alerts:
            self.drift_since = (
                self.drift_since or min((each for _, each in alerts), key=lambda s: s.p_value).since
            )
            # A thin window that only adds to a block is no new evidence yet.
            self.drift_windows += any(can_judge(Reading.of(t.blocks[-1].tally), settings) for t in showing)
        else:
            self.drift_since, self.drift_windows = None, 0
