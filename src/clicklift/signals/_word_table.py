"""A vector for each word: from a file that the user names, or else learned from the log's texts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from pydantic import Field, PositiveInt

from clicklift.arrays import Arrays, Floats
from clicklift.settings import Settings
from clicklift.signals._dense import unit
from clicklift.text.sparse import batches, count
from clicklift.text.spelling import Spelling
from clicklift.text.tokens import Tokens, word_strings, words
from clicklift.text.vector_file import read_vectors
from clicklift.text.vocabulary import Vocabulary

_WINDOW = 10


class WordTableSettings(Settings):
    file: Path | None = None  # GloVe's or word2vec's text format; without it the vectors are learned
    dimensions: int = Field(50, ge=2, le=1024)  # of learned ones
    max_vocabulary: PositiveInt = 100_000  # the log's commonest words, and as many from the top of the file
    ad_texts: tuple[str, ...] = ()  # read as one text; by default the first, which is the title


@dataclass(frozen=True)
class WordTable:
    """Row i of `vectors` is for row i of `vocabulary`: the log's words, then those that only the file has.

    The vectors are centred, which removes what all words share, and have length 1. A word of the log that
    the file lacks has zeros. A word that neither has is read as a near one of the log's.
    """

    vocabulary: Vocabulary
    vectors: Floats
    spelling: Spelling

    @classmethod
    def fit(cls, documents: pl.Series, settings: WordTableSettings, seed: int) -> Self:
        seen = Vocabulary.fit((count(words(batch)) for batch in batches(documents)), settings.max_vocabulary)
        spelt = {word for batch in batches(documents) for text in word_strings(batch) for word in text}
        spelling = Spelling.fit(spelt, seen)
        if settings.file is None:
            return cls(seen, _centred(_learn(documents, seen, settings.dimensions, seed), seen), spelling)
        keys, given = read_vectors(settings.file.expanduser(), settings.max_vocabulary)
        unseen = keys[seen.find(keys) < 0]
        frequencies = np.append(seen.frequencies, np.zeros_like(unseen))
        vocabulary = Vocabulary(np.append(seen.keys, unseen), frequencies, seen.documents, seen.tokens)
        vectors = np.zeros((len(vocabulary), given.shape[1]), np.float32)
        vectors[vocabulary.find(keys)] = given
        return cls(vocabulary, _centred(vectors, vocabulary), spelling)

    def words(self, texts: pl.Series) -> Tokens:
        return self.spelling.words(texts, self.vocabulary)

    def to_arrays(self) -> Arrays:
        return {"vectors": self.vectors} | self.vocabulary.to_arrays() | self.spelling.to_arrays()

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(Vocabulary.from_arrays(arrays), arrays["vectors"], Spelling.from_arrays(arrays))


def _centred(vectors: Floats, vocabulary: Vocabulary) -> Floats:
    """The mean is weighted as words are in a text."""
    vectors, known = unit(vectors), vectors.any(axis=1)
    weights = known * (vocabulary.frequencies + 1e-6) * vocabulary.idf(vocabulary.keys)
    if known.sum() > 1:
        vectors[known] -= np.average(vectors, axis=0, weights=weights)
    return unit(vectors)


def _learn(documents: pl.Series, vocabulary: Vocabulary, dimensions: int, seed: int) -> Floats:
    """The SVD of neighbouring words' positive pointwise mutual information, which word2vec approximates."""
    from scipy.sparse import coo_array
    from sklearn.utils.extmath import randomized_svd

    size, (keys, offsets) = len(vocabulary), words(documents)
    vectors = np.zeros((size, dimensions), np.float32)
    rows, text = vocabulary.find(keys), np.arange(len(documents)).repeat(np.diff(offsets))
    rows, text = rows[rows >= 0].astype(np.int32), text[rows >= 0]
    if not size:
        return vectors
    # A word is its own neighbour too, so that one that is always alone still has a direction.
    together = coo_array((np.ones(len(rows), np.float32), (rows, rows)), (size, size)).tocsr()
    for gap in range(1, _WINDOW + 1):
        near = text[gap:] == text[:-gap]
        weights = np.full(near.sum(), 1 - (gap - 1) / _WINDOW, np.float32)
        together += coo_array((weights, (rows[gap:][near], rows[:-gap][near])), (size, size)).tocsr()
    pairs = (together + together.T).tocoo()
    totals = pairs.sum(axis=1)
    shares = totals**0.75 / (totals**0.75).sum()  # word2vec's smoothing, which holds rare neighbours back
    pairs.data = np.log(pairs.data / (totals[pairs.row] * shares[pairs.col])).clip(min=0)
    pairs.eliminate_zeros()
    left, singular, _ = randomized_svd(pairs.tocsr(), min(dimensions, size), n_iter=4, random_state=seed)
    vectors[:, : len(singular)] = left * np.sqrt(singular)
    return vectors
