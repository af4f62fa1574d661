"""What the hashed logistic regression reads, and how it learns."""

from typing import Literal

from pydantic import Field, PositiveInt

from clicklift.settings import Settings
from clicklift.signals._topic_model import Method, TopicSettings


class TopicInputs(TopicSettings):
    method: Method = "lsa"


class LinearSettings(Settings):
    bits: int = Field(22, ge=4, le=28)  # there are 2 ** bits weights
    learning_rate: float = Field(0.1, gt=0)  # FTRL's alpha
    l1: float = Field(0, ge=0)
    l2: float = Field(10, gt=0)  # FTRL's beta / alpha acts just as this does, so it has no setting
    dispersion: float = Field(0.2, ge=0)
    """The variance of the logit that no feature explains. It limits what a row of many impressions counts."""

    buckets: int = Field(16, ge=2)  # quantiles into which a number is cut
    weighting: Literal["words", "tfidf"] = "tfidf"  # either way a text's vector has length 1
    min_idf: float = Field(0, ge=0)  # commoner words are dropped
    max_words: int = Field(128, ge=1, le=4096)  # of a text, those with the highest TF-IDF
    max_ads: PositiveInt = 200_000  # IDF comes from this many of the ads shown last

    crosses: tuple[tuple[str, str], ...] | None = None
    """(context field, ad field). By default, the context's texts and categories with the ad's title and
    categories. With topics, `topics` is a field of both sides."""
    crossed_words: int = Field(12, ge=1, le=256)  # like `max_words`, for a text that is crossed with a text
    topics: TopicInputs | None = None
