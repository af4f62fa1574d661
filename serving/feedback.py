"""The request type of POST /feedback."""

from datetime import UTC, datetime
from typing import Annotated, Literal, NotRequired

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, with_config
from typing_extensions import TypedDict

from clicklift.data.limits import MAX_ADS_IN_HIT
from clicklift.serving.requests import Id

MAX_EVENTS = 10_000

_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)


def _given(value: str | None) -> str:
    if value is None:
        raise ValueError("must not be empty")
    return value


def _in_utc(moment: datetime) -> datetime:
    if not (moment.tzinfo and 1970 <= moment.year < 3000):
        raise ValueError("expected a time with its zone, such as 2025-03-01T12:00:00Z, or epoch seconds")
    return moment.astimezone(UTC)


_RequiredId = Annotated[Id, AfterValidator(_given)]


@with_config(_STRICT)
class FeedbackEvent(TypedDict):
    hit_id: _RequiredId
    ad_id: _RequiredId
    type: Literal["impression", "click"]
    timestamp: NotRequired[Annotated[datetime, AfterValidator(_in_utc)] | None]
    """When it happened, on the clock of the reply's `timestamp`. Without it, its arrival counts."""
    position: NotRequired[Annotated[float, Field(ge=0, le=MAX_ADS_IN_HIT)] | None]
    """For an impression: the slot in which the ad was really shown."""


@with_config(_STRICT)
class FeedbackRequest(TypedDict):
    events: Annotated[list[FeedbackEvent], Field(max_length=MAX_EVENTS, fail_fast=True)]


class FeedbackReply(TypedDict):
    accepted: int


FEEDBACK = TypeAdapter(FeedbackRequest)
