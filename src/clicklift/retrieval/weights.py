"""The learned score, in logits: Σ match[i] × q[i] × a[i], plus the ad's static quality score."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from clicklift.arrays import Floats, load_arrays, save_arrays
from clicklift.ranking.features import Features
from clicklift.retrieval.terms import Terms
from clicklift.storage import parse_stored
from clicklift.text.sparse import Sparse

VARIANT_NAMES = WITHOUT_STATIC, LEARNED, DISTILLED = "without_static", "learned", "distilled"

_MANIFEST = "weights.json"


class Curve(BaseModel):
    """What a counter, number or category code of the ad adds: straight between knots, flat beyond them."""

    knots: list[float]
    heights: list[float]
    missing: float

    def at(self, values: Floats) -> Floats:
        """
        >>> Curve(knots=[0, 2], heights=[1, 3], missing=7).at(np.array([-5, 1, 9, np.nan])).tolist()
        [1.0, 2.0, 3.0, 7.0]
        """
        heights = np.interp(values, self.knots, self.heights)
        return np.where(np.isnan(values), self.missing, heights).astype(np.float32)


class _Manifest(BaseModel):
    format: Literal[1] = 1
    curves: dict[str, Curve]
    floor: float | None


@dataclass(frozen=True)
class Weights:
    match: Floats  # (context texts, ad texts, `Terms.width`)
    wording: Floats  # (ad texts, `Terms.width`)
    curves: dict[str, Curve]
    floor: float | None = None
    """The least that the matching terms of a retrieved ad add up to."""

    @classmethod
    def cosine(cls, terms: Terms) -> Self:
        """Nothing learned: the sum of the cosines between the context's texts and the ad's."""
        shape = (len(terms.fields.context_text), len(terms.fields.ad_text), terms.width)
        return cls(np.ones(shape, np.float32), np.zeros(shape[1:], np.float32), {})

    def wording_scores(self, terms: Terms, texts: list[Sparse]) -> Floats:
        """The part of each ad's static score that comes from its words."""
        scores = np.zeros(len(texts[0].offsets) - 1, np.float32)
        for weights, vectors in zip(self.wording, texts, strict=True):
            products = weights[terms.places(vectors)] * vectors.values
            scores += np.bincount(vectors.owners(), products, len(scores))
        return scores

    def curve_scores(self, features: Features) -> Floats | np.float32:
        """The part that comes from these features of the ads."""
        parts = (curve.at(features[name]) for name, curve in self.curves.items() if name in features)
        return sum(parts, np.float32(0))

    def save(self, folder: Path) -> None:
        save_arrays(folder, {"match": self.match, "wording": self.wording})
        manifest = _Manifest(curves=self.curves, floor=self.floor)
        (folder / _MANIFEST).write_text(manifest.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = parse_stored(_Manifest, (folder / _MANIFEST).read_bytes(), str(folder / _MANIFEST))
        arrays = load_arrays(folder)
        return cls(arrays["match"], arrays["wording"], manifest.curves, manifest.floor)
