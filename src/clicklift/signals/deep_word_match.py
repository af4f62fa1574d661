"""DeepWordMatch: a convolutional network over every pair of a context's word and an ad's word."""

from functools import cache

import numpy as np
import polars as pl

from clicklift.arrays import Ints
from clicklift.signals._deep_match.settings import DeepMatchSettings
from clicklift.signals._deep_match.signal import DeepMatch
from clicklift.signals._word_table import WordTable, WordTableSettings
from clicklift.text.tokens import Tokens, words

# Short, since words such as "without", "off" and "top" carry meaning in an ad.
_STOP_WORDS = (
    "a an and are as at be by for from in is it of on or that the this to а в для и из к на о по с у"
)


class DeepWordMatchSettings(DeepMatchSettings, WordTableSettings):
    tune_vectors: bool | None = None  # by default, learned vectors are tuned and those of a file are frozen
    stop_words: tuple[str, ...] = tuple(_STOP_WORDS.split())


class DeepWordMatch(DeepMatch):
    name = "deep_word_match"
    settings_type = DeepWordMatchSettings

    @staticmethod
    def tokenize(settings: DeepWordMatchSettings, table: WordTable, texts: pl.Series) -> Tokens:
        keys, offsets = table.words(texts)
        kept = np.flatnonzero(~np.isin(keys, _keys(settings.stop_words)))
        return Tokens(keys[kept], kept.searchsorted(offsets))

    @staticmethod
    def start(settings: DeepWordMatchSettings, documents: pl.Series, seed: int) -> tuple[WordTable, bool]:
        tuned = settings.file is None if settings.tune_vectors is None else settings.tune_vectors
        return WordTable.fit(documents, settings, seed), tuned


@cache
def _keys(stop_words: tuple[str, ...]) -> Ints:
    return words(pl.Series(stop_words, dtype=pl.String)).keys


SIGNAL = DeepWordMatch
