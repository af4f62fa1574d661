"""The `feedback` section of the config."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from clicklift.settings import Duration, Settings


class FeedbackSettings(Settings):
    attribution_window: Duration = Field(timedelta(minutes=30), ge=timedelta(0))
    """How long after an ad its click still counts. 0 switches it off: whatever has arrived counts."""
    shown: Literal["reported", "all"] = "reported"
    """Which returned ads were shown: those with an impression event, or all of them."""
    retention: Duration = Field(timedelta(days=90), gt=timedelta(0))
    """How long a file of the served log is kept after it is joined, and how long one waits to be."""
    buffer_mb: float = Field(128, gt=0)
    """What a server worker may hold of replies, and as much of events, while they wait to be written."""
