"""One entity's counters on disk: flat arrays sorted by key, in layers of which the newer hide the older."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from clicklift.arrays import Floats, Ints, kernel, load_arrays, save_arrays
from clicklift.counters.features import UNSEEN, Found
from clicklift.prefetch import prefetch

_KEYS_PER_BUCKET, _KEYS_PER_PASS = 4, 64
_SCANNED = 8  # a fixed count, since a loop that ends with its bucket is mispredicted
_ROWS_PER_WRITE = 1 << 20


class Counters(NamedTuple):
    """Rows of one entity: `sums[i]`, in the order of `Definition.sum_names`, is as of step `steps[i]`."""

    keys: Ints
    steps: Ints
    sums: Floats

    def take(self, rows: NDArray[Any] | slice) -> "Counters":
        return Counters(self.keys[rows], self.steps[rows], self.sums[rows])


class Layer(NamedTuple):
    """One row a key, in order. `starts` cuts the range of int64 into equal buckets, to shorten the search."""

    keys: Ints
    steps: Ints
    sums: Floats
    starts: Ints

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**load_arrays(folder))

    @property
    def counters(self) -> Counters:
        return Counters(self.keys, self.steps, self.sums)


def find(layers: Sequence[Layer], keys: Ints) -> Found:
    """Each key's row in the newest layer that has it. Layers come oldest first."""
    if len(layers) == 1:
        return Found(layers[0].steps, layers[0].sums, _find(layers[0].keys, layers[0].starts, keys))
    steps, sums = np.zeros(len(keys), np.int64), np.zeros((len(keys), layers[0].sums.shape[1]), np.float32)
    rows = np.full(len(keys), UNSEEN)
    for layer in layers:
        found = _find(layer.keys, layer.starts, keys)
        at = np.flatnonzero(found != UNSEEN)
        steps[at], sums[at], rows[at] = layer.steps[found[at]], layer.sums[found[at]], at
    return Found(steps, sums, rows)


def keys_within(layers: Sequence[Layer], lowest: Ints, highest: Ints) -> Ints:
    """The stored keys in any of the closed ranges, in order."""
    parts = []
    for layer in layers:
        first, end = np.searchsorted(layer.keys, lowest), np.searchsorted(layer.keys, highest, "right")
        sizes = end - first
        parts.append(layer.keys[np.repeat(end - np.cumsum(sizes), sizes) + np.arange(sizes.sum())])
    return union(parts)


def union(keys: Sequence[Ints]) -> Ints:
    """The distinct keys in order. A stable sort merges runs that are sorted already."""
    merged = np.concatenate(keys)
    merged.sort(kind="stable")
    return merged[np.append(True, merged[1:] != merged[:-1])[: len(merged)]]


def lookup(layers: Sequence[Layer], keys: Ints) -> Counters:
    """The rows of keys that are all stored."""
    steps, sums, rows = find(layers, keys)
    return Counters(keys, steps[rows], sums[rows])


def as_layer(counters: Counters) -> Layer:
    """`counters` have one row a key, in order."""
    return Layer(*counters, _bucket_starts(counters.keys))


def write_layer(folder: Path, counters: Counters) -> None:
    """Stores counters that have one row a key in any order, without a second copy of their sums."""
    order = np.argsort(counters.keys)
    _write(folder, counters.keys[order], lambda part: counters.take(order[part]))


def write_merged(folder: Path, layers: Sequence[Layer]) -> None:
    """Stores the layers as one."""
    keys = union([layer.keys for layer in layers])
    _write(folder, keys, lambda part: lookup(layers, keys[part]))


def _write(folder: Path, keys: Ints, rows: Callable[[slice], Counters]) -> None:
    save_arrays(folder, {"keys": keys, "starts": _bucket_starts(keys)})
    with (folder / "steps.npy").open("wb") as steps, (folder / "sums.npy").open("wb") as sums:
        for start in range(0, max(len(keys), 1), _ROWS_PER_WRITE):
            part = rows(slice(start, start + _ROWS_PER_WRITE))
            for file, array in ((steps, part.steps), (sums, part.sums)):
                if not start:
                    header = np.lib.format.header_data_from_array_1_0(array)
                    np.lib.format.write_array_header_1_0(
                        file, header | {"shape": (len(keys), *array.shape[1:])}
                    )
                file.write(array.data)


def _bucket_starts(keys: Ints) -> Ints:
    buckets = len(keys) // _KEYS_PER_BUCKET + 1
    lowest = ((np.arange(buckets) << 32) + buckets - 1) // buckets - (1 << 31)
    return np.append(np.searchsorted(keys, lowest << 32), len(keys))


@kernel
def _find(stored: Ints, starts: Ints, keys: Ints) -> Ints:
    """Each pass starts the loads of the next, so that the cache misses of many keys overlap."""
    rows, sizes = np.empty(len(keys), np.int64), np.empty(_KEYS_PER_PASS, np.int64)
    differences = 0
    for i in range(len(keys)):
        differences |= keys[i] ^ keys[0]
    count = len(keys) if differences else min(len(keys), 1)
    for first in range(0, count, _KEYS_PER_PASS):
        wanted, found = keys[first : min(first + _KEYS_PER_PASS, count)], rows[first:]
        for i in range(len(wanted)):
            found[i] = ((wanted[i] >> 32) + (1 << 31)) * (len(starts) - 1) >> 32
            prefetch(starts, found[i])
        for i in range(len(wanted)):
            bucket = found[i]
            found[i], sizes[i] = starts[bucket], starts[bucket + 1] - starts[bucket]
            prefetch(stored, found[i])
            prefetch(stored, found[i] + _SCANNED - 1)
        for i in range(len(wanted)):
            key, row, size = wanted[i], np.uint64(found[i]), np.uint64(sizes[i])
            while size > _SCANNED:
                half = size >> np.uint64(1)
                row += half * np.uint64(stored[row + half] <= key)
                size -= half
            match = np.int64(UNSEEN)
            for at in range(row, min(row + np.uint64(_SCANNED), np.uint64(len(stored)))):
                match = np.int64(at) if stored[at] == key else match
            found[i] = match
    if count < len(keys):
        rows[:] = rows[0]
    return rows
