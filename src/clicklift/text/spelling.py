"""Finds the known word that a misspelt or inflected one stands for."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from clicklift.arrays import Arrays, Ints
from clicklift.hashing import hash_strings
from clicklift.text.tokens import Tokens, word_strings, words
from clicklift.text.vocabulary import Vocabulary

_LENGTHS = range(4, 31)  # a shorter word is one letter from too many others


@dataclass(frozen=True)
class Spelling:
    """Two words are near if they are equal once each has lost a letter at most.

    That covers a letter added, dropped, replaced or swapped with the next. The word or word less a letter
    with the key `variants[i]` stands for row `rows[i]` of a vocabulary. `variants` is sorted.
    """

    variants: Ints
    rows: Ints

    @classmethod
    def fit(cls, spelt: Iterable[str], vocabulary: Vocabulary) -> Self:
        """Of those `spelt` words that the vocabulary has."""
        candidates = [word for word in spelt if _may_vary(word)]
        variants, owners = _variants(candidates)
        rows = vocabulary.find(hash_strings(pl.Series(candidates, dtype=pl.String)))[owners]
        order = np.argsort(rows)[np.count_nonzero(rows < 0) :]
        keys, first = np.unique(variants[order], return_index=True)
        return cls(keys, rows[order][first])

    def words(self, texts: pl.Series, vocabulary: Vocabulary) -> Tokens:
        """`tokens.words`, with each unknown word replaced by the commonest near one, if there is any."""
        tokens = words(texts)
        unknown = np.flatnonzero(vocabulary.find(tokens.keys) < 0)
        if not len(unknown) or not len(self.variants):
            return tokens
        owners = tokens.offsets.searchsorted(unknown, "right") - 1
        having, place = np.unique(owners, return_inverse=True)
        strings = word_strings(texts if len(having) == len(texts) else texts.gather(having))
        spelt = [
            strings[i][j]
            for i, j in zip(place.tolist(), (unknown - tokens.offsets[owners]).tolist(), strict=True)
        ]
        unknown = unknown[list(map(_may_vary, spelt))]
        if len(unknown):
            variants, owners = _variants(list(filter(_may_vary, spelt)))
            places = np.minimum(self.variants.searchsorted(variants), len(self.variants) - 1)
            near, best = self.variants[places] == variants, np.full(len(unknown), len(vocabulary))
            np.minimum.at(best, owners[near], self.rows[places[near]])
            found = best < len(vocabulary)
            tokens.keys[unknown[found]] = vocabulary.keys[best[found]]
        return tokens

    def to_arrays(self) -> Arrays:
        return {"spelling_variants": self.variants, "spelling_rows": self.rows}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["spelling_variants"], arrays["spelling_rows"])


def _may_vary(word: str) -> bool:
    """Numbers and model names that differ in one place are different things."""
    return len(word) in _LENGTHS and word.isalpha()


def _variants(spelt: list[str]) -> tuple[Ints, Ints]:
    """The keys of each word with and without each letter, and the number of the word that each is from."""
    variants = [word[:i] + word[i + 1 :] for word in spelt for i in range(len(word) + 1)]
    owners = np.arange(len(spelt)).repeat(np.array([len(word) + 1 for word in spelt], np.int64))
    return hash_strings(pl.Series(variants, dtype=pl.String)), owners
