"""Random rows for tests of counters, and their features by the plainest possible computation."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from clicklift.counters.definition import POSITION, TRAFFIC, Definition
from clicklift.counters.keys import row_keys
from clicklift.counters.settings import CounterSettings
from clicklift.data.fields import WEIGHT, Fields
from clicklift.data.log import microseconds
from logs import write_log

START, HOUR = datetime(2024, 3, 1, tzinfo=UTC), timedelta(hours=1)
FIELDS = Fields(
    context_text=("query",),
    context_ids=("user_id",),
    ad_categorical=("Ad topic",),
    pair_numeric=("position",),
)
DEFINITION = Definition.of(FIELDS, CounterSettings(half_lives=("2h", "2d")))


def random_rows(count=600, hours=12, seed=0):
    """In time order. Many share a time and keys, some fall on the bounds of steps, and some lack a key."""
    rng = np.random.default_rng(seed)

    def names(prefix, most):
        return [f"{prefix}{i}" if i else None for i in rng.zipf(1.3, count) % most]

    minutes, impressions = np.sort(rng.integers(0, hours * 12, count)) * 5, rng.integers(1, 4, count)
    return pl.DataFrame(
        {
            "timestamp": [START + timedelta(minutes=int(minute)) for minute in minutes],
            "hit_id": [f"h{i:06d}" for i in range(count)],
            "ad_id": [name or "a0" for name in names("a", 30)],
            "query": names("q", 60),
            "user_id": names("u", 200),
            "Ad topic": names("t", 4),
            "position": [float(i) if i else None for i in rng.integers(0, 4, count)],
            "clicks": rng.binomial(impressions, 0.2),
            "impressions": impressions,
        }
    ).with_columns(pl.col("impressions").cast(pl.Float64).alias(WEIGHT))


def log_of(folder, rows, hits_per_partition=10**9):
    return write_log(folder, rows, FIELDS, hits_per_partition)


def read(counters, rows, at=None, definition=DEFINITION):
    """What a table or the online store gives for the rows, at their own times or at another."""
    rows = rows.with_columns(timestamp=at) if at else rows
    return counters.features(row_keys(rows, definition), microseconds(rows))


def brute_force(rows, asked, definition=DEFINITION):
    """The (features, asked rows), by summing over all `rows` for each."""
    settings, step_us = definition.settings, definition.settings.step.total_seconds() * 1e6
    halvings = np.array([settings.step / span for span in settings.half_lives])
    steps = microseconds(rows) // step_us + 1
    visible = (microseconds(asked) - settings.delay.total_seconds() * 1e6) // step_us
    clicks, weights = rows["clicks"].to_numpy(), rows[WEIGHT].to_numpy()

    def same(entity, frame):
        match = np.ones((frame.height, rows.height), bool)
        for name in entity.columns:
            match &= frame[name].to_numpy()[:, None] == rows[name].to_numpy()
            match &= frame[name].is_not_null().to_numpy()[:, None]
        return match

    def sums(entity, frame, now, amounts):
        ages = now[:, None] - steps
        counted = same(entity, frame) & (ages >= 0)
        return np.array([(counted * 2.0 ** (-ages.clip(0) * rate)) @ amounts for rate in halvings])

    with np.errstate(all="ignore"):
        overall, placed = (
            sums(entity, rows, steps, clicks)[0] / sums(entity, rows, steps, weights)[0]
            for entity in (TRAFFIC, POSITION)
        )
        placed = np.where(np.isnan(placed), overall, placed)
        traffic = sums(TRAFFIC, asked, visible, weights)
        features = [*sums(TRAFFIC, asked, visible, clicks), *traffic]
        for entity in definition.entities[1:]:
            expected = weights * (overall if entity == POSITION else placed)
            got, shown, due = (sums(entity, asked, visible, each) for each in (clicks, weights, expected))
            features += [*np.log((got + settings.prior_clicks) / (due + settings.prior_clicks))]
            trend = np.log(shown[0] / shown[-1]) - np.log(traffic[0] / traffic[-1])
            features += [np.log1p(shown[-1]), np.nan_to_num(trend)]
    return np.array(features)
