"""The pipeline's featurize step: counters from a log, joined to its rows as of their times."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Floats, Ints
from clicklift.counters.definition import Definition
from clicklift.counters.features import UNSEEN, Found, derive_features
from clicklift.counters.fold import Fold, baseline_columns, counted_columns, microseconds
from clicklift.counters.keys import Keys, entity_keys, row_keys
from clicklift.counters.layers import Counters
from clicklift.counters.steps import visible_from, visible_steps
from clicklift.data.background import ahead
from clicklift.data.fields import ROW
from clicklift.data.log import Log
from clicklift.data.settings import Period
from clicklift.feature_repo.store import open_store
from clicklift.feature_repo.views import STEP, TIMESTAMP, Views, history_path, join_key


def featurize(
    log: Log,
    definition: Definition,
    wanted: Callable[[pl.DataFrame], NDArray[np.bool_]],
    out: Path,
    scratch: Path,
    prepare: Callable[[pl.DataFrame], pl.DataFrame] | None = None,
    excluded: Sequence[Period] = (),
) -> None:
    """Counts every row, and writes the features of the rows that `wanted` picks from each partition.

    `out/features` gets `ROW` and the features in row order, in files named as the log's partitions; one
    with no wanted row has no file. `out/state` gets the final counter table. `prepare` is applied to whole
    partitions first. `wanted` can read `timestamp`, `ROW`, `clicks` and `WEIGHT`.
    `excluded` is noted in the table.
    """

    def partitions(columns: Sequence[str]) -> Iterator[tuple[str, pl.DataFrame]]:
        for partition in log.files:
            alone = Log(log.folder, log.fields, (partition,), log.start, log.end)
            for rows in alone.partitions(None if prepare else columns):
                yield partition.file, prepare(rows).select(columns) if prepare else rows

    join = PointInTimeJoin(definition, scratch)
    fold = Fold(definition, ahead(rows for _, rows in partitions(baseline_columns(definition))))
    (out / "features").mkdir(parents=True, exist_ok=True)
    for name, partition in ahead(partitions([ROW, *counted_columns(definition)])):
        mask = np.array(wanted(partition), np.bool_).reshape(partition.height)
        parts = []
        for piece in fold.pieces(partition):
            rows, picked = partition[piece], mask[piece]
            keys = row_keys(rows, definition)
            history = fold.add(rows, keys, picked)
            if picked.any():
                keys = {column: values[picked] for column, values in keys.items()}
                features = join.features(history, keys, microseconds(rows)[picked])
                columns = dict(zip(definition.feature_names, features, strict=True))
                parts.append(pl.DataFrame({ROW: rows[ROW].filter(picked), **columns}))
        if parts:
            pl.concat(parts).write_parquet(out / "features" / name, compression="lz4", statistics=False)
    fold.save(out / "state", excluded)


class PointInTimeJoin:
    """A Feast store of the run's own, so that a run changes nothing that is live."""

    def __init__(self, definition: Definition, folder: Path, **overrides: object) -> None:
        self._definition, self._views = definition, Views.of(definition)
        (folder / history_path(definition.entities[0])).parent.mkdir(parents=True, exist_ok=True)
        self.store = open_store(folder, **overrides)
        self.store.apply([*self._views.objects])

    def features(self, history: Sequence[Counters], keys: Keys, timestamps_us: Ints) -> Floats:
        """An array of (features, pairs), from each entity's last row of `history` that a pair can see."""
        self.write_history(history)
        joined = self.join(self.entity_rows(keys, timestamps_us))
        found = (self._found(joined, view.name) for view in self._views.history.values())
        return derive_features(
            self._definition, found, visible_steps(timestamps_us, self._definition.settings)
        )

    def write_history(self, history: Sequence[Counters]) -> None:
        """Replaces the views' sources."""
        for entity, (keys, steps, sums) in zip(self._definition.entities, history, strict=True):
            stamps = _times(visible_from(steps, self._definition.settings))
            columns = dict(zip(self._definition.sum_names, sums.T, strict=True))
            pl.DataFrame({join_key(entity): keys, TIMESTAMP: stamps, STEP: steps, **columns}).write_parquet(
                self.store.repo_path / history_path(entity), compression="uncompressed", statistics=False
            )

    def entity_rows(self, keys: Keys, timestamps_us: Ints) -> pl.DataFrame:
        entities = self._definition.entities
        columns = {join_key(entity): entity_keys(entity, keys, len(timestamps_us)) for entity in entities}
        return pl.DataFrame({TIMESTAMP: _times(timestamps_us), **columns})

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


def _times(timestamps_us: Ints) -> pl.Series:
    return pl.Series(timestamps_us).cast(pl.Datetime("us", "UTC"))
