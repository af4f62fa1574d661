"""The `feedback` section of the config."""

from datetime import timedelta

from clicklift.settings import Duration, Settings


class FeedbackSettings(Settings):
    attribution_window: Duration = timedelta(minutes=30)
