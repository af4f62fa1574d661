"""One champion with its counters and catalogue: all that a request reads, so no reply mixes two versions."""

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from clicklift.arrays import Floats, Ints
from clicklift.catalogue.groups import allowed_rows
from clicklift.catalogue.prepared import Catalogue
from clicklift.counters.keys import Keys
from clicklift.counters.table import CounterTable
from clicklift.data.log import microseconds
from clicklift.errors import InputError
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Batch
from clicklift.ranking.ranker import Lap, Order, Ranked, Ranker
from clicklift.serving.replies import Explanation, PredictReply, RankedAd, RankReply, Reply
from clicklift.serving.requests import DEFAULT_K, RequestTypes, Values
from clicklift.settings import suggest

ReadCounters = Callable[[Keys, Ints], tuple[Floats, bool]]
"""Gives the counters' features, and whether the online store was down."""

Record = Callable[
    [int, str, datetime, Values, pl.DataFrame, Ints | None, Sequence[Any], Sequence[float]], None
]
"""As `ServedLog.record`."""


def _ignore(*_: object) -> None:
    pass


class _Hit:
    """What is settled about one request, whichever endpoint it came to."""

    def __init__(self, snapshot: "Snapshot", request: Values) -> None:
        given = request.get("context", {})
        self.id: str = request.get("hit_id") or given.get("hit_id") or uuid.uuid4().hex
        self.time: datetime = given.get("timestamp") or datetime.now(UTC)
        self.context = {**given, "timestamp": self.time}
        self.frame = snapshot.requests.frame(
            [self.context], ("timestamp", *snapshot.bundle.schema.fields.context)
        )
        self.reply = Reply(version=snapshot.version, hit_id=self.id, degraded=False)
        self._read = snapshot.read_counters

    def counters(self, keys: Keys, timestamps_us: Ints) -> Floats:
        features, degraded = self._read(keys, timestamps_us)
        self.reply["degraded"] |= degraded
        return features


@dataclass(frozen=True)
class Snapshot:
    version: int
    bundle: Bundle
    requests: RequestTypes
    counters: CounterTable
    read_counters: ReadCounters
    catalogue_name: str
    open_catalogue: Callable[[], Catalogue]
    """Called by the first `rank`, since scoring given ads needs none."""

    @cached_property
    def catalogue(self) -> Catalogue:
        return self.open_catalogue()

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(self.bundle, self.catalogue, self.counters)

    def predict(self, request: Values, lap: Lap = _ignore, record: Record = _ignore) -> PredictReply:
        """The CTR of each of a validated request's ads, in their order."""
        hit, ads = _Hit(self, request), request["ads"]
        if not ads:
            return {**hit.reply, "ads": []}
        if (position := hit.context.get("position")) is not None:
            ads = [ad if ad.get("position") is not None else {**ad, "position": position} for ad in ads]
        schema, signals = self.bundle.schema, self.bundle.signals
        rows = self.requests.frame(ads, (*schema.fields.ad, *schema.fields.pair_numeric, "bid"))
        batch = Batch(
            contexts=schema.encode_contexts(hit.frame, signals),
            ads=schema.encode_ads(rows, signals),
            own=schema.encode_own(rows),
            context=np.zeros(len(ads), np.int64),
            ad=np.arange(len(ads)),
            timestamps=microseconds(hit.frame),
        )
        lap("encode")
        features = schema.features(batch, hit.counters, signals)
        lap("features")
        ctrs = self.bundle.stack.predict(features).tolist()
        lap("stack")
        record(
            self.version, hit.id, hit.time, hit.context, rows, None, [ad.get("position") for ad in ads], ctrs
        )
        return {
            **hit.reply,
            "ads": [{"ad_id": ad["ad_id"], "ctr": ctr} for ad, ctr in zip(ads, ctrs, strict=True)],
        }

    def rank(self, request: Values, lap: Lap = _ignore, record: Record = _ignore) -> RankReply:
        """The catalogue's best ads for a validated request."""
        hit, catalogue = _Hit(self, request), self.catalogue
        ranked = self._ranker.rank(hit.frame, self._order(request, hit), hit.counters, lap)
        ctrs = ranked.ctrs.tolist()
        bids = [math.nan] * len(ctrs) if catalogue.bids is None else catalogue.bids[ranked.rows].tolist()
        ads = [
            RankedAd(ad_id=name, ctr=ctr, cpm=_number(1000 * ctr * bid), position=position)
            for name, ctr, bid, position in zip(
                catalogue.ids(ranked.rows), ctrs, bids, ranked.positions, strict=True
            )
        ]
        if ads:
            record(
                self.version,
                hit.id,
                hit.time,
                hit.context,
                catalogue.ads,
                ranked.rows,
                ranked.positions,
                ctrs,
            )
            if request.get("explain"):
                for ad, explanation in zip(ads, self._explain(ranked), strict=True):
                    ad["explanation"] = explanation
        return {**hit.reply, "catalogue": self.catalogue_name, "ads": ads}

    def warm_up(self) -> None:
        """Compiles or loads every kernel that a request needs."""
        fields, ad = self.bundle.schema.fields, self.catalogue.ads.row(0, named=True)
        text = " ".join(ad[name] or "" for name in fields.ad_text)[:200]
        context = dict.fromkeys((*fields.context_text, *fields.context_ids), text or "none")
        self.predict({"context": context, "ads": [ad, ad]})
        self.rank({"context": context})
        self.rank({"context": context, "exclude": {"ad_id": [ad["ad_id"]]}})

    def _order(self, request: Values, hit: _Hit) -> Order:
        groups, only = self.catalogue.groups, request.get("filter", {})
        without = {column: values for column, values in request.get("exclude", {}).items() if values}
        per_advertiser = request.get("max_per_advertiser")
        needed = {
            "filter": only,
            "exclude": without,
            "max_per_advertiser": ["advertiser_id"] * bool(per_advertiser),
        }
        for option, columns in needed.items():
            for column in columns:
                if column not in groups:  # passing over it would show ads that must not be shown
                    raise InputError(
                        f"{option}: the catalogue has no {column[:80]!r}; {suggest(column[:80], groups)}"
                    )
        k = request.get("k", DEFAULT_K)
        return Order(
            k=k,
            candidates=max(k, request.get("candidates", self.bundle.config.retrieval.candidates)),
            position=hit.context.get("position"),
            allowed=allowed_rows(groups, only, without),
            per_advertiser=per_advertiser,
        )

    def _explain(self, ranked: Ranked) -> list[Explanation]:
        from clicklift.ranking.explaining import contributions  # LightGBM takes seconds to import

        bases, parts = contributions(self.bundle.stack, ranked.features)
        columns = [name for signal in self.bundle.signals.values() for name in signal.columns]
        return [
            Explanation(
                signals={name: _number(float(ranked.features[name][i])) for name in columns},
                base=float(base),
                contributions=dict(
                    sorted(((n, float(p[i])) for n, p in parts.items() if p[i]), key=lambda c: -abs(c[1]))
                ),
            )
            for i, base in enumerate(bases)
        ]


def _number(value: float) -> float | None:
    return None if math.isnan(value) else value
