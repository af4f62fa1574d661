"""Simulated labelled rows with predictions, hour by hour, for tests of monitoring."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from clicklift.data.fields import HIT, WEIGHT
from clicklift.monitoring.baseline import CALIBRATED
from clicklift.monitoring.check import Judge, State
from clicklift.monitoring.settings import MonitorSettings
from clicklift.monitoring.watch import Watch
from holdouts import Traffic

START, HOUR = datetime(2025, 3, 3, tzinfo=UTC), timedelta(hours=1)
_IMPRESSIONS, _CLICKS_A_HIT = 10, 2.62


def hour(number, clicks=2000, factor=1, seed=0, shares=(0.2,) * 5):
    """An hour in which about `clicks` are expected. `factor` scales the true CTR, or lists that by site.

    A hit's ads share a factor of 0.85 or 1.15 that no prediction knows.
    """
    hits = round(clicks / _CLICKS_A_HIT)
    traffic = Traffic([seed, number], hits=hits)
    site = traffic.random.choice(len(shares), hits, p=shares)[traffic.hit]
    unseen = traffic.random.choice([0.85, 1.15], hits)[traffic.hit]
    truth = np.minimum(1, traffic.with_text * unseen * np.broadcast_to(factor, len(shares))[site])
    times = np.datetime64((START + number * HOUR).replace(tzinfo=None)) + traffic.hit * 3_600_000_000 // hits
    return pl.DataFrame(
        {
            "timestamp": pl.Series(times).dt.replace_time_zone("UTC"),
            HIT: traffic.hit + number * 10**7,
            WEIGHT: np.full(len(site), float(_IMPRESSIONS)),
            "clicks": traffic.random.binomial(_IMPRESSIONS, truth),
            "predicted_ctr": traffic.with_text,
            "site": pl.Series([f"s{i}" for i in range(len(shares))]).gather(site),
            "position": np.arange(len(site)) % 4 + 1.0,
        }
    )


class Monitor:
    """Judges rows as successive checks do, with the state stored in between."""

    def __init__(self, **settings):
        self.settings = MonitorSettings(**settings)
        self.state = State(watches=[Watch.of(None, CALIBRATED, {"site": {}, "position": {}})])

    @property
    def watch(self):
        return self.state.watches[0]

    def check(self, *frames):
        self.state = State.model_validate_json(self.state.model_dump_json())
        judge = Judge(self.watch, self.state, self.settings, self.settings.false_alert_rate)
        for rows in frames:
            judge.add(rows)
        return judge.finish()
