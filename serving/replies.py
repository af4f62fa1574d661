"""What the endpoints answer."""

from typing import NotRequired

from typing_extensions import TypedDict


class ScoredAd(TypedDict):
    ad_id: str
    ctr: float


class Explanation(TypedDict):
    """The logit of the CTR is `base` plus the sum of `contributions`."""

    signals: dict[str, float | None]
    base: float
    contributions: dict[str, float]


class RankedAd(ScoredAd):
    cpm: float | None
    position: float | None
    explanation: NotRequired[Explanation]


class Reply(TypedDict):
    """`degraded` says that the online store was down, so the query and the user counted as unknown."""

    version: int
    hit_id: str
    degraded: bool


class PredictReply(Reply):
    ads: list[ScoredAd]


class RankReply(Reply):
    catalogue: str
    ads: list[RankedAd]
