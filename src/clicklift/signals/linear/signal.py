"""The hashed logistic regression behind the signal Protocol."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Arrays, Floats, Ints
from clicklift.data.background import ahead
from clicklift.data.fields import WEIGHT, Fields
from clicklift.data.log import Log
from clicklift.data.pairs import distinct
from clicklift.hashing import key_of
from clicklift.settings import Settings
from clicklift.signals._files import read_signal, write_signal
from clicklift.signals.linear import ftrl
from clicklift.signals.linear.features import Block, Features, salted_values
from clicklift.signals.linear.ftrl import NO_BLOCK, Learner, Outcomes, Side, side_of
from clicklift.signals.linear.scoring import own_parts, pair_parts
from clicklift.signals.linear.settings import LinearSettings
from clicklift.signals.protocol import Diagnostics
from clicklift.text.sparse import Sparse

LOG_LOSS = "log loss of each row before it was learned"

_TEXT_COLUMNS = {
    ftrl.CONTEXT_TEXT: "linear.context_text",
    ftrl.AD_TEXT: "linear.ad_text",
    ftrl.CROSSED_TEXT: "linear.crossed_text",
}
_ROWS_AT_ONCE = 65_536
_CURVE_POINTS = 40
_BLOCKS = "blocks"

_Inputs = tuple[Side, Side, Ints, Ints, Ints, Outcomes]


class _Manifest(BaseModel):
    format: Literal[1] = 1
    settings: LinearSettings
    fields: Fields
    centres: tuple[float, ...]  # the mean of each part over the newest rows
    losses: list[tuple[int, float, float]]  # rows, loss and weight of each stretch of training


@dataclass(frozen=True)
class Linear:
    """A pair's logit, and the parts of it due to the context's text, the ad's, and crosses with a text.

    The bias and the position are left out, and the mean over the newest training rows is subtracted. So a
    column keeps its meaning after a refit, whatever the base CTR has done. A loaded signal has no `learner`.
    """

    settings_type: ClassVar[type[Settings]] = LinearSettings
    supervised: ClassVar[bool] = True
    costly: ClassVar[bool] = False

    manifest: _Manifest
    features: Features
    weights: Floats
    learner: Learner | None = None
    learned_until: datetime | None = None

    @staticmethod
    def applies(fields: Fields) -> bool:
        return True

    @classmethod
    def fit(cls, log: Log, settings: LinearSettings, seed: int, earlier: Self | None = None) -> Self:
        if earlier and earlier.learner and earlier.learned_until:
            features = Features.fit(log, settings, seed, earlier.features)
            learner, until, losses = earlier.learner, earlier.learned_until, [*earlier.manifest.losses]
        else:
            features = Features.fit(log, settings, seed, None)
            learner, until, losses = start_learner(settings), None, []
        partitions = log.window(until).partitions(
            ["timestamp", "clicks", "impressions", WEIGHT, *log.fields.all]
        )
        for rows, inputs in ahead(each for partition in partitions for each in prepare(features, partition)):
            outcomes = inputs[-1]
            if not losses:
                clicks = outcomes.clicks.sum()
                learner.level[ftrl.BIAS] = np.log((clicks + 0.5) / (outcomes.weight.sum() - clicks + 0.5))
            ctr = ftrl.learn(learner, *inputs)
            loss = -outcomes.clicks * np.log(ctr) - (outcomes.weight - outcomes.clicks) * np.log1p(-ctr)
            losses.append((rows.height, float(loss.sum()), float(outcomes.weight.sum())))
            until = rows["timestamp"][-1] + timedelta(microseconds=1)
        centres = tuple(learner.level[ftrl.CENTRE :])
        manifest = _Manifest(settings=settings, fields=log.fields, centres=centres, losses=losses)
        return cls(manifest, features, ftrl.weights_of(learner), learner, until)

    @property
    def columns(self) -> tuple[str, ...]:
        return ("linear.logit", *(_TEXT_COLUMNS[part] for part in self._text_parts))

    def encode_contexts(self, contexts: pl.DataFrame) -> Arrays:
        side = side_of(self.features.vectors(contexts, self.features.context_blocks), contexts.height)
        return _arrays(side, own_parts(self.weights, side, self._own_terms[0], 0) - self._centres)

    def encode_ads(self, ads: pl.DataFrame) -> Arrays:
        """Only the blocks that crosses read are kept."""
        vectors = self.features.vectors(ads, self.features.ad_blocks)
        own = own_parts(self.weights, side_of(vectors, ads.height), self._own_terms[1], 1)
        return _arrays(side_of(vectors[: self._crosses[:, 1].max(initial=-1) + 1], ads.height), own)

    def score(self, contexts: Arrays, ads: Arrays, context: Ints, ad: Ints) -> Floats:
        left, right = (Side(*Sparse.from_arrays(side, _BLOCKS), side["bounds"]) for side in (contexts, ads))
        parts = pair_parts(self.weights, left, right, self._crosses, contexts["own"], ads["own"], context, ad)
        return parts[[0, *(1 + part for part in self._text_parts)]]

    def diagnose(self, holdout: Log) -> Diagnostics:
        losses = np.array(self.manifest.losses).reshape(-1, 3)
        stretches = np.add.reduceat(losses, np.arange(0, len(losses), 1 + len(losses) // _CURVE_POINTS))
        rows, loss, weight = stretches.T
        return Diagnostics(
            curves={LOG_LOSS: list(zip(rows.cumsum() / rows.sum(), loss / weight, strict=True))}
        )

    def save(self, folder: Path) -> None:
        slots = np.flatnonzero(self.weights).astype(np.int32)
        arrays = {"slots": slots, "weights": self.weights[slots]} | self.features.to_arrays()
        write_signal(folder, self.manifest, arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest, arrays = read_signal(folder, _Manifest)
        weights = np.zeros(1 << manifest.settings.bits, np.float32)
        weights[arrays["slots"]] = arrays["weights"]
        return cls(manifest, Features.from_arrays(manifest.settings, manifest.fields, arrays), weights)

    @cached_property
    def _own_terms(self) -> list[Ints]:
        """Those that read only the context, and those that read only the ad."""
        return [self.features.terms[self.features.terms[:, other] == NO_BLOCK] for other in (1, 0)]

    @cached_property
    def _centres(self) -> Floats:
        return np.array(self.manifest.centres, np.float32)

    @cached_property
    def _text_parts(self) -> list[int]:
        return [part for part in _TEXT_COLUMNS if part in self.features.terms[:, 3]]

    @cached_property
    def _crosses(self) -> Ints:
        return self.features.terms[(self.features.terms[:, :2] != NO_BLOCK).all(axis=1)]


def start_learner(settings: LinearSettings) -> Learner:
    level = np.zeros(ftrl.CENTRE + ftrl.PARTS)
    level[ftrl.INFORMATION] = 1
    sums = np.zeros((1 << settings.bits, 2), np.float32)
    return Learner(
        sums, level, np.float32(settings.learning_rate), np.float32(settings.l1), np.float32(settings.l2)
    )


def prepare(features: Features, rows: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, _Inputs]]:
    """Slices of the rows, and each as `ftrl.learn` takes it after its learner. They share their ads."""
    ads, ad = _side(features, rows, features.fields.ad, features.ad_blocks)
    for start in range(0, rows.height, _ROWS_AT_ONCE):
        part, own = rows.slice(start, _ROWS_AT_ONCE), ad[start : start + _ROWS_AT_ONCE]
        contexts, context = _side(features, part, features.fields.context, features.context_blocks)
        yield part, (contexts, ads, features.terms, context, own, _outcomes(features, part))


def _outcomes(features: Features, rows: pl.DataFrame) -> Outcomes:
    position = np.zeros(rows.height, np.int64)
    if "position" in features.fields.pair_numeric:
        slots = rows["position"].cast(pl.Int64, strict=False).fill_null(-1).to_numpy(writable=True)
        position = salted_values(np.array([key_of("position")]), slots[None])[0]
    clicks, weight, impressions = (
        rows[name].cast(pl.Float64).to_numpy(writable=True) for name in ("clicks", WEIGHT, "impressions")
    )
    return Outcomes(clicks, weight, features.settings.dispersion * (impressions - 1), position)


def _side(
    features: Features, rows: pl.DataFrame, names: tuple[str, ...], blocks: list[Block]
) -> tuple[Side, Ints]:
    if all(block.kind == "values" for block in blocks):  # hashing a value costs less than finding its repeats
        return side_of(features.vectors(rows, blocks), rows.height), np.arange(rows.height)
    unique, places = distinct(rows.select(names))
    return side_of(features.vectors(unique, blocks), unique.height), places


def _arrays(side: Side, own: Floats) -> Arrays:
    return {"own": own, "bounds": side.bounds} | Sparse(side.keys, side.values, side.offsets).to_arrays(
        _BLOCKS
    )
