"""What a bundle holds for retrieval, and its index of a catalogue."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Floats, Ints, load_arrays, save_arrays
from clicklift.counters.definition import Definition
from clicklift.counters.table import CounterTable
from clicklift.data.fields import Fields
from clicklift.ranking.features import Features, Side
from clicklift.retrieval.neighbours import Neighbours, build_neighbours, open_neighbours
from clicklift.retrieval.postings import MAX_IMPACT, Mask, best_first
from clicklift.retrieval.terms import Lexicon, Terms
from clicklift.retrieval.weights import Weights
from clicklift.storage import parse_stored
from clicklift.text.vocabulary import Vocabulary

DSSM = "dssm"

_MANIFEST, _INDEX = "retriever.json", "index.json"
_END_OF_TIME = 1 << 62  # counters stop decaying one step past their watermark


class NeighbourRule(BaseModel):
    """Neighbours above `min_cosine` compete by `slope × cosine + static score` for `share` of the places."""

    min_cosine: float
    chance_cosine: float
    """What nonsense reaches. A context that matches no ad by its terms has no neighbours below it."""
    slope: float
    share: float


class _Manifest(BaseModel):
    format: Literal[1] = 1
    fields: Fields
    counters: Definition
    neighbours: NeighbourRule | None
    for_revenue: bool


class _IndexManifest(BaseModel):
    format: Literal[1] = 1


@dataclass(frozen=True)
class Retriever:
    terms: Terms
    weights: Weights
    counters: Definition
    """All traffic's, and those of the ad's own columns."""
    neighbours: NeighbourRule | None
    for_revenue: bool

    def build_index(
        self, ads: pl.DataFrame, encoded: Side, folder: Path, earlier: Path | None = None
    ) -> None:
        """Indexes the typed catalogue. `earlier` is this retriever's index of a previous one."""
        texts = self.terms.of_ads(ads)
        static = self.weights.wording_scores(self.terms, texts) + self.weights.curve_scores(encoded.values)
        if self.for_revenue and "bid" in ads.columns and ads["bid"].count():
            static += _log_bids(ads["bid"])
        save_arrays(folder, Lexicon.of(texts).to_arrays() | {"static": static})
        if self.neighbours:
            build_neighbours(encoded.signals[DSSM]["vectors"], folder, earlier)
        (folder / _INDEX).write_text(_IndexManifest().model_dump_json(), encoding="utf-8")

    def open_index(self, folder: Path, encoded: Side) -> "Index":
        """Maps the index into memory. Serve `with_counters` of it, or no ad's history counts."""
        parse_stored(_IndexManifest, (folder / _INDEX).read_bytes(), str(folder / _INDEX))
        arrays = load_arrays(folder)
        near = open_neighbours(encoded.signals[DSSM]["vectors"], folder) if self.neighbours else None
        return Index(self, encoded, Lexicon.from_arrays(arrays), near, arrays["static"], arrays["static"])

    def save(self, folder: Path) -> None:
        save_arrays(folder, self.terms.vocabulary.to_arrays())
        self.weights.save(folder / "weights")
        manifest = _Manifest(
            fields=self.terms.fields,
            counters=self.counters,
            neighbours=self.neighbours,
            for_revenue=self.for_revenue,
        )
        (folder / _MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = parse_stored(_Manifest, (folder / _MANIFEST).read_bytes(), str(folder / _MANIFEST))
        terms = Terms(manifest.fields, Vocabulary.from_arrays(load_arrays(folder)))
        weights = Weights.load(folder / "weights")
        return cls(terms, weights, manifest.counters, manifest.neighbours, manifest.for_revenue)


@dataclass(frozen=True)
class Index:
    """Searching changes nothing, so threads can share one."""

    retriever: Retriever
    ads: Side
    lexicon: Lexicon
    neighbours: Neighbours | None
    fixed: Floats  # the part of the static score that no counter moves
    static: Floats

    def with_counters(self, counters: CounterTable) -> Self:
        """The same index with each ad's history in its static score. Call it whenever the counters change."""
        definition, now = self.retriever.counters, np.full(len(self.fixed), _END_OF_TIME)
        features = replace(counters, definition=definition).features(self.ads.keys, now)
        return self.with_history(dict(zip(definition.feature_names, features, strict=True)))

    def with_history(self, features: Features) -> Self:
        """`with_counters`, given each ad's counter features."""
        return replace(self, static=self.fixed + self.retriever.weights.curve_scores(features))

    def search(self, context: pl.DataFrame, encoded: Side, k: int, allowed: Mask | None = None) -> Ints:
        """At most k distinct rows of the catalogue for a one-row frame; none if nothing is relevant.

        The places that one source leaves go to the other.
        """
        matched, rule = self.by_terms(context, k, allowed), self.retriever.neighbours
        if rule is None or self.neighbours is None:
            return matched
        share, vector = int(rule.share * k), encoded.signals[DSSM]["vectors"][0]
        floor = rule.min_cosine if len(matched) else max(rule.min_cosine, rule.chance_cosine)
        ads, cosines = self.neighbours.within(vector, floor, max(share, k - len(matched)), allowed)
        near = best_first(ads, self.static[ads] + np.float32(rule.slope) * cosines, k)
        claimed = near[:share]
        taken = np.zeros(len(self.static), np.bool_)
        taken[claimed] = True
        matched = matched[~taken[matched]]
        taken[matched] = True
        return np.concatenate([claimed, matched, near[~taken[near]]])[:k]

    def by_terms(self, context: pl.DataFrame, k: int, allowed: Mask | None = None) -> Ints:
        """The exact top k by the learned score, the best first."""
        terms, weights = self.retriever.terms, self.retriever.weights
        found, factors = [], []
        for match, vector in zip(weights.match, terms.of_contexts(context), strict=True):
            found.append(self.lexicon.terms(vector.keys, len(match)))
            factors.append((match[:, terms.places(vector)] * (vector.values / MAX_IMPACT)).ravel())
        floor = -np.inf if weights.floor is None else weights.floor
        query = np.concatenate(found), np.concatenate(factors)
        return self.lexicon.postings.top(*query, self.static, k, allowed, floor)


def _log_bids(bids: pl.Series) -> Floats:
    """While CTRs are small, logit + ln bid is ln of the revenue. An ad without a bid comes last."""
    known = bids.cast(pl.Float64).fill_nan(None).fill_null(0)
    return known.clip(1e-9, 1e18).log().to_numpy().astype(np.float32)
