"""Counters as one string of bytes a key, since an online store's cost is by the value and not by the byte.

A user's bytes are its row. A query's are its row, then the query × ad rows that sort under its key.
"""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from clicklift.arrays import Ints
from clicklift.counters.definition import QUERY, QUERY_AD, USER, Definition, Entity
from clicklift.counters.keys import PAIR_BITS
from clicklift.counters.layers import Counters, Layer, keys_within, lookup
from clicklift.counters.table import CounterTable

PACKED_ENTITIES = (QUERY, QUERY_AD, USER)
"""Those that servers read from the online store. They are too many to keep beside each one."""

_KEYS_AT_ONCE = 5_000


def online_entities(definition: Definition) -> list[Entity]:
    """The entities that key the online store's values."""
    return [entity for entity in (QUERY, USER) if entity in definition.entities]


def pack(table: CounterTable, entity: Entity, keys: Ints) -> Iterator[tuple[list[int], list[bytes]]]:
    """Stored keys and their bytes, a few thousand at a time."""
    layout = _layout(len(table.definition.sum_names))
    size = layout.itemsize
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        part = keys[start : start + _KEYS_AT_ONCE]
        rows = _to_bytes(lookup(table.layers[entity], part), layout)
        values = [rows[at : at + size] for at in range(0, len(rows), size)]
        if entity == QUERY:
            lowest, highest = part & ~PAIR_BITS, part | PAIR_BITS
            pairs = keys_within(table.layers[QUERY_AD], lowest, highest)
            rows = _to_bytes(lookup(table.layers[QUERY_AD], pairs), layout)
            bounds = (
                np.column_stack([pairs.searchsorted(lowest), pairs.searchsorted(highest, "right")]) * size
            )
            values = [value + rows[a:b] for value, (a, b) in zip(values, bounds.tolist(), strict=True)]
        yield part.tolist(), values


def unpack(definition: Definition, entity: Entity, values: Sequence[bytes]) -> dict[Entity, list[Layer]]:
    """The counters in some of the entity's values."""
    layout = _layout(3 * len(definition.settings.half_lives))
    counters = {entity: [_from_bytes([value[: layout.itemsize] for value in values], layout)]}
    if entity == QUERY:
        counters[QUERY_AD] = [_from_bytes([value[layout.itemsize :] for value in values], layout)]
    return counters


@cache
def _layout(sums: int) -> np.dtype[np.void]:
    return np.dtype([("key", "<i8"), ("step", "<i8"), ("sums", "<f4", (sums,))])


def _to_bytes(counters: Counters, layout: np.dtype[np.void]) -> bytes:
    rows = np.empty(len(counters.keys), layout)
    rows["key"], rows["step"], rows["sums"] = counters
    return rows.tobytes()


def _from_bytes(pieces: Sequence[bytes], layout: np.dtype[np.void]) -> Layer:
    rows = np.frombuffer(b"".join(pieces), layout)
    if len(pieces) > 1:
        rows = rows[np.unique(rows["key"], return_index=True)[1]]
    return Layer(rows["key"].copy(), rows["step"].copy(), rows["sums"].copy(), np.array([0, len(rows)]))
