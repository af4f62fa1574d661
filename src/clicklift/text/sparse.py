"""Sparse vectors of texts, and their dot products."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numba
import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Arrays, Floats, Ints, kernel
from clicklift.prefetch import AHEAD, prefetch
from clicklift.text.tokens import Tokens

_TEXTS_AT_ONCE = 8192
_FILTER = 1 << 14
_SUSPECTS = 256


class Sparse(NamedTuple):
    """Vectors in CSR form: vector i has `values` at `keys`, both from `offsets[i]` up to `offsets[i + 1]`.

    Keys are tokens' hashes, or rows of a vocabulary after `Vocabulary.known`. A vector has each key once.
    """

    keys: Ints
    values: Floats
    offsets: Ints

    def to_arrays(self, name: str) -> Arrays:
        return {f"{name}_keys": self.keys, f"{name}_values": self.values, f"{name}_offsets": self.offsets}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> Self:
        return cls(arrays[f"{name}_keys"], arrays[f"{name}_values"], arrays[f"{name}_offsets"])

    def owners(self) -> Ints:
        """The number of the vector that each entry belongs to."""
        return np.arange(len(self.offsets) - 1).repeat(self.offsets[1:] - self.offsets[:-1])

    def totals(self, values: Floats) -> Floats:
        """For each entry, the sum of `values` over the entries of its vector."""
        return _totals(values, self.offsets)

    def where(self, keep: NDArray[np.bool_]) -> "Sparse":
        """The same vectors with only the entries that the mask keeps."""
        kept = keep.nonzero()[0]
        return Sparse(self.keys[kept], self.values[kept], kept.searchsorted(self.offsets))

    def unit(self) -> "Sparse":
        """The vectors at length 1. Empty ones stay empty."""
        return Sparse(self.keys, unit_values(self.values, self.offsets), self.offsets)


def count(tokens: Tokens) -> Sparse:
    """How often each text has each of its tokens, in order of first appearance.

    >>> count(Tokens(np.array([7, 5, 7, 5]), np.array([0, 3, 4]))).values.tolist()
    [2.0, 1.0, 1.0]
    """
    return Sparse(*_count(*tokens))


def batches(texts: pl.Series, size: int = _TEXTS_AT_ONCE) -> Iterator[pl.Series]:
    """The texts a few thousand at a time, which bounds temporary arrays. No texts give one empty batch."""
    if len(texts) <= size:
        return iter([texts])
    return (texts.slice(start, size) for start in range(0, len(texts), size))


def vectorize(texts: pl.Series, vectors_of: Callable[[pl.Series], Sparse]) -> Sparse:
    """`vectors_of(texts)`, computed in batches."""
    return concatenate([vectors_of(batch) for batch in batches(texts)])


def concatenate(parts: Sequence[Sparse]) -> Sparse:
    """The vectors of one or more batches, end to end."""
    if len(parts) == 1:
        return parts[0]
    keys, values, offsets = zip(*parts, strict=True)
    lengths = np.concatenate([[0], *map(np.diff, offsets)])
    return Sparse(np.concatenate(keys), np.concatenate(values), np.cumsum(lengths))


def dot(left: Sparse, right: Sparse, left_rows: Ints, right_rows: Ints) -> Floats:
    """The dot product of `left[left_rows[i]]` and `right[right_rows[i]]` for each i.

    A pair costs the length of its right vector, so long as pairs with one left vector are adjacent.
    """
    return _dot(*left, *right, left_rows, right_rows)


@kernel
def empty_table(entries: int) -> Ints:
    """An open-addressing table for `find_slot`, at most a quarter full with that many entries."""
    size = 4
    while size <= 4 * entries:
        size *= 2
    table = np.empty(size, np.int64)
    for slot in range(size):
        table[slot] = -1
    return table


@kernel
def longest(offsets: Ints) -> int:
    """The length of the longest vector."""
    most = 0
    for i in range(len(offsets) - 1):
        most = max(most, offsets[i + 1] - offsets[i])
    return most


@kernel
def _totals(values: Floats, offsets: Ints) -> Floats:
    totals = np.empty(len(values), np.float32)
    for vector in range(len(offsets) - 1):
        total = 0.0
        for i in range(offsets[vector], offsets[vector + 1]):
            total += values[i]
        for i in range(offsets[vector], offsets[vector + 1]):
            totals[i] = total
    return totals


@kernel
def unit_values(values: Floats, offsets: Ints) -> Floats:
    """The values of `Sparse.unit`."""
    scaled = np.empty(len(values), np.float32)
    for i in range(len(values)):
        scaled[i] = values[i] * values[i]
    totals = _totals(scaled, offsets)
    for i in range(len(values)):
        scaled[i] = values[i] / np.sqrt(totals[i])
    return scaled


@numba.njit(inline="always")
def fetch_ahead(keys: Ints, values: Floats, offsets: Ints, rows: Ints, turn: int, entries: int) -> None:
    """In a loop over `rows` of a large `Sparse`, starts to load that many entries of a coming vector."""
    last = len(rows) - 1
    prefetch(offsets, rows[min(turn + 2 * AHEAD, last)])
    start = offsets[rows[min(turn + AHEAD, last)]]
    for i in range(0, entries + 8, 8):  # 8 keys fill a cache line
        prefetch(keys, start + i)
        prefetch(values, start + i)


@kernel
def find_slot(table: Ints, keys: Ints, key: int, start: int, end: int) -> int:
    """The slot of `table` that holds the position of `key` in `keys[start:end]`, or else a free one.

    A position outside that range marks a free slot, so one table serves vector after vector uncleared.
    """
    mask = len(table) - 1
    slot = key & mask
    while start <= table[slot] < end and keys[table[slot]] != key:
        slot = (slot + 1) & mask
    return slot


@kernel
def _count(tokens: Ints, bounds: Ints) -> tuple[Ints, Floats, Ints]:
    keys, values = np.empty(len(tokens), np.int64), np.empty(len(tokens), np.float32)
    table, offsets = empty_table(longest(bounds)), np.empty(len(bounds), np.int64)
    offsets[0] = 0
    for text in range(len(bounds) - 1):
        start = end = offsets[text]
        for i in range(bounds[text], bounds[text + 1]):
            slot = find_slot(table, keys, tokens[i], start, end)
            if table[slot] < start:
                table[slot], keys[end], values[end] = end, tokens[i], 0
                end += 1
            values[table[slot]] += 1
        offsets[text + 1] = end
    return keys[: offsets[-1]], values[: offsets[-1]], offsets


@kernel
def _dot(
    left_keys: Ints,
    left_values: Floats,
    left_offsets: Ints,
    right_keys: Ints,
    right_values: Floats,
    right_offsets: Ints,
    left_rows: Ints,
    right_rows: Ints,
) -> Floats:
    products, table = np.empty(len(left_rows), np.float32), empty_table(longest(left_offsets))
    # A byte for each value of a key's low bits rules most keys out, and with no branch to mispredict.
    maybe, low = np.zeros(_FILTER, np.uint8), np.uint64(_FILTER - 1)
    suspects, usual = np.empty(_SUSPECTS, np.uint64), len(right_keys) // len(right_offsets)
    taken, start, end = np.empty(len(table), np.int64), 0, 0
    for pair in range(len(products)):
        if pair == 0 or left_rows[pair] != left_rows[pair - 1]:
            for i in range(start, end):  # a vector can come back, and must not meet its own stale slots
                table[taken[i - start]], maybe[np.uint64(left_keys[i]) & low] = -1, 0
            start, end = left_offsets[left_rows[pair]], left_offsets[left_rows[pair] + 1]
            for i in range(start, end):
                taken[i - start] = find_slot(table, left_keys, left_keys[i], start, end)
                table[taken[i - start]], maybe[np.uint64(left_keys[i]) & low] = i, 1
        fetch_ahead(right_keys, right_values, right_offsets, right_rows, pair, usual)
        total, first, last = 0.0, right_offsets[right_rows[pair]], right_offsets[right_rows[pair] + 1]
        while first < last:
            found, stop = np.uint64(0), min(first + _SUSPECTS, last)
            for j in range(np.uint64(first), np.uint64(stop)):  # unsigned indexes spare a check for negatives
                suspects[found] = j
                found += np.uint64(maybe[np.uint64(right_keys[j]) & low])
            for suspect in range(found):
                place = suspects[suspect]
                match = table[find_slot(table, left_keys, right_keys[place], start, end)]
                if match >= 0:
                    total += np.float64(left_values[match]) * right_values[place]
            first = stop
        products[pair] = total
    return products
