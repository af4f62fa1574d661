"""Contexts and ads as vectors of terms."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from clicklift.arrays import Arrays, Ints
from clicklift.data.fields import Fields
from clicklift.retrieval.postings import Postings
from clicklift.text.sparse import Sparse, batches, count, vectorize
from clicklift.text.tokens import words
from clicklift.text.vocabulary import Vocabulary

_MAX_WORDS = 200_000


@dataclass(frozen=True)
class Terms:
    """Each text is a TF-IDF vector of its own. A word outside the vocabulary still matches."""

    fields: Fields
    vocabulary: Vocabulary

    @classmethod
    def fit(cls, ads: pl.DataFrame, fields: Fields) -> Self:
        texts = (batch for name in fields.ad_text for batch in batches(ads[name].drop_nulls(), 65_536))
        return cls(fields, Vocabulary.fit((count(words(batch)) for batch in texts), _MAX_WORDS))

    @property
    def width(self) -> int:
        """How many weights a text has: one for each known word, and a last one that the others share."""
        return len(self.vocabulary) + 1

    def of_contexts(self, contexts: pl.DataFrame) -> list[Sparse]:
        return [vectorize(contexts[name], self._tfidf) for name in self.fields.context_text]

    def of_ads(self, ads: pl.DataFrame) -> list[Sparse]:
        return [vectorize(ads[name], self._tfidf) for name in self.fields.ad_text]

    def places(self, vectors: Sparse) -> Ints:
        """The place of each entry's word among a text's weights."""
        return self.vocabulary.find(vectors.keys) % self.width

    def _tfidf(self, texts: pl.Series) -> Sparse:
        return self.vocabulary.tfidf(count(words(texts)))


@dataclass(frozen=True)
class Lexicon:
    """A catalogue's postings. A term is a word in one of the ad's texts, so a title has its own weights."""

    vocabulary: Vocabulary
    postings: Postings

    @classmethod
    def of(cls, texts: list[Sparse]) -> Self:
        """From `Terms.of_ads`."""
        offsets = np.sum([vectors.offsets for vectors in texts], axis=0)
        joined = Sparse(np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.float32), offsets)
        free = offsets[:-1].copy()
        for number, (keys, values, starts) in enumerate(texts):
            places = np.arange(len(keys)) + np.repeat(free - starts[:-1], np.diff(starts))
            joined.keys[places], joined.values[places] = keys + number, values
            free += np.diff(starts)
        vocabulary = Vocabulary.fit([joined], max_size=max(len(joined.keys), 1))
        return cls(
            vocabulary, Postings.of(joined._replace(keys=vocabulary.find(joined.keys)), len(vocabulary))
        )

    def terms(self, keys: Ints, texts: int) -> Ints:
        """The term of each word in the first of the ad's texts, then in the next; -1 where no ad has it."""
        return self.vocabulary.find((np.arange(texts)[:, None] + keys).ravel())

    def to_arrays(self) -> Arrays:
        return self.vocabulary.to_arrays() | self.postings._asdict()

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(Vocabulary.from_arrays(arrays), Postings(*(arrays[name] for name in Postings._fields)))
