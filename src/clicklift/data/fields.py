"""The columns of validated rows, and which of them a model reads."""

from pydantic import BaseModel, ConfigDict

ROW = "_row"
"""Int64: the row's number in the validated log, from 0 in time order."""
HIT = "_hit"
"""Int64: the hit's number in the validated log, from 0 in time order. A hit's rows are adjacent."""
WEIGHT = "_weight"
"""Float64: the impressions that the row stands for, `clicks + (impressions - clicks) / negative_rate`."""
SOURCE = "source:"
"""The prefix of source columns that the config does not use, kept for bundles with another config."""
MANIFEST = "log.json"
"""The file beside a validated log's partitions that lists them."""


class Fields(BaseModel):
    """The columns that are features, by side and kind. Only those that the log has are listed.

    Texts, ids and categories are String and numbers are Float64; any of them may be null.
    """

    model_config = ConfigDict(frozen=True)

    context_text: tuple[str, ...] = ()  # query, then the declared ones
    context_ids: tuple[str, ...] = ()  # user_id
    context_categorical: tuple[str, ...] = ()  # site, then the declared ones
    context_numeric: tuple[str, ...] = ()  # depth, then the declared ones
    ad_text: tuple[str, ...] = ()  # title, description, then the declared ones
    ad_ids: tuple[str, ...] = ("ad_id",)  # ad_id, campaign_id, advertiser_id
    ad_categorical: tuple[str, ...] = ()
    ad_numeric: tuple[str, ...] = ()
    pair_numeric: tuple[str, ...] = ()  # position, then the declared ones

    @property
    def context(self) -> tuple[str, ...]:
        return (*self.context_text, *self.context_ids, *self.context_categorical, *self.context_numeric)

    @property
    def ad(self) -> tuple[str, ...]:
        return (*self.ad_text, *self.ad_ids, *self.ad_categorical, *self.ad_numeric)

    @property
    def categorical(self) -> tuple[str, ...]:
        return (*self.context_categorical, *self.ad_categorical)

    @property
    def numeric(self) -> tuple[str, ...]:
        return (*self.context_numeric, *self.ad_numeric, *self.pair_numeric)

    @property
    def all(self) -> tuple[str, ...]:
        return (*self.context, *self.ad, *self.pair_numeric)
