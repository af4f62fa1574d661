"""One champion with its counters: all that a request reads, so that no reply mixes two versions."""

import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import numpy as np
from typing_extensions import TypedDict

from clicklift.counters.fold import microseconds
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Batch, Counters
from clicklift.serving.requests import RequestTypes, Values


class ScoredAd(TypedDict):
    ad_id: str
    ctr: float


class PredictReply(TypedDict):
    version: int
    hit_id: str
    ads: list[ScoredAd]


@dataclass(frozen=True)
class Snapshot:
    version: int
    bundle: Bundle
    counters: Counters

    @cached_property
    def requests(self) -> RequestTypes:
        return RequestTypes(self.bundle.config)

    def predict(self, request: Values) -> PredictReply:
        """The CTR of each of a validated request's ads, in their order."""
        context, ads = request.get("context", {}), request["ads"]
        ctrs = self._ctrs(context, ads) if ads else []
        return {
            "version": self.version,
            "hit_id": request.get("hit_id") or context.get("hit_id") or uuid.uuid4().hex,
            "ads": [{"ad_id": ad["ad_id"], "ctr": ctr} for ad, ctr in zip(ads, ctrs, strict=True)],
        }

    def warm_up(self) -> None:
        """Compiles or loads every kernel that a request needs."""
        fields = self.bundle.schema.fields
        context = dict.fromkeys((*fields.context_text, *fields.context_ids), "warm up")
        ads = [{"ad_id": name} | dict.fromkeys(fields.ad_text, "warm up") for name in "ab"]
        self.predict(self.requests.predict.validate_python({"context": context, "ads": ads}))

    def _ctrs(self, context: Values, ads: list[Values]) -> list[float]:
        schema, signals, frame = self.bundle.schema, self.bundle.signals, self.requests.frame
        timed = {**context, "timestamp": context.get("timestamp") or datetime.now(UTC)}
        contexts = frame([timed], ("timestamp", *schema.fields.context))
        if (position := context.get("position")) is not None:
            ads = [ad if ad.get("position") is not None else {**ad, "position": position} for ad in ads]
        rows = frame(ads, (*schema.fields.ad, *schema.fields.pair_numeric))
        batch = Batch(
            contexts=schema.encode_contexts(contexts, signals),
            ads=schema.encode_ads(rows, signals),
            own=schema.encode_own(rows),
            context=np.zeros(len(ads), np.int64),
            ad=np.arange(len(ads)),
            timestamps=microseconds(contexts),
        )
        return self.bundle.stack.predict(schema.features(batch, self.counters, signals)).tolist()
