"""The network that turns a text into a unit vector, as plain arrays. Contexts and ads share it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl

from clicklift.arrays import Arrays, Doubles, Floats, Ints
from clicklift.signals._dense import unit, weighted_sums
from clicklift.signals.dssm.settings import DssmSettings
from clicklift.text.sparse import Sparse, batches, count
from clicklift.text.tokens import trigrams, trigrams_and_words
from clicklift.text.vocabulary import Vocabulary

SPARE_ROWS = 2048
"""Tokens outside the vocabulary share this many inputs by hash, so that they still match each other."""

_WORTH_A_GPU = 100_000  # texts; fewer are encoded before torch could even be imported

_Array = TypeVar("_Array", bound=Any)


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
                tall = shape[0] >= shape[1]
                weights = np.linalg.qr(weights).Q if tall else np.linalg.qr(weights.T).Q.T.copy()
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
        outputs: Callable[[Floats], Doubles] = self.outputs
        batch_size = 512
        if len(texts) >= _WORTH_A_GPU:
            from clicklift.signals.dssm.network import outputs_on_device

            outputs, batch_size = outputs_on_device(self), 4096
        vectors, done = np.empty((len(texts), self.settings.layers[-1]), np.float32), 0
        for inputs in map(self.inputs, token_counts(texts, self.settings, batch_size)):
            found = outputs(weighted_sums(*inputs, self.parameters[0]))
            found[inputs.offsets[1:] == inputs.offsets[:-1]] = 0
            vectors[done : done + len(found)] = unit(found)
            done += len(found)
        return vectors

    def outputs(self, first: Floats) -> Doubles:
        """The last layer's values from the first one's sums, in the double precision that `unit` needs."""
        return upper_layers(first, self._doubles, np.tanh)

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

    @cached_property
    def _doubles(self) -> list[Doubles]:
        return [array.astype(np.float64) for array in self.parameters[1:]]

    def _rows(self, keys: Ints) -> Ints:
        rows = self.vocabulary.find(keys)
        return np.where(rows < 0, keys & (SPARE_ROWS - 1), rows + SPARE_ROWS)


def upper_layers(first: Any, parameters: Sequence[_Array], tanh: Callable[[_Array], _Array]) -> _Array:
    """All that follows the first layer's product, for NumPy's arrays and torch's alike."""
    hidden = tanh(first + parameters[0])
    for weights, bias in zip(parameters[1::2], parameters[2::2], strict=True):
        hidden = tanh(hidden @ weights + bias)
    return hidden


def token_counts(texts: pl.Series, settings: DssmSettings, batch_size: int = 8192) -> Iterator[Sparse]:
    """How often each text has each trigram and word, a batch of texts at a time."""
    return (_counts(batch, settings.words) for batch in batches(texts, batch_size))


def _vocabulary(counts: list[Sparse], settings: DssmSettings) -> Vocabulary:
    return Vocabulary.fit(counts, settings.max_vocabulary, min_documents=2)


def _counts(texts: pl.Series, with_words: bool) -> Sparse:
    return count(trigrams_and_words(texts) if with_words else trigrams(texts))
