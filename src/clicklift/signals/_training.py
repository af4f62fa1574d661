"""The training loop of the neural signals: batches of clicks, early stopping and later fits."""

from math import ceil
from typing import Protocol

import numpy as np
from pydantic import Field, PositiveInt

from clicklift.arrays import Ints
from clicklift.settings import Settings
from clicklift.signals.protocol import Diagnostics

MIN_CLICKS = 50
"""With fewer new clicks than this, a fit trains nothing."""

_VALIDATION_SHARE = 0.15
_MAX_VALIDATION_CLICKS = 3000
_MIN_GAIN = 0.01
_CLICKS_BETWEEN_CHECKS = 100_000


class TrainingSettings(Settings):
    batch_size: int = Field(512, ge=2)  # clicks
    patience: PositiveInt = 2  # checks on the newest clicks without a gain before training stops
    max_passes: PositiveInt = 8
    max_examples: PositiveInt = 500_000  # passes × clicks; one whole pass is always allowed


class Learner(Protocol):
    """A network and the clicks that it learns from, which are numbered in time order."""

    error_name: str
    hits: Ints  # of each click

    def step(self, clicks: Ints) -> float:
        """Learns from one batch, and returns its loss."""

    def error(self, clicks: Ints) -> float:
        """How badly it does on clicks that it has not learned; NaN if they cannot tell."""

    def keep(self) -> None:
        """Makes the present state the result."""

    def restore(self) -> None:
        """Goes back to the state that was kept."""


def learn(learner: Learner, clicks: Ints, batch_size: int) -> float:
    """Takes a step on each batch of these clicks, and returns their mean loss."""
    return float(np.mean([learner.step(batch) for batch in _split(clicks, batch_size)]))


def train(
    learner: Learner, first_new: int, settings: TrainingSettings, rng: np.random.Generator
) -> Diagnostics:
    """Trains on the clicks from `first_new` on, and returns the curves.

    A pass mixes in as many of the older clicks, which were learned before, so that they are not forgotten.
    The newest clicks choose the best state. Being the most like tomorrow's, they are then learned once too.
    """
    size, end = len(learner.hits), _validation_start(learner.hits, first_new)
    validation = np.arange(end, size)

    def mixed(start: int, stop: int) -> Ints:
        older = rng.choice(start, min(start, stop - start), replace=False)
        return rng.permutation(np.concatenate([older, np.arange(start, stop)]))

    passes = min(settings.max_passes, max(1, round(settings.max_examples / size)))
    stretches = (
        (done + (number + 1) / len(parts), clicks)
        for done in range(passes)
        for parts in [_split(mixed(first_new, end), _CLICKS_BETWEEN_CHECKS)]
        for number, clicks in enumerate(parts)
    )
    losses, errors, best = [], [(0.0, learner.error(validation))], 0
    for done, clicks in stretches:
        losses.append((done, learn(learner, clicks, settings.batch_size)))
        errors.append((done, learner.error(validation)))
        if errors[-1][1] < errors[best][1] * (1 - _MIN_GAIN):
            best = len(losses)
            learner.keep()
        elif len(losses) - best >= settings.patience:
            break
    if best:
        learner.restore()
        learn(learner, mixed(end, size), settings.batch_size)
        learner.keep()
    errors = [point for point in errors if not np.isnan(point[1])]
    return Diagnostics(curves={"training loss": losses, f"{learner.error_name}, validation": errors})


def _validation_start(hits: Ints, first_new: int) -> int:
    """The first of the clicks that stop training: at the start of a hit, unless no others would be left."""
    size = min(_MAX_VALIDATION_CLICKS, ceil(_VALIDATION_SHARE * (len(hits) - first_new)))
    start = int(hits.searchsorted(hits[-size]))
    return start if start > first_new else len(hits) - size


def _split(clicks: Ints, size: int) -> list[Ints]:
    return np.array_split(clicks, ceil(len(clicks) / size))
