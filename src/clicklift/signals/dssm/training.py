"""What a training step of DSSM lowers."""

from math import ceil

import numpy as np
from torch import Tensor
from torch.nn import functional

from clicklift.arrays import Ints
from clicklift.signals import _team
from clicklift.signals._device import tensor
from clicklift.signals.dssm.clicks import Clicks, wrong_title_rate
from clicklift.signals.dssm.network import Network
from clicklift.signals.dssm.tower import Tower
from clicklift.text.sparse import Sparse, concatenate


class Trainer:
    """Lowers the softmax loss of each clicked title among its negatives, on `gamma` × cosine."""

    error_name = "wrong title among 5"

    def __init__(self, tower: Tower, clicks: Clicks, counts: list[Sparse], rng: np.random.Generator) -> None:
        self.network = Network(tower, concatenate([tower.inputs(batch) for batch in counts]))
        self.settings, self.clicks, self.hits, self.rng = tower.settings, clicks, clicks.hit, rng
        self._weights = (clicks.weight / clicks.weight.mean()).astype(np.float32)

    def step(self, clicks: Ints) -> float:
        shared = self.settings.negatives == "random" and self.settings.share_negatives
        return self._shared_step(clicks) if shared else self._separate_step(clicks)

    def error(self, clicks: Ints) -> float:
        return _team.agreed(wrong_title_rate(self.clicks, clicks, self.network.encode))

    def keep(self) -> None:
        self.network.keep()

    def restore(self) -> None:
        self.network.restore()

    def _shared_step(self, rows: Ints) -> float:
        """The negatives are the batch's distinct titles, with random ones so that unclicked ads take part.

        A popular title is a negative more often, so it gains little by its popularity. That is left
        uncorrected: counters know popularity, and on a news log the correction lowered the in-hit AUC.
        """
        clicks = self.clicks
        extra = self.rng.choice(clicks.pool, ceil(len(rows) / 4))
        contexts, context = np.unique(clicks.context[rows], return_inverse=True)
        titles, title = np.unique(np.concatenate([clicks.title[rows], extra]), return_inverse=True)

        def loss_of(vectors: Tensor) -> Tensor:
            left, right = vectors.split([len(contexts), len(titles)])
            logits = (self.settings.gamma * functional.embedding(tensor(context), left)) @ right.T
            return self._loss(logits, title[: len(rows)], rows)

        return self.network.step(np.concatenate([contexts, titles]), loss_of)

    def _separate_step(self, rows: Ints) -> float:
        """Each click has negatives of its own; one that repeats the clicked title is masked."""
        clicks = self.clicks
        negatives = clicks.negatives(rows, self.settings.negatives_per_click, self.rng)
        table = np.column_stack([clicks.context[rows], clicks.title[rows], negatives])
        texts, places = np.unique(table, return_inverse=True)
        mask = np.where(table[:, 1:] == table[:, 1:2], -np.inf, 0).astype(np.float32)
        mask[:, 0] = 0

        def loss_of(vectors: Tensor) -> Tensor:
            picked = functional.embedding(tensor(places), vectors)  # unlike indexing, repeatable on a GPU
            logits = self.settings.gamma * (picked[:, :1] * picked[:, 1:]).sum(dim=2) + tensor(mask)
            return self._loss(logits, np.zeros(len(rows), np.int64), rows)

        return self.network.step(texts, loss_of)

    def _loss(self, logits: Tensor, right: Ints, rows: Ints) -> Tensor:
        losses = functional.cross_entropy(logits, tensor(right), reduction="none")
        return (losses * tensor(self._weights[rows])).mean()
