"""Contexts and ads as blocks of hashed features, and the terms that the model makes of those blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from math import prod
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Arrays, Doubles, Floats, Ints, kernel
from clicklift.data.ads import newest_ads
from clicklift.data.fields import Fields
from clicklift.data.log import Log
from clicklift.errors import InputError
from clicklift.hashing import combine, hash_strings, key_of
from clicklift.settings import suggest
from clicklift.signals._dense import unit
from clicklift.signals._topic_model import TopicModel
from clicklift.signals.linear.ftrl import AD_TEXT, CONTEXT_TEXT, CROSSED_TEXT, NO_BLOCK, OTHER
from clicklift.signals.linear.settings import LinearSettings
from clicklift.text.sparse import Sparse, batches, count, longest, vectorize
from clicklift.text.tokens import join_texts, words
from clicklift.text.vocabulary import Vocabulary

TOPICS = "topics"

_QUANTILE_ROWS = 100_000


class Block(NamedTuple):
    """One sparse vector for each row of a side."""

    kind: Literal["values", "words", "topics"]
    names: tuple[str, ...]
    limit: int | None = None  # on its entries, of which the largest are kept


_Term = tuple[Block | None, Block | None]


@dataclass(frozen=True)
class Features:
    """`edges` is (numeric fields, buckets - 1)."""

    settings: LinearSettings
    fields: Fields
    vocabulary: Vocabulary
    edges: Doubles
    topics: TopicModel | None

    @classmethod
    def fit(cls, log: Log, settings: LinearSettings, seed: int, earlier: Self | None) -> Self:
        """Buckets and topics are kept from `earlier`, since the weights learned so far are for those."""
        fields = log.fields
        ads = newest_ads(log, fields.ad_text, settings.max_ads) if fields.ad_text else pl.DataFrame()
        vocabulary = Vocabulary.fit(count(words(texts)) for texts in batches(join_texts(ads, fields.ad_text)))
        if earlier:
            return cls(settings, fields, vocabulary, earlier.edges, earlier.topics)
        topics = (
            TopicModel.fit(settings.topics.method, log, settings.topics, seed) if settings.topics else None
        )
        return cls(settings, fields, vocabulary, _quantiles(log, settings.buckets), topics)

    def to_arrays(self) -> Arrays:
        topics = self.topics.to_arrays() if self.topics else {}
        return {"edges": self.edges} | self.vocabulary.to_arrays() | topics

    @classmethod
    def from_arrays(cls, settings: LinearSettings, fields: Fields, arrays: Arrays) -> Self:
        topics = TopicModel.from_arrays(settings.topics.method, arrays) if settings.topics else None
        return cls(settings, fields, Vocabulary.from_arrays(arrays), arrays["edges"], topics)

    @cached_property
    def context_blocks(self) -> list[Block]:
        """Those that crosses read come first, since scoring keeps only those."""
        return list(dict.fromkeys(left for left, _ in self._terms if left))

    @cached_property
    def ad_blocks(self) -> list[Block]:
        return list(dict.fromkeys(right for _, right in self._terms if right))

    @cached_property
    def terms(self) -> Ints:
        """Rows of context block, ad block, salt, part and the most features that the term can have."""
        rows = []
        for left, right in self._terms:
            blocks = [block for block in (left, right) if block]
            text = CROSSED_TEXT if left and right else CONTEXT_TEXT if left else AD_TEXT
            rows.append(
                (
                    self.context_blocks.index(left) if left else NO_BLOCK,
                    self.ad_blocks.index(right) if right else NO_BLOCK,
                    key_of(" x ".join(f"{block.kind}:{'+'.join(block.names)}" for block in blocks)),
                    OTHER if all(block.kind == "values" for block in blocks) else text,
                    prod(block.limit or len(block.names) for block in blocks) + 1,
                )
            )
        return np.array(rows, np.int64)

    def vectors(self, rows: pl.DataFrame, blocks: Sequence[Block]) -> list[Sparse]:
        """The blocks of these rows. Blocks that read one column share the work on it."""
        keys: dict[str, Ints] = {}
        texts: dict[tuple[str, tuple[str, ...]], Sparse] = {}
        vectors = []
        for kind, names, limit in blocks:
            if limit is None:
                keys |= {name: self._keys(rows, name) for name in names if name not in keys}
                table = np.array([keys[name] for name in names], np.int64).reshape(len(names), rows.height)
                vectors.append(Sparse(*salted_values(_salts(names), table)))
                continue
            if (kind, names) not in texts:
                read = self._words if kind == "words" else self._topics
                texts[kind, names] = vectorize(join_texts(rows, names), read)
            vector = _largest(texts[kind, names], limit)
            if kind == "words" and self.settings.weighting == "words":
                vector = vector._replace(values=np.ones_like(vector.values))
            vectors.append(vector.unit())
        return vectors

    @cached_property
    def _crosses(self) -> list[tuple[str, str]]:
        fields, topics = self.fields, (TOPICS,) if self.topics else ()
        if self.settings.crosses is None:
            contexts, ads = fields.context_text + fields.context_categorical, fields.ad_text[:1]
            both = topics if fields.context_text and fields.ad_text else ()
            return [*product(contexts, ads + fields.ad_categorical), *product(both, both)]
        for cross in self.settings.crosses:
            for name, side, known in zip(cross, ("context", "ad"), (fields.context, fields.ad), strict=True):
                if name not in known + topics:
                    raise InputError(
                        f"signals.linear.crosses takes [context field, ad field], and this log has no {side} "
                        f"field {name!r}; {suggest(name, known + topics)}"
                    )
        return list(dict.fromkeys(self.settings.crosses))

    @cached_property
    def _terms(self) -> list[_Term]:
        """The crosses, and then each side's own blocks."""
        fields, settings = self.fields, self.settings
        terms: list[_Term] = []
        values = {*fields.all} - {*fields.context_text, *fields.ad_text}
        for left, right in self._crosses:
            limit = settings.max_words if {left, right} & values else settings.crossed_words
            terms.append(
                (self._block(left, fields.context_text, limit), self._block(right, fields.ad_text, limit))
            )
        terms += [(block, None) for block in self._own_blocks(fields.context, fields.context_text)]
        return terms + [(None, block) for block in self._own_blocks(fields.ad, fields.ad_text)]

    def _own_blocks(self, names: tuple[str, ...], texts: tuple[str, ...]) -> list[Block]:
        return [
            Block("values", tuple(name for name in names if name not in texts)),
            *(self._block(name, texts, self.settings.max_words) for name in texts),
            *([self._block(TOPICS, texts, self.settings.max_words)] if self.topics and texts else []),
        ]

    def _block(self, name: str, texts: tuple[str, ...], limit: int) -> Block:
        if name in texts:
            return Block("words", (name,), limit)
        return Block("values", (name,)) if name in self.fields.all else Block("topics", texts, limit)

    def _keys(self, rows: pl.DataFrame, name: str) -> Ints:
        """Of an id, a category or a number's bucket. A missing value is a value too."""
        column = rows.get_column(name)
        if name not in self._edges:
            return hash_strings(column)
        numbers = column.to_numpy()
        return np.where(np.isnan(numbers), -1, self._edges[name].searchsorted(numbers))

    @cached_property
    def _edges(self) -> dict[str, Doubles]:
        return dict(zip(self.fields.numeric, self.edges, strict=True))

    def _words(self, texts: pl.Series) -> Sparse:
        weighted = self.vocabulary.tfidf(count(words(texts)), self.settings.min_idf)
        return _largest(weighted, max(self.settings.max_words, self.settings.crossed_words))

    def _topics(self, texts: pl.Series) -> Sparse:
        assert self.topics
        vectors = unit(self.topics.vectors(texts))
        rows, size = vectors.shape
        keys = np.tile([key_of(str(topic)) for topic in range(size)], rows)
        return Sparse(keys, vectors.ravel(), np.arange(rows + 1) * size).where(vectors.ravel() != 0)


