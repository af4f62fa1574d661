"""Counters as one string of bytes a key, since an online store's cost is by the value and not by the byte.

A user's bytes are its row. A query's are its row, then the query × ad rows that sort under its key.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from clicklift.counters.definition import QUERY, QUERY_AD, USER, Definition, Entity
from clicklift.counters.keys import PAIR_BITS
from clicklift.counters.table import CounterTable, SortedCounters


def online_entities(definition: Definition) -> list[Entity]:
    """The entities that are read from the online store. They are too many to keep beside each server."""
    return [entity for entity in (QUERY, USER) if entity in definition.entities]


def pack(table: CounterTable, entity: Entity, chunk: int) -> Iterator[tuple[list[int], list[bytes]]]:
    """Keys in ascending order and their bytes, `chunk` keys at a time."""
    own, layout = table.counters[entity], _layout(table.definition)
    size = layout.itemsize
    for start in range(0, len(own.keys), chunk):
        keys = own.keys[start : start + chunk]
        rows = _to_bytes(own, slice(start, start + chunk), layout)
        values = [rows[at : at + size] for at in range(0, len(rows), size)]
        if entity == QUERY:
            pairs = table.counters[QUERY_AD]
            first = np.searchsorted(pairs.keys, keys & ~PAIR_BITS)
            end = np.searchsorted(pairs.keys, keys | PAIR_BITS, "right")
            rows = _to_bytes(pairs, slice(first[0], end[-1]), layout)
            bounds = (np.column_stack([first, end]) - first[0]) * size
            values = [value + rows[a:b] for value, (a, b) in zip(values, bounds.tolist(), strict=True)]
        yield keys.tolist(), values


def unpack(definition: Definition, entity: Entity, values: Sequence[bytes]) -> dict[Entity, SortedCounters]:
    """The counters in some of the entity's values."""
    layout = _layout(definition)
    counters = {entity: _from_bytes([value[: layout.itemsize] for value in values], layout)}
    if entity == QUERY:
        counters[QUERY_AD] = _from_bytes([value[layout.itemsize :] for value in values], layout)
    return counters


def _layout(definition: Definition) -> np.dtype[np.void]:
    sums = 3 * len(definition.settings.half_lives)
    return np.dtype([("key", "<i8"), ("step", "<i8"), ("sums", "<f4", (sums,))])


def _to_bytes(counters: SortedCounters, part: slice, layout: np.dtype[np.void]) -> bytes:
    rows = np.empty(len(counters.keys[part]), layout)
    rows["key"], rows["step"], rows["sums"] = counters.keys[part], counters.steps[part], counters.sums[part]
    return rows.tobytes()


def _from_bytes(pieces: Sequence[bytes], layout: np.dtype[np.void]) -> SortedCounters:
    rows = np.frombuffer(b"".join(pieces), layout)
    if len(pieces) > 1:
        rows = rows[np.unique(rows["key"], return_index=True)[1]]
    return SortedCounters(
        rows["key"].copy(), rows["step"].copy(), rows["sums"].copy(), np.array([0, len(rows)])
    )
