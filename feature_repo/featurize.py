"""The pipeline's featurize step: counters from a log, joined to its rows as of their times."""

import itertools
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.counters.definition import Definition
from clicklift.counters.fold import Fold, baseline_columns, counted_columns
from clicklift.counters.keys import row_keys
from clicklift.counters.layers import Counters
from clicklift.data.background import ahead
from clicklift.data.fields import ROW
from clicklift.data.log import Log, microseconds
from clicklift.data.settings import Period
from clicklift.feature_repo.join import PointInTimeJoin, entity_rows, write_history

_ROWS = "rows.parquet"

Wanted = Callable[[pl.DataFrame], NDArray[np.bool_]]
Prepare = Callable[[pl.DataFrame], pl.DataFrame]


class _Piece(NamedTuple):
    """Some wanted rows, as `ROW` and `entity_rows`, and the counters that they can see."""

    name: str
    rows: pl.DataFrame
    history: list[Counters]


def featurize(
    log: Log,
    definition: Definition,
    wanted: Wanted,
    out: Path,
    scratch: Path,
    prepare: Prepare | None = None,
    excluded: Sequence[Period] = (),
) -> None:
    """Counts every row, and writes the features of the rows that `wanted` picks from each partition.

    `out/features` gets `ROW` and the features, in files whose names sort in row order. `out/state` gets the
    final counter table. `prepare` is applied to whole partitions first. `wanted` can read `timestamp`,
    `ROW`, `clicks` and `WEIGHT`. `excluded` is noted in the table.
    """
    join = PointInTimeJoin(definition, scratch)
    (out / "features").mkdir(parents=True, exist_ok=True)
    for piece in _count(log, definition, wanted, out / "state", prepare, excluded):
        write_history(definition, piece.history, scratch)
        _write_features(join, piece.rows, out / "features" / piece.name)


def count(log: Log, definition: Definition, wanted: Wanted, out: Path, excluded: Sequence[Period]) -> None:
    """`featurize` without its joins, which are left in the folders of `out/joins` for `join_counted`."""
    for piece in _count(log, definition, wanted, out / "state", None, excluded):
        write_history(definition, piece.history, out / "joins" / piece.name)
        piece.rows.write_parquet(out / "joins" / piece.name / _ROWS, compression="lz4")


def join_counted(definition: Definition, folders: Iterable[Path], out: Path, scratch: Path) -> None:
    """Writes the file of features for each of these folders."""
    join = PointInTimeJoin(definition, scratch)
    for folder in folders:
        shutil.copytree(folder, scratch, dirs_exist_ok=True)
        _write_features(join, pl.read_parquet(folder / _ROWS, glob=False), out / folder.name)


def _count(
    log: Log,
    definition: Definition,
    wanted: Wanted,
    state: Path,
    prepare: Prepare | None,
    excluded: Sequence[Period],
) -> Iterator[_Piece]:
    def partitions(columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        for rows in log.partitions(None if prepare else columns):
            yield prepare(rows).select(columns) if prepare else rows

    fold, numbers = Fold(definition, ahead(partitions(baseline_columns(definition)))), itertools.count()
    for partition in ahead(partitions([ROW, *counted_columns(definition)])):
        mask = np.array(wanted(partition), np.bool_).reshape(partition.height)
        for piece in fold.pieces(partition):
            rows, picked = partition[piece], mask[piece]
            keys = row_keys(rows, definition)
            history = fold.add(rows, keys, picked)
            if picked.any():
                keys = {column: values[picked] for column, values in keys.items()}
                asked = entity_rows(definition, keys, microseconds(rows)[picked])
                yield _Piece(f"{next(numbers):06d}", asked.with_columns(rows[ROW].filter(picked)), history)
    fold.save(state, excluded)


def _write_features(join: PointInTimeJoin, rows: pl.DataFrame, file: Path) -> None:
    features = join.features(rows.drop(ROW)).with_columns(rows[ROW]).select(ROW, pl.exclude(ROW))
    features.write_parquet(file.with_suffix(".parquet"), compression="lz4", statistics=False)
