"""How DSSM is built and trained."""

from typing import Literal

from pydantic import Field, PositiveInt

from clicklift.signals._training import TrainingSettings


class DssmSettings(TrainingSettings):
    ad_texts: tuple[str, ...] = ()  # read as one text; by default the first, which is the title
    words: bool = True  # whether words are inputs beside the letter trigrams
    weighting: Literal["tfidf", "counts"] = "tfidf"
    layers: tuple[PositiveInt, ...] = Field((300, 300, 128), min_length=1)
    start: Literal["projection", "glorot"] = "projection"  # a projection starts at the inputs' own cosine
    gamma: float = Field(7, gt=0)  # the factor on the cosine in the softmax

    negatives: Literal["random", "same_hit"] = "random"
    share_negatives: bool = True  # random ones only: every title in a batch is a negative for all its clicks
    negatives_per_click: PositiveInt = 4  # where they are not shared

    optimizer: Literal["adagrad", "sgd"] = "adagrad"
    learning_rate: float = Field(0.1, gt=0)

    max_clicks: PositiveInt = 2_000_000  # the newest clicked rows are read
    max_text_bytes: PositiveInt = 100_000_000  # of those rows; memory is about 20 times this
    max_vocabulary: PositiveInt = 50_000


STUDY = DssmSettings(
    weighting="counts",
    start="glorot",
    gamma=1,
    share_negatives=False,
    optimizer="sgd",
    learning_rate=0.01,
    batch_size=1024,
)
"""The recipe of the study on search ads, which needs far more passes than the default."""
