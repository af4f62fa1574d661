"""What the topic signals have in common."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Arrays, Floats, Ints
from clicklift.data.fields import Fields
from clicklift.data.log import Log
from clicklift.settings import Settings
from clicklift.signals._dense import dots, unit
from clicklift.signals._files import read_signal, write_signal
from clicklift.signals._topic_model import Method, TopicModel, TopicSettings
from clicklift.signals.protocol import Diagnostics
from clicklift.text.tokens import join_texts


class _Manifest(BaseModel):
    format: Literal[1] = 1
    fields: Fields


@dataclass(frozen=True)
class Topics:
    """The cosine between the topic vectors of the context's texts and the ad's; 0 if one has no known word.

    Where the vectors are distributions there is also KL(context ‖ ad), which is NaN in that case.
    """

    method: ClassVar[Method]
    settings_type: ClassVar[type[Settings]] = TopicSettings
    supervised: ClassVar[bool] = False
    costly: ClassVar[bool] = False

    fields: Fields
    model: TopicModel

    @staticmethod
    def applies(fields: Fields) -> bool:
        return bool(fields.context_text and fields.ad_text)

    @classmethod
    def fit(cls, log: Log, settings: TopicSettings, seed: int, earlier: Self | None = None) -> Self:
        return cls(log.fields, TopicModel.fit(cls.method, log, settings, seed))

    @property
    def columns(self) -> tuple[str, ...]:
        return (f"{self.method}.cosine",) + (() if self.method == "lsa" else (f"{self.method}.kl",))

    def encode_contexts(self, contexts: pl.DataFrame) -> Arrays:
        vectors = self.model.vectors(join_texts(contexts, self.fields.context_text))
        if self.method == "lsa":
            return {"unit": unit(vectors)}
        rows = np.arange(len(vectors))
        return {"unit": unit(vectors), "shares": vectors, "own": dots(vectors, _logs(vectors), rows, rows)}

    def encode_ads(self, ads: pl.DataFrame) -> Arrays:
        vectors = self.model.vectors(join_texts(ads, self.fields.ad_text))
        return {"unit": unit(vectors)} | ({} if self.method == "lsa" else {"logs": _logs(vectors)})

    def score(self, contexts: Arrays, ads: Arrays, context: Ints, ad: Ints) -> Floats:
        cosine = dots(contexts["unit"], ads["unit"], context, ad)
        if self.method == "lsa":
            return cosine[None]
        return np.stack(
            [cosine, contexts["own"][context] - dots(contexts["shares"], ads["logs"], context, ad)]
        )

    def diagnose(self, holdout: Log) -> Diagnostics:
        return Diagnostics()

    def save(self, folder: Path) -> None:
        write_signal(folder, _Manifest(fields=self.fields), self.model.to_arrays())

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest, arrays = read_signal(folder, _Manifest)
        return cls(manifest.fields, TopicModel.from_arrays(cls.method, arrays))


def _logs(shares: Floats) -> Floats:
    return np.log(np.where(shares > 0, shares, np.nan), dtype=np.float64).astype(np.float32)
