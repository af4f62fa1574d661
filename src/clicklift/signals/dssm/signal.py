"""DSSM behind the signal Protocol. Only fitting imports torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Arrays, Floats, Ints, load_arrays, save_arrays
from clicklift.data.fields import Fields
from clicklift.data.log import Log
from clicklift.data.pairs import distinct
from clicklift.errors import InputError
from clicklift.settings import Settings, suggest
from clicklift.signals.dssm.clicks import Clicks, wrong_title_rate
from clicklift.signals.dssm.settings import DssmSettings
from clicklift.signals.dssm.tower import Tower, cosines, token_counts
from clicklift.signals.protocol import Diagnostics
from clicklift.storage import parse_stored
from clicklift.text.tokens import join_texts

WRONG_TITLE = "picks the wrong title among 5"

_MANIFEST = "dssm.json"
_MIN_CLICKS = 50
_DIAGNOSED_CLICKS = 20_000


class _Manifest(BaseModel):
    format: Literal[1] = 1
    settings: DssmSettings
    context_texts: tuple[str, ...]
    ad_texts: tuple[str, ...]
    last_hit: int = -1  # the newest that training has seen
    training: Diagnostics = Diagnostics()  # of the last fit that trained


@dataclass(frozen=True)
class Dssm:
    """The cosine between the tower's vectors for the context's texts and the ad's; 0 if either is empty.

    With too few clicks the tower stays at its start, where the cosine is about that of the tokens.
    """

    settings_type: ClassVar[type[Settings]] = DssmSettings
    supervised: ClassVar[bool] = True
    costly: ClassVar[bool] = False

    manifest: _Manifest
    tower: Tower

    @staticmethod
    def applies(fields: Fields) -> bool:
        return bool(fields.context_text and fields.ad_text)

    @classmethod
    def fit(cls, log: Log, settings: DssmSettings, seed: int, earlier: Self | None = None) -> Self:
        ad_texts = _ad_texts(log.fields, settings)
        clicks = Clicks.read(log, ad_texts, settings)
        counts = list(token_counts(clicks.texts, settings))
        rng = np.random.default_rng([seed, len(clicks)])
        if earlier and earlier.manifest.last_hit >= 0:
            manifest, tower = earlier.manifest, earlier.tower.continued(counts)
        else:
            manifest = _Manifest(settings=settings, context_texts=log.fields.context_text, ad_texts=ad_texts)
            tower = Tower.start(counts, settings, rng)
        first_new = int(clicks.hit.searchsorted(manifest.last_hit, "right"))
        if len(clicks) - first_new >= _MIN_CLICKS:
            from clicklift.signals.dssm.training import Trainer, train

            trainer = Trainer(tower, clicks, counts, rng)
            del counts
            training = train(trainer, first_new)
            manifest = manifest.model_copy(update={"last_hit": int(clicks.hit[-1]), "training": training})
        return cls(manifest, tower)

    @property
    def columns(self) -> tuple[str, ...]:
        return ("dssm.cosine",)

    def encode_contexts(self, contexts: pl.DataFrame) -> Arrays:
        return self._encode(join_texts(contexts, self.manifest.context_texts))

    def encode_ads(self, ads: pl.DataFrame) -> Arrays:
        return self._encode(join_texts(ads, self.manifest.ad_texts))

    def score(self, contexts: Arrays, ads: Arrays, context: Ints, ad: Ints) -> Floats:
        return cosines(contexts["vectors"], ads["vectors"], contexts["rows"][context], ads["rows"][ad])[None]

    def diagnose(self, holdout: Log) -> Diagnostics:
        """The figure is on the holdout's newest clicks, against negatives of the kind it was trained with."""
        sample = self.manifest.settings.model_copy(update={"max_clicks": _DIAGNOSED_CLICKS})
        clicks = Clicks.read(holdout, self.manifest.ad_texts, sample)
        rate = wrong_title_rate(
            clicks, np.arange(len(clicks)), lambda places: self.tower.encode(clicks.texts.gather(places))
        )
        figures = {} if np.isnan(rate) else {WRONG_TITLE: rate}
        return Diagnostics(curves=self.manifest.training.curves, figures=figures)

    def save(self, folder: Path) -> None:
        save_arrays(folder, self.tower.to_arrays())
        (folder / _MANIFEST).write_bytes(self.manifest.model_dump_json(indent=2).encode())

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = parse_stored(_Manifest, (folder / _MANIFEST).read_bytes(), str(folder / _MANIFEST))
        return cls(manifest, Tower.from_arrays(load_arrays(folder), manifest.settings))

    def _encode(self, texts: pl.Series) -> Arrays:
        rows = np.arange(len(texts))
        if len(texts) > 64:  # queries repeat, but looking for repeats would slow a request
            unique, rows = distinct(texts.to_frame("text"))
            texts = unique["text"]
        return {"vectors": self.tower.encode(texts), "rows": rows}


def _ad_texts(fields: Fields, settings: DssmSettings) -> tuple[str, ...]:
    for name in settings.ad_texts:
        if name not in fields.ad_text:
            raise InputError(
                f"signals.dssm.ad_texts names {name!r}, which is not an ad text of this log; "
                f"{suggest(name, fields.ad_text)}"
            )
    return tuple(dict.fromkeys(settings.ad_texts)) or fields.ad_text[:1]
