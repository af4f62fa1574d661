"""The `counters` section of the config."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field, field_validator

from clicklift.settings import Duration, Settings

_Span = Annotated[Duration, Field(ge=timedelta(seconds=1))]


class CounterSettings(Settings):
    step: _Span = timedelta(hours=1)
    """Counters advance by whole steps, counted from 1970-01-01 UTC."""
    delay: Duration = Field(timedelta(minutes=10), ge=timedelta(0))
    """How long after its end a step becomes visible."""
    half_lives: tuple[_Span, ...] = Field(
        (timedelta(hours=3), timedelta(days=2), timedelta(days=21)), min_length=1, max_length=8
    )
    prior_clicks: float = Field(1.0, gt=0)
    """The k of lift = log((clicks + k) / (expected clicks + k))."""
    max_keys: int = Field(20_000_000, ge=1, le=1_000_000_000)
    """The most keys that a run keeps of one entity. Past it, those with the fewest impressions go."""

    @field_validator("half_lives")
    @classmethod
    def _shortest_first(cls, half_lives: tuple[timedelta, ...]) -> tuple[timedelta, ...]:
        return tuple(sorted(set(half_lives)))
