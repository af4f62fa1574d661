"""Feast's point-in-time join of rows with the counters that were visible at their times."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.arrays import Ints
from clicklift.counters.definition import Definition
from clicklift.counters.features import UNSEEN, Found, derive_features
from clicklift.counters.keys import Keys, entity_keys
from clicklift.counters.layers import Counters
from clicklift.counters.steps import visible_from, visible_steps
from clicklift.feature_repo.store import open_store
from clicklift.feature_repo.views import STEP, TIMESTAMP, Views, history_path, join_key


class PointInTimeJoin:
    """A Feast store of the run's own, so that a run changes nothing that is live."""

    def __init__(self, definition: Definition, folder: Path, **overrides: object) -> None:
        self._definition, self._views = definition, Views.of(definition)
        folder.mkdir(parents=True, exist_ok=True)
        self.store = open_store(folder, **overrides)
        self.store.apply([*self._views.objects])

    def features(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The features of `entity_rows`, from each entity's last row of history that they can see."""
        definition, joined = self._definition, self.join(rows)
        found = (self._found(joined, view.name) for view in self._views.history.values())
        steps = visible_steps(rows[TIMESTAMP].to_physical().to_numpy(), definition.settings)
        features = derive_features(definition, found, steps)
        return pl.DataFrame(dict(zip(definition.feature_names, features, strict=True)))

    def join(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows with each view's columns, as `<view>__<column>`."""
        job = self.store.get_historical_features(
            rows.to_pandas(), self._views.training, full_feature_names=True
        )
        return pl.DataFrame(job.to_arrow())

    def _found(self, joined: pl.DataFrame, view: str) -> Found:
        steps = joined[f"{view}__{STEP}"]
        sums = joined.select(f"{view}__{name}" for name in self._definition.sum_names)
        rows = np.where(steps.is_null().to_numpy(), UNSEEN, np.arange(len(steps)))
        return Found(
            steps.fill_null(0).to_numpy(writable=True), sums.to_numpy(order="c", writable=True), rows
        )


def write_history(definition: Definition, history: Sequence[Counters], folder: Path) -> None:
    """Replaces the views' sources in a store's folder."""
    for entity, (keys, steps, sums) in zip(definition.entities, history, strict=True):
        stamps = _times(visible_from(steps, definition.settings))
        columns = dict(zip(definition.sum_names, sums.T, strict=True))
        pl.DataFrame({join_key(entity): keys, TIMESTAMP: stamps, STEP: steps, **columns}).write_parquet(
            folder / history_path(entity), compression="uncompressed", statistics=False, mkdir=True
        )


def entity_rows(definition: Definition, keys: Keys, timestamps_us: Ints) -> pl.DataFrame:
    columns = {join_key(each): entity_keys(each, keys, len(timestamps_us)) for each in definition.entities}
    return pl.DataFrame({TIMESTAMP: _times(timestamps_us), **columns})


def _times(timestamps_us: Ints) -> pl.Series:
    return pl.Series(timestamps_us).cast(pl.Datetime("us", "UTC"))
