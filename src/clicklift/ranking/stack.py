"""The stack: boosted trees on top of the all-traffic CTR."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel

from clicklift.arrays import Doubles, Floats
from clicklift.ranking.features import Features
from clicklift.ranking.trees import Forest

_PRIOR_CLICKS = 100


class Offset(BaseModel):
    """The logit of all traffic's recent CTR, smoothed towards the training rows' CTR.

    As an offset rather than a feature, it follows a shift of all traffic to levels that no tree has seen.
    """

    base_ctr: float
    clicks: str  # the two counter features, of one half-life
    impressions: str

    def logits(self, features: Features) -> Doubles:
        clicks = features[self.clicks].astype(np.float64)
        non_clicks = np.maximum(features[self.impressions] - clicks, 0)
        return np.log((clicks + _PRIOR_CLICKS) / (non_clicks + _PRIOR_CLICKS * (1 / self.base_ctr - 1)))


class Layout(BaseModel):
    features: list[str]
    offset: Offset

    def matrix(self, features: Features) -> Floats:
        """The trees' input, of (features, pairs)."""
        return np.array([features[name] for name in self.features], np.float32)


@dataclass(frozen=True)
class Stack:
    layout: Layout
    forest: Forest
    booster: str
    """The trees in LightGBM's text format, for its tools. Scoring uses `forest`."""

    def predict(self, features: Features) -> Doubles:
        """Each pair's CTR."""
        return sigmoid(
            self.layout.offset.logits(features) + self.forest.raw_scores(self.layout.matrix(features))
        )

    def save(self, folder: Path) -> None:
        (folder / "forest").mkdir(parents=True)
        self.forest.save(folder / "forest")
        (folder / "layout.json").write_text(self.layout.model_dump_json(indent=2), encoding="utf-8")
        (folder / "lightgbm.txt").write_text(self.booster, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(
            Layout.model_validate_json((folder / "layout.json").read_bytes()),
            Forest.load(folder / "forest"),
            (folder / "lightgbm.txt").read_text(encoding="utf-8"),
        )


def sigmoid(logits: Doubles) -> Doubles:
    """Strictly between 0 and 1, so that a log loss is finite."""
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))
