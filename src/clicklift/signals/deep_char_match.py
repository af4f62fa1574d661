"""DeepCharMatch: DeepWordMatch's network over one-hot characters, so that no word is unknown."""

import numpy as np
import polars as pl
from pydantic import Field

from clicklift.signals._deep_match.settings import MIN_LENGTH, DeepMatchSettings
from clicklift.signals._deep_match.signal import DeepMatch
from clicklift.signals._word_table import WordTable
from clicklift.text.sparse import batches, count
from clicklift.text.spelling import Spelling
from clicklift.text.tokens import Tokens, characters
from clicklift.text.vocabulary import Vocabulary


class DeepCharMatchSettings(DeepMatchSettings):
    max_context_length: int = Field(32, ge=MIN_LENGTH, le=256)
    max_ad_length: int = Field(64, ge=MIN_LENGTH, le=256)
    alphabet: int = Field(1024, ge=2, le=8192)  # the log's commonest characters; others are zeros


class DeepCharMatch(DeepMatch):
    name = "deep_char_match"
    settings_type = DeepCharMatchSettings

    @staticmethod
    def tokenize(settings: DeepCharMatchSettings, table: WordTable, texts: pl.Series) -> Tokens:
        return characters(texts)

    @staticmethod
    def start(settings: DeepCharMatchSettings, documents: pl.Series, seed: int) -> tuple[WordTable, bool]:
        alphabet = Vocabulary.fit(
            (count(characters(texts)) for texts in batches(documents)), settings.alphabet
        )
        one_hot = np.eye(len(alphabet), max(len(alphabet), 1), dtype=np.float32)
        return WordTable(alphabet, one_hot, Spelling.fit([], alphabet)), False


SIGNAL = DeepCharMatch
