"""Trains a tower on clicks, and stops when the newest ones gain no more."""

from math import ceil

import numpy as np
from torch import Tensor
from torch.nn import functional

from clicklift.arrays import Ints
from clicklift.signals.dssm.clicks import Clicks, wrong_title_rate
from clicklift.signals.dssm.network import Network
from clicklift.signals.dssm.tower import Tower
from clicklift.signals.protocol import Diagnostics
from clicklift.text.sparse import Sparse, concatenate

_VALIDATION_SHARE = 0.15
_MAX_VALIDATION_CLICKS = 3000
_MIN_GAIN = 0.01
_CLICKS_BETWEEN_CHECKS = 100_000


class Trainer:
    """Lowers the softmax loss of each clicked title among its negatives, on `gamma` × cosine."""

    def __init__(self, tower: Tower, clicks: Clicks, counts: list[Sparse], rng: np.random.Generator) -> None:
        self.network = Network(tower, concatenate([tower.inputs(batch) for batch in counts]))
        self.settings, self.clicks, self.rng = tower.settings, clicks, rng
        self._weights = (clicks.weight / clicks.weight.mean()).astype(np.float32)

    def learn(self, rows: Ints) -> float:
        """Takes a step on each batch of these clicks, and returns their mean loss."""
        shared = self.settings.negatives == "random" and self.settings.share_negatives
        step = self._shared_step if shared else self._separate_step
        return float(np.mean([step(batch) for batch in _split(rows, self.settings.batch_size)]))

    def _shared_step(self, rows: Ints) -> float:
        """The negatives are the batch's distinct titles, with random ones so that unclicked ads take part.

        A popular title is a negative more often, so it gains little by its popularity. That is left
        uncorrected: counters know popularity, and on a news log the correction lowered the in-hit AUC.
        """
        clicks, tensor = self.clicks, self.network.tensor
        extra = self.rng.choice(clicks.pool, ceil(len(rows) / 4))
        contexts, context = np.unique(clicks.context[rows], return_inverse=True)
        titles, title = np.unique(np.concatenate([clicks.title[rows], extra]), return_inverse=True)

        def loss_of(vectors: Tensor) -> Tensor:
            left, right = vectors.split([len(contexts), len(titles)])
            logits = (self.settings.gamma * left.index_select(0, tensor(context))) @ right.T
            return self._loss(logits, title[: len(rows)], rows)

        return self.network.step(np.concatenate([contexts, titles]), loss_of)

    def _separate_step(self, rows: Ints) -> float:
        """Each click has negatives of its own; one that repeats the clicked title is masked."""
        clicks, tensor = self.clicks, self.network.tensor
        negatives = clicks.negatives(rows, self.settings.negatives_per_click, self.rng)
        table = np.column_stack([clicks.context[rows], clicks.title[rows], negatives])
        texts, places = np.unique(table, return_inverse=True)
        mask = np.where(table[:, 1:] == table[:, 1:2], -np.inf, 0).astype(np.float32)
        mask[:, 0] = 0

        def loss_of(vectors: Tensor) -> Tensor:
            picked = vectors.index_select(0, tensor(places.ravel())).view(*table.shape, -1)
            logits = self.settings.gamma * (picked[:, :1] * picked[:, 1:]).sum(dim=2) + tensor(mask)
            return self._loss(logits, np.zeros(len(rows), np.int64), rows)

        return self.network.step(texts, loss_of)

    def _loss(self, logits: Tensor, right: Ints, rows: Ints) -> Tensor:
        losses = functional.cross_entropy(logits, self.network.tensor(right), reduction="none")
        return (losses * self.network.tensor(self._weights[rows])).mean()


def train(trainer: Trainer, first_new: int) -> Diagnostics:
    """Trains the tower in place on the clicks from `first_new` on, and returns the curves.

    A pass mixes in as many of the older clicks, which the tower has learned before, so that it keeps them.
    The newest clicks choose the best state. Being the most like tomorrow's, they are then learned once too.
    """
    settings, clicks, network, rng = trainer.settings, trainer.clicks, trainer.network, trainer.rng
    end = _validation_start(clicks, first_new)
    validation = np.arange(end, len(clicks))

    def mixed(start: int, stop: int) -> Ints:
        older = rng.choice(start, min(start, stop - start), replace=False)
        return rng.permutation(np.concatenate([older, np.arange(start, stop)]))

    passes = min(settings.max_passes, max(1, round(settings.max_examples / len(clicks))))
    stretches = (
        (done + (number + 1) / len(parts), rows)
        for done in range(passes)
        for parts in [_split(mixed(first_new, end), _CLICKS_BETWEEN_CHECKS)]
        for number, rows in enumerate(parts)
    )
    losses, errors, best = [], [(0.0, wrong_title_rate(clicks, validation, network.encode))], 0
    for done, rows in stretches:
        losses.append((done, trainer.learn(rows)))
        errors.append((done, wrong_title_rate(clicks, validation, network.encode)))
        if errors[-1][1] < errors[best][1] * (1 - _MIN_GAIN):
            best = len(losses)
            network.keep()
        elif len(losses) - best >= settings.patience:
            break
    if best:
        network.restore()
        trainer.learn(mixed(end, len(clicks)))
        network.keep()
    errors = [point for point in errors if not np.isnan(point[1])]
    return Diagnostics(curves={"training loss": losses, "wrong title among 5, validation": errors})


def _validation_start(clicks: Clicks, first_new: int) -> int:
    """The first of the clicks that stop training: at the start of a hit, unless no others would be left."""
    size = min(_MAX_VALIDATION_CLICKS, ceil(_VALIDATION_SHARE * (len(clicks) - first_new)))
    start = int(clicks.hit.searchsorted(clicks.hit[-size]))
    return start if start > first_new else len(clicks) - size


def _split(rows: Ints, size: int) -> list[Ints]:
    return np.array_split(rows, ceil(len(rows) / size))
