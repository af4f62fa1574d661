"""DSSM behind the signal Protocol. A request does not import torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Floats
from clicklift.data.log import Log
from clicklift.settings import Settings
from clicklift.signals._cosine import Cosine, Texts
from clicklift.signals._files import read_signal, write_signal
from clicklift.signals._training import MIN_CLICKS, train
from clicklift.signals.dssm.clicks import Clicks, wrong_title_rate
from clicklift.signals.dssm.settings import DssmSettings
from clicklift.signals.dssm.tower import Tower, token_counts
from clicklift.signals.protocol import Diagnostics

WRONG_TITLE = "picks the wrong title among 5"

_MANIFEST = "dssm.json"
_DIAGNOSED_CLICKS = 20_000


class _Manifest(BaseModel):
    format: Literal[1] = 1
    settings: DssmSettings
    context_texts: tuple[str, ...]
    ad_texts: tuple[str, ...]
    last_hit: int = -1  # the newest that training has seen
    training: Diagnostics = Diagnostics()  # of the last fit that trained


@dataclass(frozen=True)
class Dssm(Cosine):
    """The cosine between the tower's vectors for the context's texts and the ad's; 0 if either is empty.

    With too few clicks the tower stays at its start, where the cosine is about that of the tokens.
    """

    name = "dssm"
    settings_type: ClassVar[type[Settings]] = DssmSettings
    supervised: ClassVar[bool] = True

    manifest: _Manifest
    tower: Tower

    @classmethod
    def fit(cls, log: Log, settings: DssmSettings, seed: int, earlier: Self | None = None) -> Self:
        texts = Texts.choose(cls.name, log.fields, settings.ad_texts)
        clicks = Clicks.read(log, texts.ad, settings)
        counts = list(token_counts(clicks.texts, settings))
        rng = np.random.default_rng([seed, len(clicks)])
        if earlier and earlier.manifest.last_hit >= 0:
            manifest, tower = earlier.manifest, earlier.tower.continued(counts)
        else:
            manifest = _Manifest(settings=settings, context_texts=texts.context, ad_texts=texts.ad)
            tower = Tower.start(counts, settings, rng)
        first_new = int(clicks.hit.searchsorted(manifest.last_hit, "right"))
        if len(clicks) - first_new >= MIN_CLICKS:
            from clicklift.signals.dssm.training import Trainer

            trainer = Trainer(tower, clicks, counts, rng)
            del counts
            training = train(trainer, first_new, settings, rng)
            manifest = manifest.model_copy(update={"last_hit": int(clicks.hit[-1]), "training": training})
        return cls(texts, manifest, tower)

    def embed(self, texts: pl.Series, of_ads: bool) -> Floats:
        return self.tower.encode(texts)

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
        write_signal(folder, self.manifest, self.tower.to_arrays(), _MANIFEST)

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest, arrays = read_signal(folder, _Manifest, _MANIFEST)
        texts = Texts(context=manifest.context_texts, ad=manifest.ad_texts)
        return cls(texts, manifest, Tower.from_arrays(arrays, manifest.settings))
