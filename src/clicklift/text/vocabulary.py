"""The tokens of a set of documents, how rare each is, and the weightings that follow from that."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from clicklift.arrays import Arrays, Floats, Ints, kernel
from clicklift.text.sparse import Sparse, empty_table, find_slot, unit_values

_CANDIDATES = 4_000_000
"""While counting, at least this many of the commonest tokens are tracked, which bounds the memory."""


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """Row i is the token `keys[i]`, which `frequencies[i]` of the documents have; the commonest is first."""

    keys: Ints
    frequencies: Ints
    documents: int
    tokens: int

    @classmethod
    def fit(cls, counts: Iterable[Sparse], max_size: int = 1_000_000, min_documents: int = 1) -> Self:
        """Reads batches of `sparse.count` vectors, one for each document."""
        seen = pl.DataFrame(schema={"key": pl.Int64, "frequency": pl.Int64})
        documents = tokens = 0
        for batch in counts:
            documents += len(batch.offsets) - 1
            tokens += int(batch.values.sum(dtype=np.float64))
            new = pl.DataFrame({"key": batch.keys}).group_by("key").agg(frequency=pl.len().cast(pl.Int64))
            seen = pl.concat([seen, new]).group_by("key").sum()
            if seen.height > 2 * max(max_size, _CANDIDATES):
                seen = _commonest(seen, max(max_size, _CANDIDATES))
        seen = _commonest(seen.filter(pl.col("frequency") >= min_documents), max_size)
        keys, frequencies = (column.to_numpy(writable=True) for column in seen)
        return cls(keys, frequencies, documents, tokens)

    def __len__(self) -> int:
        return len(self.keys)

    def to_arrays(self, name: str = "vocabulary") -> Arrays:
        totals = np.array([self.documents, self.tokens], np.int64)
        return {f"{name}_keys": self.keys, f"{name}_frequencies": self.frequencies, f"{name}_totals": totals}

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str = "vocabulary") -> Self:
        return cls(arrays[f"{name}_keys"], arrays[f"{name}_frequencies"], *arrays[f"{name}_totals"].tolist())

    def find(self, keys: Ints) -> Ints:
        """The row of each key, or -1."""
        return _find(self._table, self.keys, keys, False)

    def known(self, vectors: Sparse) -> Sparse:
        """The vectors without unseen tokens, and with rows of the vocabulary for keys."""
        rows = self.find(vectors.keys)
        return vectors._replace(keys=rows).where(rows >= 0)

    def idf(self, keys: Ints) -> Floats:
        """ln((documents + 1) / (frequency + 0.5)) for each key: above 0, and highest for an unseen one."""
        return self._idf[self.find(keys)]

    def tfidf(self, counts: Sparse, min_idf: float = 0.0) -> Sparse:
        """Unit vectors of sqrt(count) × IDF, whose dot product is the cosine. Unseen tokens are kept."""
        keys, values, offsets = counts.where(self.idf(counts.keys) >= min_idf) if min_idf else counts
        return Sparse(keys, unit_values(np.sqrt(values) * self.idf(keys), offsets), offsets)

    def bm25(self, counts: Sparse, k1: float = 1.2, b: float = 0.75) -> Sparse:
        """Documents as IDF × count × (k1 + 1) / (count + k1 × (1 - b + b × length / mean length)).

        The dot product with a query's counts is its BM25 score.
        """
        mean_length = self.tokens / self.documents if self.tokens else 1.0
        damping = k1 * (1 - b + b * counts.totals(counts.values) / mean_length)
        values = self.idf(counts.keys) * counts.values * (k1 + 1) / (counts.values + damping)
        return Sparse(counts.keys, values.astype(np.float32, copy=False), counts.offsets)

    @cached_property
    def _table(self) -> Ints:
        table = empty_table(len(self) // 2)
        _find(table, self.keys, self.keys, True)
        return table

    @cached_property
    def _idf(self) -> Floats:
        """By row, and last for row -1."""
        return np.log((self.documents + 1) / (np.append(self.frequencies, 0) + 0.5)).astype(np.float32)


def _commonest(seen: pl.DataFrame, size: int) -> pl.DataFrame:
    return seen.sort("frequency", "key", descending=True).head(size)


@kernel
def _find(table: Ints, keys: Ints, wanted: Ints, insert: bool) -> Ints:
    rows = np.empty(len(wanted), np.int64)
    for i in range(len(wanted)):
        slot = find_slot(table, keys, wanted[i], 0, len(keys))
        if insert:
            table[slot] = i
        rows[i] = table[slot]
    return rows
