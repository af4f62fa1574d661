"""The best ads of a catalogue for one context: retrieve, score, order, and give each its slot."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Ints
from clicklift.catalogue.groups import Mask
from clicklift.catalogue.prepared import Catalogue
from clicklift.counters.table import CounterTable
from clicklift.data.log import microseconds
from clicklift.hashing import MISSING
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Batch, Counters, Features, Side
from clicklift.signals.protocol import Signal

RESCORED = 32
"""How many of the first stack's best ads a pair model reads, unless k is larger."""

_ROWS_AT_ONCE = 50_000

Lap = Callable[[str], None]
"""Is told the name of each stage as it ends."""


@dataclass(frozen=True)
class Order:
    """What a caller asks for, beside the context."""

    k: int
    candidates: int
    position: float | None = None  # of the first slot
    allowed: Mask | None = None
    per_advertiser: int | None = None


@dataclass(frozen=True)
class Ranked:
    """Best first. `ctrs` and `features` are for the slots in `positions`."""

    rows: Ints
    positions: list[float | None]
    ctrs: Doubles
    features: Features


class Ranker:
    def __init__(self, bundle: Bundle, catalogue: Catalogue, counters: CounterTable) -> None:
        """`counters` give each ad's history, which is part of its static score in retrieval."""
        self._index = catalogue.index and catalogue.index.with_counters(counters)
        self._bundle, self._catalogue, self._schema = bundle, catalogue, bundle.schema
        self._cheap = {name: signal for name, signal in bundle.signals.items() if not signal.costly}
        self._usual_slot = self._slot(None)
        self._standing: Ints | None = None

    def rank(
        self, context: pl.DataFrame, order: Order, counters: Counters, lap: Lap = lambda stage: None
    ) -> Ranked:
        """`context` is one row of `timestamp` and the context's fields."""
        bundle, index = self._bundle, self._index
        encoded = self._schema.encode_contexts(context, bundle.signals)
        features_of = self._features(context, encoded, order.position, counters)
        lap("encode")
        if index:
            rows = index.search(context, encoded, order.candidates, order.allowed)
        else:
            rows = self._standing_order(context, counters)
            rows = (rows if order.allowed is None else rows[order.allowed[rows]])[: order.candidates]
        lap("retrieve")
        if not len(rows):
            return Ranked(rows, [], np.zeros(0), {})
        if bundle.first_stack:
            ctrs = bundle.first_stack.predict(features_of(rows, self._cheap))
            # The first part keeps k ads within the cap, however many of the best share an advertiser.
            within_cap = self._best(rows, ctrs, order.k, order.per_advertiser)
            rows = rows[np.union1d(within_cap, self._best(rows, ctrs, RESCORED, None))]
            lap("first_stack")
        features = features_of(rows, bundle.signals)
        lap("features")
        ctrs = bundle.stack.predict(features)
        best = self._best(rows, ctrs, order.k, order.per_advertiser)
        features, ctrs = {name: column[best] for name, column in features.items()}, ctrs[best]
        first = self._schema.defaults.get("position") if order.position is None else order.position
        positions = [first if first is None else first + i for i in range(len(best))]
        if "position" in features:
            features["position"] = np.array(positions, np.float32)
            ctrs = bundle.stack.predict(features)
        lap("stack")
        return Ranked(rows[best], positions, ctrs, features)

    def _features(
        self, context: pl.DataFrame, encoded: Side, position: float | None, counters: Counters
    ) -> Callable[[Ints, dict[str, Signal]], Features]:
        """What gives the features of some of the catalogue's rows, all at one slot."""
        times, slot = microseconds(context), self._usual_slot if position is None else self._slot(position)

        def features_of(rows: Ints, signals: dict[str, Signal]) -> Features:
            keys, values = (
                {n: one.repeat(len(rows)) for n, one in part.items()} for part in (slot.keys, slot.values)
            )
            batch = Batch(
                encoded, self._catalogue.side, Side(keys, values, {}), np.zeros_like(rows), rows, times
            )
            return self._schema.features(batch, counters, signals)

        return features_of

    def _standing_order(self, context: pl.DataFrame, counters: Counters) -> Ints:
        """Where there is no text to match, candidates are the ads that do best in an unknown context."""
        if self._standing is None:
            blank = context.clear(1).with_columns(context["timestamp"])
            features_of = self._features(
                blank, self._schema.encode_contexts(blank, self._cheap), None, counters
            )
            rows, stack = (
                np.arange(self._catalogue.ads.height),
                self._bundle.first_stack or self._bundle.stack,
            )
            parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
            ctrs = np.concatenate([stack.predict(features_of(part, self._cheap)) for part in parts])
            self._standing = self._best(rows, ctrs, len(rows), None)
        return self._standing

    def _slot(self, position: float | None) -> Side:
        """The pair's own features, where ads are compared. Those that callers supply are unknown here."""
        values = dict.fromkeys(self._schema.fields.pair_numeric) | {"position": position}
        return self._schema.encode_own(pl.DataFrame([values], dict.fromkeys(values, pl.Float64)))

    def _best(self, rows: Ints, ctrs: Doubles, k: int, per_advertiser: int | None) -> Ints:
        """Places in `rows`, by CPM. Ads without a bid follow those with one, by CTR; ties go by row."""
        worth = ctrs
        if self._catalogue.bids is not None:
            bids = self._catalogue.bids[rows]
            worth = np.where(bids > 0, ctrs * bids, ctrs - 1)
        places = np.arange(len(rows))
        if per_advertiser is None and k < len(rows):
            places = np.flatnonzero(worth >= np.partition(worth, -k)[-k])
        places = places[np.lexsort((rows[places], -worth[places]))]
        if per_advertiser is None:
            return places[:k]
        advertisers = self._catalogue.groups["advertiser_id"].keys[rows[places]]
        best, taken = [], Counter[int]()
        for place, advertiser in zip(places.tolist(), advertisers.tolist(), strict=True):
            taken[advertiser] += 1
            if taken[advertiser] <= per_advertiser or advertiser == MISSING:
                best.append(place)
                if len(best) == k:
                    break
        return np.array(best, np.int64)
