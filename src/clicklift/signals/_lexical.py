"""What the signals that match tokens have in common."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel, Field

from clicklift.arrays import Arrays, Floats, Ints
from clicklift.data.ads import newest_ads
from clicklift.data.fields import Fields
from clicklift.data.log import Log
from clicklift.settings import Settings
from clicklift.signals._files import read_signal, write_signal
from clicklift.signals.protocol import Diagnostics
from clicklift.text.sparse import Sparse, batches, count, dot, vectorize
from clicklift.text.tokens import Tokens
from clicklift.text.vocabulary import Vocabulary

_MANIFEST = "lexical.json"


class LexicalSettings(Settings):
    max_ads: int = Field(1_000_000, ge=1)  # IDF comes from this many of the ads shown last
    max_vocabulary: int = Field(1_000_000, ge=1)  # for each ad text; rarer tokens count as unseen


class _Manifest(BaseModel):
    format: Literal[1] = 1
    settings: dict[str, Any]
    fields: Fields


@dataclass(frozen=True)
class Lexical:
    """A dot product of weighted token counts for each context text with each ad text; 0 if either is empty.

    Each ad text has its own IDF. The weights are TF-IDF unless a signal says otherwise.
    """

    name: ClassVar[str]
    tokenize: ClassVar["staticmethod[[pl.Series], Tokens]"]
    settings_type: ClassVar[type[Settings]] = LexicalSettings
    supervised: ClassVar[bool] = False
    costly: ClassVar[bool] = False

    settings: Any
    fields: Fields
    vocabularies: tuple[Vocabulary, ...]

    @staticmethod
    def applies(fields: Fields) -> bool:
        return bool(fields.context_text and fields.ad_text)

    @classmethod
    def fit(cls, log: Log, settings: Any, seed: int, earlier: Self | None = None) -> Self:
        ads = newest_ads(log, log.fields.ad_text, settings.max_ads)
        vocabularies = (
            Vocabulary.fit(map(cls._count, batches(ads[text].drop_nulls(), 65_536)), settings.max_vocabulary)
            for text in log.fields.ad_text
        )
        return cls(settings, log.fields, tuple(vocabularies))

    @property
    def columns(self) -> tuple[str, ...]:
        texts = product(self.fields.context_text, self.fields.ad_text)
        return tuple(f"{self.name}.{context}_{ad}" for context, ad in texts)

    def weigh_context(self, vocabulary: Vocabulary, counts: Sparse) -> Sparse:
        return vocabulary.tfidf(counts)

    def weigh_ad(self, vocabulary: Vocabulary, counts: Sparse) -> Sparse:
        return vocabulary.tfidf(counts)

    def encode_contexts(self, contexts: pl.DataFrame) -> Arrays:
        arrays: Arrays = {}
        for first, text in enumerate(self.fields.context_text):
            counts = vectorize(contexts.get_column(text), self._count)
            for column, vocabulary in enumerate(self.vocabularies, start=first * len(self.vocabularies)):
                arrays |= self.weigh_context(vocabulary, counts).to_arrays(f"text{column}")
        return arrays

    def encode_ads(self, ads: pl.DataFrame) -> Arrays:
        arrays: Arrays = {}
        for number, (text, vocabulary) in enumerate(zip(self.fields.ad_text, self.vocabularies, strict=True)):
            arrays |= vectorize(ads[text], partial(self._ad_vectors, vocabulary)).to_arrays(f"text{number}")
        return arrays

    def score(self, contexts: Arrays, ads: Arrays, context: Ints, ad: Ints) -> Floats:
        ad_texts = len(self.vocabularies)
        scores = np.empty((len(self.fields.context_text) * ad_texts, len(context)), np.float32)
        for column in range(len(scores)):
            left = Sparse.from_arrays(contexts, f"text{column}")
            scores[column] = dot(left, Sparse.from_arrays(ads, f"text{column % ad_texts}"), context, ad)
        return scores

    def diagnose(self, holdout: Log) -> Diagnostics:
        return Diagnostics()

    def save(self, folder: Path) -> None:
        arrays: Arrays = {}
        for number, vocabulary in enumerate(self.vocabularies):
            arrays |= vocabulary.to_arrays(f"text{number}")
        manifest = _Manifest(settings=self.settings.model_dump(), fields=self.fields)
        write_signal(folder, manifest, arrays, _MANIFEST)

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest, arrays = read_signal(folder, _Manifest, _MANIFEST)
        vocabularies = (
            Vocabulary.from_arrays(arrays, f"text{i}") for i in range(len(manifest.fields.ad_text))
        )
        return cls(cls.settings_type.model_validate(manifest.settings), manifest.fields, tuple(vocabularies))

    @classmethod
    def _count(cls, texts: pl.Series) -> Sparse:
        return count(cls.tokenize(texts))

    def _ad_vectors(self, vocabulary: Vocabulary, texts: pl.Series) -> Sparse:
        return self.weigh_ad(vocabulary, self._count(texts))
