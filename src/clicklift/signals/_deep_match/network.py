"""The convolutional network over all pairs of a context's and an ad's positions.

Sequences are (texts, positions, channels), and a convolution is one matrix product, which is fast in double
precision too.
"""

from copy import deepcopy
from functools import cache
from math import ceil
from typing import Any, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_linear_bn_eval

from clicklift.arrays import Arrays, Doubles, Floats, Ints
from clicklift.signals._device import device, tensor

_NARROW, _WIDE, _DENSE = 64, 128, 256
_AD_POOL, _POOL = 2, 4
_NOISE = 0.1


class Convolution(nn.Module):
    """Of kernel 3, keeping the length. A normalized one ends in batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, normalized: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(3 * inputs, outputs, bias=not normalized)
        self.norm: nn.Module | None = nn.BatchNorm1d(outputs) if normalized else None

    def forward(self, sequences: Tensor) -> Tensor:
        padded = functional.pad(sequences, (0, 0, 1, 1))
        windows = torch.cat([padded[:, :-2], padded[:, 1:-1], padded[:, 2:]], dim=2)
        outputs = self.linear(windows.flatten(0, 1))
        return (self.norm(outputs).relu_() if self.norm else outputs).unflatten(0, sequences.shape[:2])


class Pool(nn.Module):
    """The maximum of every few positions, rounding up. Its inputs are never negative."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, sequences: Tensor) -> Tensor:
        padded = functional.pad(sequences, (0, 0, 0, -sequences.shape[1] % self.size))
        return padded.unflatten(1, (-1, self.size)).amax(dim=2)


class Network(nn.Module):
    """`lengths` are the context's and the ad's, in tokens."""

    def __init__(self, dimensions: int, lengths: tuple[int, int]) -> None:
        super().__init__()
        self.grid = lengths[0], ceil(lengths[1] / _AD_POOL)
        self.context_side = nn.Sequential(Convolution(dimensions, _NARROW, False), *_block(_NARROW, _NARROW))
        self.ad_side = deepcopy(self.context_side).append(Pool(_AD_POOL))
        self.context_half = Convolution(_NARROW, _NARROW, False)
        self.ad_half = Convolution(_NARROW, _NARROW, False)
        self.top = nn.Sequential(
            *(*_block(_NARROW, _WIDE), Pool(_POOL)),
            *(*_block(_WIDE, _WIDE), Pool(_POOL)),
            nn.Flatten(),
            *(nn.Linear(ceil(self.grid[0] * self.grid[1] / _POOL**3) * _WIDE, _DENSE), nn.ReLU()),
            *(nn.Linear(_DENSE, _DENSE), nn.ReLU()),
            nn.Linear(_DENSE, 1),
        )

    def forward(self, contexts: Tensor, ads: Tensor, context: Tensor, ad: Tensor) -> Tensor:
        """The logit of `contexts[context[i]]` with `ads[ad[i]]`, both given as their tokens' vectors.

        The cross is every context position joined to every ad position, context by context. Its convolution
        is linear in each half, and a half takes few distinct values, so those are made apart and added.
        """
        left = self.context_half(self.context_side(contexts).repeat_interleave(3, dim=1))
        right = self.ad_half(self.ad_side(ads).repeat(1, 2, 1))
        left_places, right_places = map(tensor, _places(*self.grid))
        cross = functional.embedding(context[:, None] * left.shape[1] + left_places, left.flatten(0, 1))
        cross += functional.embedding(ad[:, None] * right.shape[1] + right_places, right.flatten(0, 1))
        return self.top(cross.unflatten(1, (-1, _POOL)).amax(dim=2).relu())[:, 0]

    def to_arrays(self) -> Arrays:
        return {name: value.cpu().numpy().copy() for name, value in self.state_dict().items()}

    @classmethod
    def seeded(cls, dimensions: int, lengths: tuple[int, int], seed: int) -> Self:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            network = cls(dimensions, lengths)
            network._start_as_a_matcher()
        return network.to(device())

    @classmethod
    def from_arrays(cls, arrays: Arrays, dimensions: int, lengths: tuple[int, int]) -> Self:
        network = cls.seeded(dimensions, lengths, 0)
        network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
        return network.eval()

    @torch.no_grad()
    def _start_as_a_matcher(self) -> None:
        """Both sides pass each word through alike, the cross subtracts, and the next layer adds that up.

        So the distance between two words is there from the first step. From random weights, it takes more
        clicks than most logs have to learn that a word matches itself.
        """
        first, *others = (cast(Convolution, module).linear for module in self.context_side)
        for linear in first, *others, self.ad_half.linear:
            middle = linear.weight.mul_(_NOISE).chunk(3, dim=1)[1]
            middle += (
                nn.init.orthogonal_(torch.empty(middle.shape)) if linear is first else torch.eye(_NARROW)
            )
        self.ad_side[:-1].load_state_dict(self.context_side.state_dict())
        self.context_half.linear.weight.copy_(-self.ad_half.linear.weight)
        sums = torch.randn(_WIDE, 3).repeat_interleave(_NARROW, dim=1)
        cast(Convolution, self.top[0]).linear.weight.mul_(0.3).add_(sums, alpha=0.03)
        for zeros in *self.top[-1].parameters(), self.context_half.linear.bias, self.ad_half.linear.bias:
            zeros.zero_()


class Scorer:
    """A trained network in double precision, with each batch norm folded into its convolution."""

    def __init__(self, network: Network, vectors: Floats) -> None:
        self._network, self._vectors = deepcopy(network).eval().double(), vectors
        for module in [*self._network.modules()]:
            if isinstance(module, Convolution) and isinstance(module.norm, nn.BatchNorm1d):
                module.linear, module.norm = fuse_linear_bn_eval(module.linear, module.norm), nn.Identity()
        positions = 1 << 20 if device().type == "cuda" else 1 << 13  # a CPU is fastest within its cache
        self._batch_size = ceil(positions / (network.grid[0] * network.grid[1]))

    @torch.inference_mode()
    def logits(self, contexts: NDArray[Any], ads: NDArray[Any], context: Ints, ad: Ints) -> Doubles:
        """`contexts` and `ads` hold rows of the vectors."""
        logits = np.empty(len(context))
        for start in range(0, len(logits), self._batch_size):
            batch = slice(start, start + self._batch_size)
            (lefts, left), (rights, right) = (np.unique(r[batch], return_inverse=True) for r in (context, ad))
            sides = (tensor(self._vectors[tokens]).double() for tokens in (contexts[lefts], ads[rights]))
            logits[batch] = self._network(*sides, tensor(left), tensor(right)).cpu().numpy()
        return logits


def _block(inputs: int, outputs: int) -> tuple[Convolution, Convolution]:
    return Convolution(inputs, outputs), Convolution(outputs, outputs)


@cache
def _places(rows: int, columns: int) -> tuple[Ints, Ints]:
    """Where each position of the cross finds its two halves; the last is repeated to fill the last pool.

    A context position is convolved as the first, a middle and the last of its repeats. The ad is convolved
    twice in a row, which gives the cross's two ends and the seam between one repeat and the next.
    """
    size = rows * columns
    place = np.arange(ceil(size / _POOL) * _POOL).clip(max=size - 1)
    row, column = np.divmod(place, columns)
    second_copy = ((column == 0) & (place > 0)) | (place == size - 1)
    return 3 * row + (column > 0) + (column == columns - 1), column + columns * second_copy
