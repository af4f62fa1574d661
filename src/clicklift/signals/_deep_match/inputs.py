"""Texts as fixed numbers of tokens, and the log's rows as examples."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Doubles, Ints
from clicklift.data.fields import HIT, WEIGHT
from clicklift.data.log import Log
from clicklift.data.pairs import distinct
from clicklift.data.sampling import SAMPLE_WEIGHT, Sampler
from clicklift.signals._cosine import Texts
from clicklift.text.sparse import batches
from clicklift.text.tokens import Tokens, join_texts
from clicklift.text.vocabulary import Vocabulary

TokenRows = NDArray[np.int32]
"""(texts, length): 1 + each token's row in the vocabulary, and 0 for an unknown one or past the end."""

_NEARBY_ROWS = 1000


def token_rows(
    texts: pl.Series, tokenize: Callable[[pl.Series], Tokens], vocabulary: Vocabulary, length: int
) -> TokenRows:
    parts = []
    for keys, offsets in map(tokenize, batches(texts)):
        places = offsets[:-1, None] + np.arange(length)
        filled = places < offsets[1:, None]
        parts.append(np.zeros(places.shape, np.int32))
        parts[-1][filled] = vocabulary.find(keys[places[filled]]) + 1
    return np.concatenate(parts)


@dataclass(frozen=True)
class Examples:
    """Rows in time order, with the clicks and non-clicks that each stands for."""

    contexts: TokenRows
    ads: TokenRows
    hits: Ints
    clicks: Doubles
    others: Doubles

    @classmethod
    def read(
        cls, log: Log, texts: Texts, rows_of: Callable[[pl.Series, int], TokenRows], cap: int, seed: int
    ) -> Self:
        """A weighted sample of about `cap` rows at most. `rows_of` takes texts and their side, 0 or 1."""
        sides = [[rows_of(pl.Series(dtype=pl.String), side)] for side in (0, 1)]
        hits, clicks, others = [np.zeros(0, np.int64)], [np.zeros(0)], [np.zeros(0)]
        for rows in Sampler.capped(log.totals, cap, seed).partitions(log, [HIT, *texts.context, *texts.ad]):
            for side, names in enumerate((texts.context, texts.ad)):
                unique, places = distinct(join_texts(rows, names).to_frame("text"))
                sides[side].append(rows_of(unique["text"], side)[places])
            hits.append(rows[HIT].to_numpy())
            clicks.append((rows["clicks"] * rows[SAMPLE_WEIGHT]).to_numpy())
            others.append(((rows[WEIGHT] - rows["clicks"]) * rows[SAMPLE_WEIGHT]).to_numpy())
        return cls(*map(np.concatenate, (*sides, hits, clicks, others)))  # type: ignore[arg-type]

    def non_clicks_near(self, rows: Ints, rng: np.random.Generator) -> Ints:
        """For each of these rows, a non-click from about its time, so that drift in CTR is not learned."""
        unclicked, ends = self._unclicked
        middle = unclicked.searchsorted(rows)
        low, high = (ends[(middle + step).clip(0, len(unclicked))] for step in (-_NEARBY_ROWS, _NEARBY_ROWS))
        return unclicked[ends[1:-1].searchsorted(rng.uniform(low, high), "right")]

    @cached_property
    def _unclicked(self) -> tuple[Ints, Doubles]:
        """The rows that have non-clicks, and the running sum of those from 0."""
        rows = np.flatnonzero(self.others)
        return rows, np.append(0, self.others[rows].cumsum())
