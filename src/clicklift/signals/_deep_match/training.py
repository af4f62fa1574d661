"""What a training step of the pair models lowers."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from clicklift.arrays import Arrays, Floats, Ints
from clicklift.evaluation.metrics import auc
from clicklift.signals import _team
from clicklift.signals._deep_match.inputs import Examples
from clicklift.signals._deep_match.network import Network
from clicklift.signals._device import device, tensor

_MEMORY = 0.995  # of the running average of the weights, once training is well under way
_VECTOR_RATE = 8  # times the network's, since a word is in few batches
_ROWS_AT_ONCE = 256


class _Model(nn.Module):
    def __init__(self, network: Network, vectors: Floats, tuned: bool) -> None:
        super().__init__()
        self.network = network
        self.vectors = nn.Embedding.from_pretrained(tensor(vectors).clone(), freeze=not tuned, padding_idx=0)

    def forward(self, examples: Examples, rows: Ints) -> Tensor:
        sides = (self.vectors(tensor(tokens[rows])) for tokens in (examples.contexts, examples.ads))
        each = torch.arange(len(rows), device=device())
        return self.network(*sides, each, each)


class Trainer:
    """Lowers the cross-entropy of clicks against as many non-clicks, drawn afresh for every batch.

    The logit is thus the log-odds of a click less those of the log at that time. What is judged and kept is
    a running average of the weights, which does the work of a falling learning rate.
    """

    error_name = "1 − AUC"

    def __init__(
        self,
        network: Network,
        vectors: Floats,
        tuned: bool,
        examples: Examples,
        learning_rate: float,
        rng: np.random.Generator,
    ) -> None:
        self._examples, self._rng, self._steps = examples, rng, 0
        self._clicked = np.flatnonzero(examples.clicks)
        self._weights = (examples.clicks / examples.clicks[self._clicked].mean()).astype(np.float32)
        self._model = _Model(network, vectors, tuned).train()
        self._average = deepcopy(self._model).eval()
        self._kept = deepcopy(self._average)
        groups = [
            {"params": network.parameters()},
            {"params": self._model.vectors.parameters(), "lr": _VECTOR_RATE * learning_rate},
        ]
        self._optimizer = torch.optim.Adam(groups, learning_rate, fused=True)
        self.hits = examples.hits[self._clicked]

    def step(self, clicks: Ints) -> float:
        batch = self._with_non_clicks(clicks, self._rng)
        # BatchNorm needs two rows from each member.
        own = _team.share(2 * len(clicks)) if len(clicks) >= _team.size() else slice(None)
        rows, labels, weights = (part[own].copy() for part in batch)
        self._steps += 1
        for module in self._model.modules():
            if isinstance(module, nn.BatchNorm1d):  # its start values would linger through a short training
                module.momentum = max(0.1, 1 / self._steps)
        logits = self._model(self._examples, rows)
        loss = functional.binary_cross_entropy_with_logits(logits, tensor(labels), tensor(weights))
        self._optimizer.zero_grad()
        (loss / _team.size()).backward()
        _team.add_up([each.grad for each in self._model.parameters() if each.grad is not None])
        self._optimizer.step()
        share = max(1 - _MEMORY, 9 / (self._steps + 8))
        states = (model.state_dict().values() for model in (self._average, self._model))
        for average, present in zip(*states, strict=True):
            if average.is_floating_point():
                average.lerp_(present, share)
        return loss.item()

    @torch.no_grad()
    def error(self, clicks: Ints) -> float:
        rows, labels, weights = self._with_non_clicks(clicks, np.random.default_rng(0))
        parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
        logits = torch.cat([self._average(self._examples, part) for part in parts])
        return _team.agreed(1 - auc(logits.cpu().numpy(), labels * weights, weights))

    def keep(self) -> None:
        self._kept.load_state_dict(self._average.state_dict())

    def restore(self) -> None:
        for model in self._model, self._average:
            model.load_state_dict(self._kept.state_dict())

    def result(self) -> tuple[Arrays, Floats]:
        """The network's arrays and the vectors that were kept."""
        return self._kept.network.to_arrays(), self._kept.vectors.weight.detach().cpu().numpy()

    def _with_non_clicks(self, clicks: Ints, rng: np.random.Generator) -> tuple[Ints, Floats, Floats]:
        """Rows, labels and weights."""
        rows = self._clicked[clicks]
        both = np.concatenate([rows, self._examples.non_clicks_near(rows, rng)])
        return both, np.array([1, 0], np.float32).repeat(len(rows)), np.tile(self._weights[rows], 2)
