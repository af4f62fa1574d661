"""How the two pair models are trained."""

from pydantic import Field, PositiveInt

from clicklift.signals._training import TrainingSettings

MIN_LENGTH = 4


class DeepMatchSettings(TrainingSettings):
    ad_texts: tuple[str, ...] = ()  # read as one text; by default the first, which is the title
    max_context_length: int = Field(30, ge=MIN_LENGTH, le=256)  # in tokens; the rest of a text is cut
    max_ad_length: int = Field(30, ge=MIN_LENGTH, le=256)
    whole_texts: float = Field(0.95, gt=0, le=1)
    """A side's length is the least that holds this share of its texts whole. A pair costs their product."""

    learning_rate: float = Field(0.0005, gt=0)  # Adam's
    batch_size: int = Field(64, ge=2)  # clicks, and as many non-clicks
    max_examples: PositiveInt = 150_000
    max_rows: PositiveInt = 500_000  # a weighted sample of the log is held in memory
