"""The pair models behind the signal Protocol. Fitting and scoring import torch."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Arrays, Floats, Ints
from clicklift.data.fields import Fields
from clicklift.data.log import Log
from clicklift.evaluation.metrics import auc
from clicklift.settings import Settings
from clicklift.signals._ads import newest_texts
from clicklift.signals._cosine import Texts
from clicklift.signals._deep_match.inputs import Examples, TokenRows, token_rows
from clicklift.signals._deep_match.settings import MIN_LENGTH
from clicklift.signals._dense import settle
from clicklift.signals._files import read_signal, write_signal
from clicklift.signals._training import MIN_CLICKS, train
from clicklift.signals._word_table import WordTable
from clicklift.signals.protocol import Diagnostics
from clicklift.text.tokens import Tokens, join_texts

if TYPE_CHECKING:
    from clicklift.signals._deep_match.network import Scorer

_NETWORK = "network."
_DIAGNOSED_ROWS = 4000


class _Manifest(BaseModel):
    format: Literal[1] = 1
    settings: dict[str, Any]
    texts: Texts
    lengths: tuple[int, int]
    training: Diagnostics


@dataclass(frozen=True)
class DeepMatch(ABC):
    """How much a pair's texts raise the log-odds of a click; 0 for every pair after too few clicks.

    A side is encoded as its tokens alone: the network is nearly all pair work, and few ads ever reach it.
    """

    name: ClassVar[str]
    settings_type: ClassVar[type[Settings]]
    supervised: ClassVar[bool] = True
    costly: ClassVar[bool] = True

    settings: Any
    texts: Texts
    lengths: tuple[int, int]
    table: WordTable
    network: Arrays
    training: Diagnostics

    @staticmethod
    @abstractmethod
    def tokenize(settings: Any, table: WordTable, texts: pl.Series) -> Tokens: ...

    @staticmethod
    @abstractmethod
    def start(settings: Any, documents: pl.Series, seed: int) -> tuple[WordTable, bool]:
        """The tokens with their vectors, and whether training tunes those."""

    @staticmethod
    def applies(fields: Fields) -> bool:
        return bool(fields.context_text and fields.ad_text)

    @classmethod
    def fit(cls, log: Log, settings: Any, seed: int, earlier: Self | None = None) -> Self:
        """Starts afresh, since a longer window has other words and so other vectors."""
        from clicklift.signals._deep_match.network import Network
        from clicklift.signals._deep_match.training import Trainer

        texts = Texts.choose(cls.name, log.fields, settings.ad_texts)
        contexts, ads = newest_texts(log, texts.context, texts.ad)
        table, tuned = cls.start(settings, pl.concat([ads, contexts]), seed)
        lengths = (
            _length(
                cls.tokenize(settings, table, contexts), settings.whole_texts, settings.max_context_length
            ),
            _length(cls.tokenize(settings, table, ads), settings.whole_texts, settings.max_ad_length),
        )
        network = Network.seeded(table.vectors.shape[1], lengths, seed)
        signal = cls(settings, texts, lengths, table, network.to_arrays(), Diagnostics())
        examples = Examples.read(log, texts, signal._rows, settings.max_rows, seed)
        if np.count_nonzero(examples.clicks) < MIN_CLICKS or not examples.others.any():
            return signal
        used = max(examples.contexts.max(), examples.ads.max())  # later rows would only slow each step
        rng = np.random.default_rng(seed)
        trainer = Trainer(
            network, _with_zeros(table.vectors[:used]), tuned, examples, settings.learning_rate, rng
        )
        training = train(trainer, 0, settings, rng)
        arrays, vectors = trainer.result()
        table.vectors[:used] = vectors[1:]
        return replace(signal, network=arrays, training=training)

    @property
    def columns(self) -> tuple[str, ...]:
        return (f"{self.name}.logit",)

    def encode_contexts(self, contexts: pl.DataFrame) -> Arrays:
        return {"tokens": self._rows(join_texts(contexts, self.texts.context), 0)}

    def encode_ads(self, ads: pl.DataFrame) -> Arrays:
        return {"tokens": self._rows(join_texts(ads, self.texts.ad), 1)}

    def score(self, contexts: Arrays, ads: Arrays, context: Ints, ad: Ints) -> Floats:
        return settle(self._scorer.logits(contexts["tokens"], ads["tokens"], context, ad))[None]

    def diagnose(self, holdout: Log) -> Diagnostics:
        sample = Examples.read(holdout, self.texts, self._rows, _DIAGNOSED_ROWS, seed=0)
        rows = np.arange(len(sample.hits))
        logits = self._scorer.logits(sample.contexts, sample.ads, rows, rows)
        found = auc(logits, sample.clicks, sample.clicks + sample.others)
        figures = {} if np.isnan(found) else {"AUC alone, on a sample": found}
        return Diagnostics(curves=self.training.curves, figures=figures)

    def save(self, folder: Path) -> None:
        settings = self.settings.model_dump(mode="json")
        manifest = _Manifest(
            settings=settings, texts=self.texts, lengths=self.lengths, training=self.training
        )
        network = {_NETWORK + name: array for name, array in self.network.items()}
        write_signal(folder, manifest, self.table.to_arrays() | network)

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest, arrays = read_signal(folder, _Manifest)
        return cls(
            cls.settings_type.model_validate(manifest.settings),
            manifest.texts,
            manifest.lengths,
            WordTable.from_arrays(arrays),
            {name.removeprefix(_NETWORK): arrays[name] for name in arrays if name.startswith(_NETWORK)},
            manifest.training,
        )

    def _rows(self, texts: pl.Series, side: int) -> TokenRows:
        tokenize = partial(self.tokenize, self.settings, self.table)
        return token_rows(texts, tokenize, self.table.vocabulary, self.lengths[side])

    @cached_property
    def _scorer(self) -> "Scorer":
        from clicklift.signals._deep_match.network import Network, Scorer

        vectors = _with_zeros(self.table.vectors)
        return Scorer(Network.from_arrays(self.network, vectors.shape[1], self.lengths), vectors)


def _length(tokens: Tokens, share: float, limit: int) -> int:
    lengths = np.diff(tokens.offsets)
    return int(
        np.clip(np.quantile(lengths, share, method="higher") if len(lengths) else 0, MIN_LENGTH, limit)
    )


def _with_zeros(vectors: Floats) -> Floats:
    """The table that `TokenRows` index."""
    return np.pad(vectors, ((1, 0), (0, 0)))
