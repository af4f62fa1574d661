"""The `retrieval` section of the config."""

from typing import Literal

from pydantic import Field

from clicklift.settings import Settings


class RetrievalSettings(Settings):
    candidates: int = Field(1_000, ge=1, le=10_000)
    fit: Literal["distilled", "clicks"] = "distilled"
    """What the weights predict: the stack's CTRs, or clicks. A stack without text is never distilled."""
    objective: Literal["revenue", "ctr"] = "revenue"
    """Revenue adds the logarithm of the bid to an ad's score. Without bids the two are the same."""
    neighbours: float = Field(0.5, ge=0, lt=1)
    """The share of the candidates that DSSM's neighbours may claim. 0 switches that source off."""
    min_cosine: float | None = Field(None, gt=0, le=1)
    """Of a neighbour. By default it is learned from the clicks."""
    relevance_floor: bool = True
    """Whether an ad has to match as well as clicked ads do, or only to share a term."""
    max_pairs: int = Field(400_000, ge=1_000)
    """The most (context, ad) pairs that the weights are fitted to."""
