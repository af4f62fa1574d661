"""A simulated ad system: its catalogue, its log for any period, and the true CTR of any pair."""

import copy
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, TypeAdapter

from clicklift.arrays import Doubles, Ints
from clicklift.errors import InputError
from clicklift.importers.output import new_log
from clicklift.settings import Moment
from clicklift.simulator.audience import Audience, arrival_times, days
from clicklift.simulator.market import AD_PREFIX, Market
from clicklift.simulator.policy import show
from clicklift.simulator.settings import DURATION, START, Drift
from clicklift.simulator.truth import Truth, numbered
from clicklift.storage import parse_stored

MANIFEST = "simulation.json"
PARTITION_ROWS = 500_000

_UTC: TypeAdapter[datetime] = TypeAdapter(Moment)
_MIN_ADS = 10
_BATCH_HITS = 32_768
_ROBOT_SHARE = 0.015
_REPEAT_SHARE = 0.01


class Simulation(BaseModel):
    """What `write_simulation` wrote."""

    format: Literal[1] = 1
    simulated: Literal[True] = True
    ads: int
    seed: int
    users: int
    drift: tuple[Drift, ...]
    rows: int
    clicks: int
    start: datetime
    end: datetime


class World:
    """Everything follows from the arguments, and `drift` changes nothing before its start.

    There are 16 users for each ad unless told otherwise. Times without a zone are UTC.
    """

    def __init__(
        self, ads: int, seed: int = 0, users: int | None = None, drift: Drift | Sequence[Drift] | None = None
    ) -> None:
        users = 16 * ads if users is None else users
        _require("ads", ads, _MIN_ADS)
        _require("seed", seed, 0)
        _require("users", users, 1)
        self.ads, self.seed, self.users = ads, seed, users
        self.drift = (drift,) if isinstance(drift, Drift) else tuple(drift or ())
        self._market = Market(ads, seed)
        self._audience = Audience(self._market, users, seed)
        self._truth = Truth(self._market, self._audience, seed)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """The world that `write_simulation` wrote there."""
        file = Path(folder) / MANIFEST
        if not file.is_file():
            raise InputError(f"{folder} has no {MANIFEST}; name a folder that `clicklift simulate` wrote")
        stored = parse_stored(Simulation, file.read_bytes(), str(file))
        return cls(stored.ads, stored.seed, stored.users, stored.drift)

    def with_drift(self, *drifts: Drift) -> Self:
        """The same world with these changes as well."""
        world = copy.copy(self)
        world.drift = (*self.drift, *drifts)
        return world

    def catalogue(self, at: datetime | None = None) -> pl.DataFrame:
        """Every ad, or those that are running `at` that time."""
        if at is None:
            return self._market.catalogue.clone()
        running = self._market.is_running(np.arange(self.ads), days(np.array([_microseconds(at)])))
        return self._market.catalogue.filter(running)

    def contexts(self, hits: int, start: datetime = START, duration: timedelta = DURATION) -> pl.DataFrame:
        """People's page loads in time order: `timestamp`, `hit_id`, `query`, `user_id` and `site`."""
        _require("hits", hits, 1)
        period = _period(start, duration)
        rng = self._rng(5, hits, *period)
        time = arrival_times(np.sort(rng.random(hits)), *period)
        return self._audience.draw(rng, time, self.drift, robots=0).drop("is_bot")

    def log(
        self, rows: int, start: datetime = START, duration: timedelta = DURATION
    ) -> Iterator[pl.DataFrame]:
        """Exactly `rows` rows of that period, as time-ordered partitions of whole hits.

        The same arguments give the same rows; any others give an independent sample.
        """
        _require("rows", rows, 1)
        period = _period(start, duration)
        return (self._partition(done, rows, period) for done in range(0, rows, PARTITION_ROWS))

    def true_ctr(self, rows: pl.DataFrame) -> Doubles:
        """The probability of a click on each row, whether or not that ad would be shown there.

        It needs `timestamp` and `ad_id`. A `query`, `user_id` or `site` that is absent, null or unknown
        has no effect; `position` counts from 1, which is its default.
        """
        if (
            "ad_id" not in rows.columns
            or rows.schema.get("timestamp") != pl.Datetime
            or rows["timestamp"].has_nulls()
        ):
            raise InputError("the true CTR needs an ad_id and a timestamp of type Datetime in every row")
        optional = ("query", "user_id", "site", "position")
        rows = rows.with_columns(pl.lit(None).alias(name) for name in optional if name not in rows.columns)
        ad = numbered(AD_PREFIX, rows["ad_id"])
        if (unknown := rows["ad_id"].filter((ad < 0) | (ad >= self.ads))).len():
            raise InputError(f"ad {unknown[0]!r} is not in this world's catalogue")
        position = rows["position"].cast(pl.Int64).fill_null(1).to_numpy()
        _require("position", position.min(initial=1), 1)
        contexts, hit = self._truth.read(rows, self.drift), np.arange(rows.height)
        return self._truth.ctr(contexts, hit, ad, position, self._truth.match(contexts, hit, ad))

    def _rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *(part % 2**64 for part in key)])

    def _partition(self, done: int, rows: int, period: tuple[int, int]) -> pl.DataFrame:
        """Draws hits in no order until there are enough rows, so that the cut leaves no gap in time."""
        rng, size = self._rng(6, done, rows, *period), min(PARTITION_ROWS, rows - done)
        batches, missing = [], size
        while missing > 0:
            quantiles = (done + size * rng.random(min(_BATCH_HITS, missing // 3 + 8))) / rows
            batches.append(self._hits(rng, arrival_times(quantiles, *period)))
            missing -= batches[-1].height
        shown = pl.concat(batches).head(size).sort("timestamp", maintain_order=True)
        ads = self._market.catalogue[shown["ad"]]
        return shown.drop("ad").hstack(ads)

    def _hits(self, rng: np.random.Generator, time: Ints) -> pl.DataFrame:
        visits = self._audience.draw(rng, time, self.drift, _ROBOT_SHARE)
        contexts = self._truth.read(visits, self.drift)
        hit, ad, position, match = show(rng, self._market, self._truth, contexts)
        ctr = self._truth.ctr(contexts, hit, ad, position, match)
        clicks = (rng.random(len(hit)) < ctr).astype(np.int64)
        logged = np.arange(len(hit)).repeat(1 + (rng.random(len(hit)) < _REPEAT_SHARE))
        events = pl.DataFrame({"ad": ad, "position": position, "clicks": clicks, "true_ctr": ctr})
        return visits[hit[logged]].hstack(events[logged])


def write_simulation(
    out: Path,
    rows: int,
    ads: int,
    seed: int = 0,
    *,
    users: int | None = None,
    drift: Drift | Sequence[Drift] | None = None,
    start: datetime = START,
    duration: timedelta = DURATION,
) -> Simulation:
    """Writes `out/log/`, `out/ads.parquet` and `out/simulation.json`, none of which may exist."""
    with new_log(out, "ads.parquet", MANIFEST) as draft:
        world = World(ads, seed, users, drift)
        for partition in world.log(rows, start, duration):
            draft.append(partition)
        world.catalogue().write_parquet(draft.folder / "ads.parquet")
        simulation = Simulation(
            ads=ads,
            seed=seed,
            users=world.users,
            drift=world.drift,
            rows=rows,
            clicks=draft.clicks,
            start=_UTC.validate_python(start),
            end=_UTC.validate_python(start) + duration,
        )
        (draft.folder / MANIFEST).write_text(simulation.model_dump_json(indent=2))
    return simulation


def _require(name: str, given: int, least: int) -> None:
    if given < least:
        raise InputError(f"{name} must be at least {least}, not {given}")


def _microseconds(moment: datetime) -> int:
    return round(_UTC.validate_python(moment).timestamp() * 1e6)


def _period(start: datetime, duration: timedelta) -> tuple[int, int]:
    if duration <= timedelta(0):
        raise InputError(f"the duration must be positive, not {duration}")
    return _microseconds(start), _microseconds(start + duration)
