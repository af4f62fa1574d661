"""The int64 keys under which counters are stored. Tables hold them, so they must never change."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from clicklift.arrays import Ints, kernel
from clicklift.counters.definition import Definition, Entity
from clicklift.counters.queries import query_keys
from clicklift.hashing import MISSING, combine, hash_strings

Keys = Mapping[str, Ints]
"""For each of `Definition.key_columns`, one key a pair."""

PAIR_BITS = (1 << 36) - 1
"""The bits of a query × ad key that depend on the ad. The rest are the query's, so its ads sort together."""

_ALL_TRAFFIC = 1


def column_keys(values: pl.Series) -> Ints:
    """The key of each value, by the rule for the column that the series is named after. Null is `MISSING`.

    >>> spellings = pl.Series("query", ["red shoes", " Red\\tＳＨＯＥＳ "])
    >>> len(set(column_keys(spellings)))
    1
    """
    if values.name == "position":
        numbers = values.cast(pl.Float64).to_numpy() + 0.0  # makes -0.0 into 0.0
        return np.where(np.isnan(numbers), MISSING, ~numbers.view(np.int64))
    if values.name == "query":
        return query_keys(values)
    return hash_strings(values)


def row_keys(rows: pl.DataFrame, definition: Definition) -> dict[str, Ints]:
    return {column: column_keys(rows[column]) for column in definition.key_columns}


def entity_keys(entity: Entity, keys: Keys, pairs: int) -> Ints:
    """The entity's key for each pair."""
    columns = []
    for name in entity.columns:
        column = keys[name]
        if len(column) != pairs:  # kernels do not check their bounds
            raise ValueError(f"expected {pairs} keys of {name}, one a pair, but got {len(column)}")
        columns.append(column if column.flags.carray else column.copy())  # else numba would compile again
    if not columns:
        return np.full(pairs, _ALL_TRAFFIC, np.int64)
    return columns[0] if len(columns) == 1 else _pair_keys(*columns)


@kernel
def _pair_keys(first: Ints, second: Ints) -> Ints:
    keys = np.empty(len(first), np.int64)
    for i in range(len(keys)):
        known = first[i] != MISSING and second[i] != MISSING
        keys[i] = (first[i] & ~PAIR_BITS) | (combine(first[i], second[i]) & PAIR_BITS) if known else MISSING
    return keys
