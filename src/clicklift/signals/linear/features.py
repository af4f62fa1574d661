"""Contexts and ads as blocks of hashed features, and the terms that the model makes of those blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Arrays, Doubles, Floats, Ints, kernel
from clicklift.data.fields import Fields
from clicklift.data.log import Log
from clicklift.errors import InputError
from clicklift.hashing import combine, hash_strings
from clicklift.settings import suggest
from clicklift.signals._ads import newest_ads
from clicklift.signals._dense import unit
from clicklift.signals._topic_model import TopicModel
from clicklift.signals.linear.ftrl import NO_BLOCK, OTHER, TEXT, Side
from clicklift.signals.linear.settings import LinearSettings
from clicklift.text.sparse import Sparse, batches, count, vectorize
from clicklift.text.tokens import join_texts, words
from clicklift.text.vocabulary import Vocabulary

TOPICS = "topics"

_QUANTILE_ROWS = 100_000


class Block(NamedTuple):
    """One sparse vector for each row of a side."""

    kind: Literal["values", "words", "topics"]
    names: tuple[str, ...]
    crossed: bool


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
        topics = settings.topics and TopicModel.fit(settings.topics.method, log, settings.topics, seed)
        return cls(settings, fields, vocabulary, _quantiles(log, settings.buckets), topics)

    def to_arrays(self) -> Arrays:
        topics = self.topics.to_arrays() if self.topics else {}
        return {"edges": self.edges} | self.vocabulary.to_arrays() | topics

    @classmethod
    def from_arrays(cls, settings: LinearSettings, fields: Fields, arrays: Arrays) -> Self:
        topics = settings.topics and TopicModel.from_arrays(settings.topics.method, arrays)
        return cls(settings, fields, Vocabulary.from_arrays(arrays), arrays["edges"], topics)

    @cached_property
    def context_blocks(self) -> list[Block]:
        return self._blocks(
            self.fields.context, self.fields.context_text, [name for name, _ in self._crosses]
        )

    @cached_property
    def ad_blocks(self) -> list[Block]:
        return self._blocks(self.fields.ad, self.fields.ad_text, [name for _, name in self._crosses])

    @cached_property
    def terms(self) -> Ints:
        """Rows of context block, ad block, salt and part: each uncrossed block alone, and each cross."""
        contexts, ads = self.context_blocks, self.ad_blocks
        context_places, ad_places = (
            {name: i for i, name in enumerate(dict.fromkeys(names))}
            for names in ([name for name, _ in self._crosses], [name for _, name in self._crosses])
        )
        pairs = [(i, NO_BLOCK) for i, block in enumerate(contexts) if not block.crossed]
        pairs += [(NO_BLOCK, i) for i, block in enumerate(ads) if not block.crossed]
        pairs += [(context_places[left], ad_places[right]) for left, right in self._crosses]
        terms = []
        for left, right in pairs:
            used = [blocks[i] for blocks, i in ((contexts, left), (ads, right)) if i != NO_BLOCK]
            salt = key_of(" x ".join(f"{block.kind}:{'+'.join(block.names)}" for block in used))
            terms.append((left, right, salt, OTHER if all(b.kind == "values" for b in used) else TEXT))
        return np.array(sorted(terms, key=lambda term: term[3]), np.int64)

    def side(self, rows: pl.DataFrame, blocks: Sequence[Block]) -> Side:
        texts: dict[tuple[str, ...], Sparse] = {}
        vectors = []
        for block in blocks:
            if block.kind == "values":
                vectors.append(self._values(rows, block.names))
                continue
            name = (block.kind, *block.names)
            if name not in texts:
                weigh = self._words if block.kind == "words" else self._topics
                texts[name] = vectorize(join_texts(rows, block.names), weigh)
            vectors.append(self._scaled(texts[name], block))
        starts = np.cumsum([0, *(len(vector.keys) for vector in vectors)])
        offsets = [vector.offsets + start for vector, start in zip(vectors, starts, strict=False)]
        keys, values, _ = zip(*vectors, strict=True)
        return Side(np.concatenate(keys), np.concatenate(values), np.stack(offsets))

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

    def _blocks(self, fields: tuple[str, ...], texts: tuple[str, ...], crossed: list[str]) -> list[Block]:
        """The crossed ones come first, since scoring keeps only those."""

        def block(name: str, crossed: bool) -> Block:
            if name not in fields:
                return Block("topics", texts, crossed)
            return Block("words" if name in texts else "values", (name,), crossed)

        return [
            *(block(name, True) for name in dict.fromkeys(crossed)),
            Block("values", tuple(name for name in fields if name not in texts), False),
            *(block(name, False) for name in texts),
            *([Block("topics", texts, False)] if self.topics and texts else []),
        ]

    def _values(self, rows: pl.DataFrame, names: tuple[str, ...]) -> Sparse:
        """One feature for each id, category or bucketed number. A missing value is a value too."""
        keys = np.empty((rows.height, len(names)), np.int64)
        for place, name in enumerate(names):
            if name in self.fields.numeric:
                numbers = rows[name].to_numpy()
                buckets = self.edges[self.fields.numeric.index(name)].searchsorted(numbers)
                column = np.where(np.isnan(numbers), -1, buckets)
            else:
                column = hash_strings(rows[name])
            salt_into(keys, place, key_of(name), column)
        return Sparse(keys.ravel(), np.ones(keys.size, np.float32), np.arange(rows.height + 1) * len(names))

    def _words(self, texts: pl.Series) -> Sparse:
        weighted = self.vocabulary.tfidf(count(words(texts)), self.settings.min_idf)
        return _largest(weighted, max(self.settings.max_words, self.settings.crossed_words))

    def _topics(self, texts: pl.Series) -> Sparse:
        assert self.topics
        vectors = unit(self.topics.vectors(texts))
        rows, size = vectors.shape
        keys = np.tile([key_of(str(topic)) for topic in range(size)], rows)
        return Sparse(keys, vectors.ravel(), np.arange(rows + 1) * size).where(vectors.ravel() != 0)

    def _scaled(self, vectors: Sparse, block: Block) -> Sparse:
        if block.crossed or block.kind == "words":
            vectors = _largest(
                vectors, self.settings.crossed_words if block.crossed else self.settings.max_words
            )
        if block.kind == "words" and self.settings.weighting == "words":
            vectors = vectors._replace(values=np.ones_like(vectors.values))
        return vectors.unit()


@cache
def key_of(name: str) -> int:
    return int(hash_strings(pl.Series([name]))[0])


@kernel
def salt_into(table: Ints, place: int, salt: int, keys: Ints) -> None:
    """Fills one column of `table` with keys that differ from every other field's."""
    for i in range(len(keys)):
        table[i, place] = combine(salt, keys[i])


def _largest(vectors: Sparse, limit: int) -> Sparse:
    """Each vector's `limit` entries of the largest magnitude; of equal ones, the first."""
    if np.diff(vectors.offsets).max(initial=0) <= limit:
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
