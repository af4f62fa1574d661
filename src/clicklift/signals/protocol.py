"""What a first-level model has to offer."""

from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Arrays, Floats, Ints
from clicklift.data.fields import Fields
from clicklift.data.log import Log
from clicklift.data.pairs import Pairs
from clicklift.settings import Settings


class Diagnostics(BaseModel):
    """What the evaluation report shows about a signal."""

    curves: dict[str, list[tuple[float, float]]] = {}  # name: (passes over the rows, value)
    figures: dict[str, float] = {}  # name: value, measured on the holdout


class Signal(Protocol):
    """A model that is fitted on earlier rows and gives the stack columns for a (context, ad) pair.

    A pair's columns depend on that pair alone, to the bit: a tree can turn the last bit into another CTR.
    """

    settings_type: ClassVar[type[Settings]]
    supervised: ClassVar[bool]
    """Whether fitting reads clicks. If so, the stack sees its columns only on rows it was not fitted on."""
    costly: ClassVar[bool]
    """Whether it is a pair model, too slow for every retrieved ad. Ranking then uses it on the best few."""

    @staticmethod
    def applies(fields: Fields) -> bool:
        """Whether a log with these fields has what the signal reads."""

    @classmethod
    def fit(cls, log: Log, settings: Any, seed: int, earlier: Self | None = None) -> Self:
        """Learns from every row of `log`, however few, in bounded memory.

        `earlier` was fitted on a shorter window with the same start. It may be continued and used up.
        """

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of what `score` returns."""

    def encode_contexts(self, contexts: pl.DataFrame) -> Arrays:
        """All the work that depends on the context alone."""

    def encode_ads(self, ads: pl.DataFrame) -> Arrays:
        """All the work that depends on the ad alone, as flat arrays that can be saved for a catalogue.

        An array has one row an ad, or is part of a triple that `Sparse.to_arrays` wrote. What an ad gets does
        not depend on the others, so a catalogue is updated by encoding the ads that changed.
        """

    def score(self, contexts: Arrays, ads: Arrays, context: Ints, ad: Ints) -> Floats:
        """An array of (columns, pairs), where pair i is context `context[i]` with ad `ad[i]`."""

    def diagnose(self, holdout: Log) -> Diagnostics:
        """Its training curves, and its own measures of quality on rows that it has not seen."""

    def save(self, folder: Path) -> None:
        """Writes into an empty folder, and never a pickle; equal signals give equal bytes."""

    @classmethod
    def load(cls, folder: Path) -> Self: ...


def score_pairs(signal: Signal, pairs: Pairs) -> Floats:
    """Encodes both sides and scores them."""
    contexts, ads = signal.encode_contexts(pairs.contexts), signal.encode_ads(pairs.ads)
    return signal.score(contexts, ads, pairs.context, pairs.ad)
