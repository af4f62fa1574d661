"""Sparse vectors of texts, and their dot products."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Arrays, Floats, Ints, kernel
from clicklift.text.tokens import Tokens

_TEXTS_AT_ONCE = 8192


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
        owners = self.owners()
        return np.bincount(owners, values).astype(np.float32)[owners]

    def where(self, keep: NDArray[np.bool_]) -> "Sparse":
        """The same vectors with only the entries that the mask keeps."""
        kept = keep.nonzero()[0]
        return Sparse(self.keys[kept], self.values[kept], kept.searchsorted(self.offsets))

    def unit(self) -> "Sparse":
        """The vectors at length 1. Empty ones stay empty."""
        return self._replace(values=self.values / np.sqrt(self.totals(self.values * self.values)))


def count(tokens: Tokens) -> Sparse:
    """How often each text has each of its tokens, in order of first appearance.

    >>> count(Tokens(np.array([7, 5, 7, 5]), np.array([0, 3, 4]))).values.tolist()
    [2.0, 1.0, 1.0]
    """
    keys, values = np.empty_like(tokens.keys), np.empty(len(tokens.keys), np.float32)
    offsets = np.zeros_like(tokens.offsets)
    _count(tokens.keys, tokens.offsets, _table_for(tokens.offsets), keys, values, offsets)
    return Sparse(keys[: offsets[-1]], values[: offsets[-1]], offsets)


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
    products = np.empty(len(left_rows), np.float32)
    _dot(*left, *right, left_rows, right_rows, _table_for(left.offsets), products)
    return products


def empty_table(entries: int) -> Ints:
    """An open-addressing table for `find_slot`, at most a quarter full with that many entries."""
    return np.full(4 << entries.bit_length(), -1, np.int64)


def _table_for(offsets: Ints) -> Ints:
    return empty_table(int((offsets[1:] - offsets[:-1]).max(initial=0)))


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
def _count(tokens: Ints, bounds: Ints, table: Ints, keys: Ints, values: Floats, offsets: Ints) -> None:
    for text in range(len(bounds) - 1):
        start = end = offsets[text]
        for i in range(bounds[text], bounds[text + 1]):
            slot = find_slot(table, keys, tokens[i], start, end)
            if table[slot] < start:
                table[slot], keys[end], values[end] = end, tokens[i], 0
                end += 1
            values[table[slot]] += 1
        offsets[text + 1] = end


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
    table: Ints,
    products: Floats,
) -> None:
    taken, size = np.empty(len(table), np.int64), 0
    for pair in range(len(products)):
        start, end = left_offsets[left_rows[pair]], left_offsets[left_rows[pair] + 1]
        if pair == 0 or left_rows[pair] != left_rows[pair - 1]:
            for i in range(size):  # a vector can come back, and must not meet its own stale slots
                table[taken[i]] = -1
            size = end - start
            for i in range(size):
                taken[i] = find_slot(table, left_keys, left_keys[start + i], start, end)
                table[taken[i]] = start + i
        total = 0.0
        for j in range(right_offsets[right_rows[pair]], right_offsets[right_rows[pair] + 1]):
            i = table[find_slot(table, left_keys, right_keys[j], start, end)]
            if start <= i < end:
                total += np.float64(left_values[i]) * right_values[j]
        products[pair] = total
