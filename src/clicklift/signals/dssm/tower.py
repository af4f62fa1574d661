"""The network that turns a text into a unit vector, as plain arrays. Contexts and ads share it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl

from clicklift.arrays import Arrays, Floats, Ints, kernel
from clicklift.signals.dssm.settings import DssmSettings
from clicklift.text.sparse import Sparse, batches, count
from clicklift.text.tokens import Tokens, trigrams, words
from clicklift.text.vocabulary import Vocabulary

SPARE_ROWS = 2048
"""Tokens outside the vocabulary share this many inputs by hash, so that they still match each other."""

_TILE = 4


@dataclass(frozen=True)
class Tower:
    """Dense layers with tanh, over the counts of a text's tokens.

    `parameters` holds each layer's weights (inputs, outputs) and then its bias (1, outputs). `squares`
    holds Adagrad's sum for each of their rows, with which a later fit carries on.
    """

    settings: DssmSettings
    vocabulary: Vocabulary
    parameters: list[Floats]
    squares: list[Floats]

    @classmethod
    def start(cls, counts: list[Sparse], settings: DssmSettings, rng: np.random.Generator) -> Self:
        """An untrained tower with the vocabulary of these `token_counts`."""
        vocabulary = _vocabulary(counts, settings)
        parameters = []
        for layer, shape in enumerate(pairwise([SPARE_ROWS + len(vocabulary), *settings.layers])):
            weights = rng.random(shape, np.float32)
            weights -= 0.5
            if settings.start == "glorot":
                weights *= 2 * (6 / sum(shape)) ** 0.5
            elif layer:  # orthogonal, so that it keeps angles
                left, _, right = np.linalg.svd(weights, full_matrices=False)
                weights = left @ right
            parameters += [weights, np.zeros((1, shape[1]), np.float32)]
        return cls(settings, vocabulary, parameters, [np.zeros(len(p), np.float32) for p in parameters])

    def continued(self, counts: list[Sparse]) -> Self:
        """A copy with the vocabulary of these `token_counts`. A new token starts from its spare row."""
        vocabulary = _vocabulary(counts, self.settings)
        rows = np.concatenate([np.arange(SPARE_ROWS), self._rows(vocabulary.keys)])
        parameters, squares = (
            [first[rows], *map(np.copy, rest)] for first, *rest in (self.parameters, self.squares)
        )
        return type(self)(self.settings, vocabulary, parameters, squares)

    def inputs(self, vectors: Sparse) -> Sparse:
        """`token_counts` weighted, with rows of the first layer for keys. A spare row can be there twice."""
        if self.settings.weighting == "tfidf":
            vectors = self.vocabulary.tfidf(vectors)
        return vectors._replace(keys=self._rows(vectors.keys))

    def encode(self, texts: pl.Series) -> Floats:
        """A unit vector for each text, the same to the bit in any batch; zeros for a text with no tokens."""
        vectors, done = np.empty((len(texts), self.settings.layers[-1]), np.float32), 0
        for inputs in map(self.inputs, token_counts(texts, self.settings, 512)):
            size = len(inputs.offsets) - 1
            rows = -(-size // _TILE) * _TILE
            hidden = self.parameters[1].repeat(rows, axis=0)
            _add_rows(*inputs, self.parameters[0], hidden)
            for weights, bias in zip(self.parameters[2::2], self.parameters[3::2], strict=True):
                below, hidden = np.tanh(hidden, out=hidden), bias.repeat(rows, axis=0)
                _add_product(below, weights, hidden)
            hidden = np.tanh(hidden[:size])
            lengths = np.sqrt((hidden * hidden).sum(axis=1))
            scales = (inputs.offsets[1:] > inputs.offsets[:-1]) / np.maximum(lengths, np.float32(1e-12))
            vectors[done : done + size] = hidden * scales[:, None]
            done += size
        return vectors

    def to_arrays(self) -> Arrays:
        arrays = self.vocabulary.to_arrays()
        for i, (parameter, squares) in enumerate(zip(self.parameters, self.squares, strict=True)):
            arrays |= {f"parameter{i}": parameter, f"squares{i}": squares}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, settings: DssmSettings) -> Self:
        numbers = range(2 * len(settings.layers))
        parameters, squares = ([arrays[f"{name}{i}"] for i in numbers] for name in ("parameter", "squares"))
        return cls(settings, Vocabulary.from_arrays(arrays), parameters, squares)

    def _rows(self, keys: Ints) -> Ints:
        rows = self.vocabulary.find(keys)
        return np.where(rows < 0, keys & (SPARE_ROWS - 1), rows + SPARE_ROWS)


def token_counts(texts: pl.Series, settings: DssmSettings, batch_size: int = 8192) -> Iterator[Sparse]:
    """How often each text has each trigram and word, a batch of texts at a time."""
    return (_counts(batch, settings.words) for batch in batches(texts, batch_size))


def _vocabulary(counts: list[Sparse], settings: DssmSettings) -> Vocabulary:
    return Vocabulary.fit(counts, settings.max_vocabulary, min_documents=2)


def _counts(texts: pl.Series, with_words: bool) -> Sparse:
    tokens = trigrams(texts)
    if with_words:
        whole = words(texts)
        ends = tokens.offsets[1:].repeat(whole.offsets[1:] - whole.offsets[:-1])
        # Inverted, so that the word "cat" is not the trigram in "scatter".
        tokens = Tokens(np.insert(tokens.keys, ends, ~whole.keys), tokens.offsets + whole.offsets)
    return count(tokens)


@kernel
def _add_rows(keys: Ints, values: Floats, offsets: Ints, weights: Floats, out: Floats) -> None:
    for text in range(len(offsets) - 1):
        for i in range(offsets[text], offsets[text + 1]):
            row, value, total = weights[keys[i]], values[i], out[text]
            for j in range(len(total)):
                total[j] += value * row[j]


@kernel
def _add_product(inputs: Floats, weights: Floats, out: Floats) -> None:
    """`out += inputs @ weights` with every sum in index order; BLAS picks the order by the batch's size.

    Tiles of four texts by four inputs let each load serve four products.
    """
    tiled = len(weights) - len(weights) % _TILE
    for i in range(0, len(inputs), _TILE):
        a, b, c, d = inputs[i], inputs[i + 1], inputs[i + 2], inputs[i + 3]
        for k in range(0, tiled, _TILE):
            a0, a1, a2, a3 = a[k], a[k + 1], a[k + 2], a[k + 3]
            b0, b1, b2, b3 = b[k], b[k + 1], b[k + 2], b[k + 3]
            c0, c1, c2, c3 = c[k], c[k + 1], c[k + 2], c[k + 3]
            d0, d1, d2, d3 = d[k], d[k + 1], d[k + 2], d[k + 3]
            for j in range(out.shape[1]):
                w0, w1, w2, w3 = weights[k, j], weights[k + 1, j], weights[k + 2, j], weights[k + 3, j]
                out[i, j] += a0 * w0 + a1 * w1 + a2 * w2 + a3 * w3
                out[i + 1, j] += b0 * w0 + b1 * w1 + b2 * w2 + b3 * w3
                out[i + 2, j] += c0 * w0 + c1 * w1 + c2 * w2 + c3 * w3
                out[i + 3, j] += d0 * w0 + d1 * w1 + d2 * w2 + d3 * w3
        for k in range(tiled, len(weights)):
            for text in range(i, i + _TILE):
                for j in range(out.shape[1]):
                    out[text, j] += inputs[text, k] * weights[k, j]


@kernel
def cosines(left: Floats, right: Floats, left_rows: Ints, right_rows: Ints) -> Floats:
    """The dot product of the unit vectors `left[left_rows[i]]` and `right[right_rows[i]]` for each i."""
    products = np.empty(len(left_rows), np.float32)
    for pair in range(len(products)):
        first, second, total = left[left_rows[pair]], right[right_rows[pair]], np.float32(0)
        for j in range(len(first)):
            total += first[j] * second[j]
        products[pair] = total
    return products
