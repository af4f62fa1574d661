"""Every counter as of one watermark, in flat arrays that are sorted by key and memory-mapped."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from clicklift.arrays import Floats, Ints, kernel, load_arrays, save_arrays
from clicklift.counters.definition import EPOCH, Definition, Entity
from clicklift.counters.features import UNSEEN, Found, derive_features
from clicklift.counters.keys import Keys, entity_keys
from clicklift.counters.steps import visible_steps
from clicklift.storage import parse_stored

_MANIFEST = "table.json"
_KEYS_PER_BUCKET = 4
_ROWS_PER_WRITE = 1 << 20


class Counters(NamedTuple):
    """Rows of one entity: `sums[i]`, in the order of `Definition.sum_names`, is as of step `steps[i]`."""

    keys: Ints
    steps: Ints
    sums: Floats


class SortedCounters(NamedTuple):
    """One row a key, in order. `starts` cuts the range of int64 into equal buckets, to shorten the search."""

    keys: Ints
    steps: Ints
    sums: Floats
    starts: Ints

    def find(self, keys: Ints) -> Found:
        return Found(self.steps, self.sums, _find(self.keys, self.starts, keys))


class _Manifest(BaseModel):
    format: Literal[1] = 1
    definition: Definition
    newest: datetime


@dataclass(frozen=True)
class CounterTable:
    definition: Definition
    newest: datetime
    """The time of the newest row counted."""
    counters: Mapping[Entity, SortedCounters]

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = parse_stored(_Manifest, (folder / _MANIFEST).read_bytes(), str(folder / _MANIFEST))
        entities = manifest.definition.entities
        counters = {entity: SortedCounters(**load_arrays(folder / entity.slug)) for entity in entities}
        return cls(manifest.definition, manifest.newest, counters)

    @property
    def watermark(self) -> datetime:
        """The end of the last step counted."""
        return EPOCH + self._last_step * self.definition.settings.step

    def features(self, keys: Keys, timestamps_us: Ints) -> Floats:
        """An array of (features, pairs). Decay stops one step past the watermark."""
        now = np.minimum(visible_steps(timestamps_us, self.definition.settings), self._last_step + 1)
        found = (
            self.counters[entity].find(entity_keys(entity, keys, len(now)))
            for entity in self.definition.entities
        )
        return derive_features(self.definition, found, now)

    @property
    def _last_step(self) -> int:
        return (self.newest - EPOCH) // self.definition.settings.step + 1


def write_table(folder: Path, definition: Definition, newest: datetime, counters: Iterable[Counters]) -> None:
    """Stores each entity's counters, which have one row a key in any order."""
    for entity, (keys, steps, sums) in zip(definition.entities, counters, strict=True):
        order = np.argsort(keys)
        keys = keys[order]
        save_arrays(folder / entity.slug, {"keys": keys, "starts": _bucket_starts(keys)})
        _save_in_order(folder / entity.slug / "steps.npy", steps, order)
        _save_in_order(folder / entity.slug / "sums.npy", sums, order)
    (folder / _MANIFEST).write_text(
        _Manifest(definition=definition, newest=newest).model_dump_json(indent=2), encoding="utf-8"
    )


def _save_in_order(file: Path, array: NDArray[Any], order: Ints) -> None:
    """Saves `array[order]` without holding a second copy of what can be gigabytes."""
    with file.open("wb") as out:
        np.lib.format.write_array_header_1_0(out, np.lib.format.header_data_from_array_1_0(array))
        for start in range(0, len(order), _ROWS_PER_WRITE):
            out.write(array.take(order[start : start + _ROWS_PER_WRITE], axis=0).data)


def _bucket_starts(keys: Ints) -> Ints:
    buckets = len(keys) // _KEYS_PER_BUCKET + 1
    lowest = ((np.arange(buckets) << 32) + buckets - 1) // buckets - (1 << 31)
    return np.append(np.searchsorted(keys, lowest << 32), len(keys))


@kernel
def _find(stored: Ints, starts: Ints, keys: Ints) -> Ints:
    rows = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        key = keys[i]
        if i > 0 and key == keys[i - 1]:
            rows[i] = rows[i - 1]
            continue
        bucket = ((key >> 32) + (1 << 31)) * (len(starts) - 1) >> 32
        row, size = starts[bucket], starts[bucket + 1] - starts[bucket]
        while size > 1:  # no branch on the keys, so that the cache misses of successive pairs overlap
            half = size >> 1
            row += half * (stored[row + half] <= key)
            size -= half
        rows[i] = row if size == 1 and stored[row] == key else UNSEEN
    return rows
