"""The `retrieval` section of the config."""

from pydantic import Field

from clicklift.settings import Settings


class RetrievalSettings(Settings):
    candidates: int = Field(1_000, ge=1, le=10_000)
