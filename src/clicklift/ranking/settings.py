"""The `stack` section of the config."""

from pydantic import Field

from clicklift.settings import Settings

DEFAULT_SIGNALS = ["dssm", "linear", "tfidf", "word_vectors"]


class StackSettings(Settings):
    trees: int = Field(300, gt=0)
    leaves: int | None = Field(None, ge=2, le=256)
    """By default from 4 to 31, growing with the root of the number of clicks."""
    learning_rate: float = Field(0.1, gt=0, le=1)
    patience: int = Field(20, gt=0)
