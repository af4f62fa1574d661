"""The cosine between two texts' word vectors, averaged with TF-IDF weights."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Floats
from clicklift.data.log import Log
from clicklift.settings import Settings
from clicklift.signals._ads import newest_texts
from clicklift.signals._cosine import Cosine, Texts
from clicklift.signals._dense import unit, weighted_sums
from clicklift.signals._files import read_signal, write_signal
from clicklift.signals._word_table import WordTable, WordTableSettings
from clicklift.text.sparse import batches, count


class _Manifest(BaseModel):
    format: Literal[1] = 1
    texts: Texts


@dataclass(frozen=True)
class WordVectors(Cosine):
    """Words without a vector are left out. The vectors are copied into the signal."""

    name = "word_vectors"
    settings_type: ClassVar[type[Settings]] = WordTableSettings

    table: WordTable

    @classmethod
    def fit(cls, log: Log, settings: WordTableSettings, seed: int, earlier: Self | None = None) -> Self:
        texts = Texts.choose(cls.name, log.fields, settings.ad_texts)
        contexts, ads = newest_texts(log, texts.context, texts.ad)
        return cls(texts, WordTable.fit(pl.concat([ads, contexts]), settings, seed))

    def embed(self, texts: pl.Series, of_ads: bool) -> Floats:
        vocabulary, words = self.table.vocabulary, self.table.words
        weights = (vocabulary.known(vocabulary.tfidf(count(words(batch)))) for batch in batches(texts))
        return np.concatenate([unit(weighted_sums(*batch, self.table.vectors)) for batch in weights])

    def save(self, folder: Path) -> None:
        write_signal(folder, _Manifest(texts=self.texts), self.table.to_arrays())

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest, arrays = read_signal(folder, _Manifest)
        return cls(manifest.texts, WordTable.from_arrays(arrays))


SIGNAL = WordVectors
