"""The `stack` section of the config."""

from pydantic import Field

from clicklift.settings import Settings

DEFAULT_SIGNALS = ["dssm", "tfidf"]


class StackSettings(Settings):
    trees: int = Field(300, gt=0)
    leaves: int = Field(31, ge=2, le=64)
    learning_rate: float = Field(0.1, gt=0, le=1)
    patience: int = Field(30, gt=0)
