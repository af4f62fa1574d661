"""What the signals that compare one unit vector a side have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Arrays, Floats, Ints
from clicklift.data.fields import Fields
from clicklift.data.log import Log
from clicklift.data.pairs import distinct
from clicklift.errors import InputError
from clicklift.settings import suggest
from clicklift.signals._dense import dots
from clicklift.signals.protocol import Diagnostics
from clicklift.text.tokens import FEW_TEXTS, join_texts


class Texts(BaseModel):
    """The columns that each side reads as one text."""

    context: tuple[str, ...]
    ad: tuple[str, ...]

    @classmethod
    def choose(cls, signal: str, fields: Fields, ad_texts: Sequence[str]) -> Self:
        """All of the context's, and those of the ad's that the settings name: by default its first."""
        for name in ad_texts:
            if name not in fields.ad_text:
                raise InputError(
                    f"signals.{signal}.ad_texts names {name!r}, which is not an ad text of this log; "
                    f"{suggest(name, fields.ad_text)}"
                )
        return cls(context=fields.context_text, ad=tuple(dict.fromkeys(ad_texts)) or fields.ad_text[:1])


@dataclass(frozen=True)
class Cosine(ABC):
    """The cosine between the vectors of the context's texts and the ad's; 0 if either is empty."""

    name: ClassVar[str]
    supervised: ClassVar[bool] = False
    costly: ClassVar[bool] = False

    texts: Texts

    @staticmethod
    def applies(fields: Fields) -> bool:
        return bool(fields.context_text and fields.ad_text)

    @abstractmethod
    def embed(self, texts: pl.Series, of_ads: bool) -> Floats:
        """A row from `unit` for each text."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (f"{self.name}.cosine",)

    def encode_contexts(self, contexts: pl.DataFrame) -> Arrays:
        return self._encode(join_texts(contexts, self.texts.context), of_ads=False)

    def encode_ads(self, ads: pl.DataFrame) -> Arrays:
        return self._encode(join_texts(ads, self.texts.ad), of_ads=True)

    def score(self, contexts: Arrays, ads: Arrays, context: Ints, ad: Ints) -> Floats:
        return dots(contexts["vectors"], ads["vectors"], context, ad)[None]

    def diagnose(self, holdout: Log) -> Diagnostics:
        return Diagnostics()

    def _encode(self, texts: pl.Series, of_ads: bool) -> Arrays:
        if len(texts) <= FEW_TEXTS:
            return {"vectors": self.embed(texts, of_ads)}
        unique, rows = distinct(texts.to_frame("text"))
        return {"vectors": self.embed(unique["text"], of_ads)[rows]}