@cache
def _salts(names: tuple[str, ...]) -> Ints:
    return np.array([key_of(name) for name in names], np.int64)


@kernel
def salted_values(salts: Ints, table: Ints) -> tuple[Ints, Floats, Ints]:
    """From (fields, rows) keys, sparse vectors with a feature for each field, unlike any other field's."""
    fields, rows = table.shape
    keys, offsets = np.empty(table.size, np.int64), np.zeros(rows + 1, np.int64)
    for row in range(rows):
        for field in range(fields):
            keys[row * fields + field] = combine(salts[field], table[field, row])
        offsets[row + 1] = (row + 1) * fields
    return keys, np.ones(table.size, np.float32), offsets


def _largest(vectors: Sparse, limit: int) -> Sparse:
    """Each vector's `limit` entries of the largest magnitude; of equal ones, the first."""
    if longest(vectors.offsets) <= limit:
        return vectors
    return vectors.where(_among_largest(np.abs(vectors.values), vectors.offsets, limit))


@kernel
def _among_largest(sizes: Floats, offsets: Ints, limit: int) -> NDArray[np.bool_]:
    kept, best = np.zeros(len(sizes), np.bool_), np.empty(limit + 1, np.int64)
    for row in range(len(offsets) - 1):
        held = 0
        for i in range(offsets[row], offsets[row + 1]):
            place = held
            while place > 0 and sizes[best[place - 1]] < sizes[i]:
                best[place] = best[place - 1]
                place -= 1
            best[place], held = i, min(held + 1, limit)
        for place in range(held):
            kept[best[place]] = True
    return kept


def _quantiles(log: Log, buckets: int) -> Doubles:
    """From an even sample of the newest partition."""
    edges = np.zeros((len(log.fields.numeric), buckets - 1))
    for scan in list(log.scans())[-1:]:
        for place, column in enumerate(scan.select(log.fields.numeric).collect()):
            numbers = column.filter(column.is_finite()).to_numpy()
            if len(numbers):
                sample = numbers[:: 1 + len(numbers) // _QUANTILE_ROWS]
                edges[place] = np.quantile(sample, np.arange(1, buckets) / buckets, method="lower")
    return edges
