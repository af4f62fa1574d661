"""The stack: boosted trees on top of the all-traffic CTR and a logistic regression."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from clicklift.arrays import Doubles, Floats
from clicklift.ranking.features import Features
from clicklift.ranking.offset import Offset
from clicklift.ranking.trees import Forest
from clicklift.storage import parse_stored

_LAYOUT = "layout.json"


class Layout(BaseModel):
    format: Literal[1] = 1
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
        (folder / _LAYOUT).write_text(self.layout.model_dump_json(indent=2), encoding="utf-8")
        (folder / "lightgbm.txt").write_text(self.booster, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(
            parse_stored(Layout, (folder / _LAYOUT).read_bytes(), str(folder / _LAYOUT)),
            Forest.load(folder / "forest"),
            (folder / "lightgbm.txt").read_text(encoding="utf-8"),
        )


def sigmoid(logits: Doubles) -> Doubles:
    """Strictly between 0 and 1, so that a log loss is finite."""
    return 1 / (1 + np.exp(-np.clip(logits, -30, 30)))
