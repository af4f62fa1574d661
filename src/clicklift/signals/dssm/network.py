"""The tower in torch: for training, and for catalogues on a GPU."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from clicklift.arrays import Doubles, Floats, Ints
from clicklift.signals import _team
from clicklift.signals._device import device, tensor
from clicklift.signals.dssm.tower import Tower, upper_layers
from clicklift.text.sparse import Sparse

EPSILON = 1e-8
"""Under Adagrad's root. It holds back a rare token's first steps, which would otherwise be full ones."""

DENSE_SHARE = 0.005
"""Adagrad moves a row by about the rate, and the later layers' weights are far smaller than the first's."""


def outputs_on_device(tower: Tower) -> Callable[[Floats], Doubles]:
    """`Tower.outputs`, computed by torch."""
    parameters = [tensor(array).double() for array in tower.parameters[1:]]
    return lambda first: upper_layers(tensor(first).double(), parameters, torch.tanh).cpu().numpy()


class Network:
    """A copy of a tower's parameters on the GPU if there is one, and the inputs of the texts to learn from.

    Autograd starts at the first layer's output. That layer is updated by hand, in place and only in the rows
    that the batch uses, so a step costs the same whatever the size of the vocabulary.
    """

    def __init__(self, tower: Tower, inputs: Sparse) -> None:
        self._tower = tower
        shape = len(inputs.offsets) - 1, len(tower.parameters[0])
        self._inputs = csr_array((inputs.values, inputs.keys, inputs.offsets), shape=shape)
        self._parameters = [torch.tensor(array, device=device()) for array in tower.parameters]
        self._squares = [torch.tensor(array, device=device()) for array in tower.squares]
        for parameter in self._parameters[1:]:
            parameter.requires_grad_()

    @torch.no_grad()
    def encode(self, texts: Ints) -> Floats:
        """The unit vectors of the texts with these numbers."""
        return self._upper_layers(self._product(self._inputs[texts], self._parameters[0])).cpu().numpy()

    def step(self, texts: Ints, loss_of: Callable[[Tensor], Tensor]) -> float:
        """Lowers `loss_of(the texts' unit vectors)` by one step, and returns what it was.

        Members of a team each encode a share of the texts and exchange the vectors, so that every title stays
        a negative for every click, and the step is the one that a single process would take.
        """
        inputs = self._inputs[texts]
        own = inputs[_team.share(len(texts))] if _team.size() > 1 else inputs
        first = self._product(own, self._parameters[0]).requires_grad_()
        loss = loss_of(_team.whole(self._upper_layers(first), len(texts)))
        first_gradient, *gradients = torch.autograd.grad(loss, [first, *self._parameters[1:]])
        first_gradient = _team.whole(first_gradient, len(texts))
        _team.add_up(gradients)
        transposed = inputs.T.tocsr()
        used = np.flatnonzero(np.diff(transposed.indptr))
        settings = self._tower.settings
        with torch.no_grad():
            gradient = self._product(transposed[used], first_gradient)
            self._update(0, tensor(used), gradient, settings.learning_rate)
            rate = settings.learning_rate * (DENSE_SHARE if settings.optimizer == "adagrad" else 1)
            for number, gradient in enumerate(gradients, start=1):
                self._update(number, torch.arange(len(gradient), device=device()), gradient, rate)
        return loss.item()

    @torch.no_grad()
    def keep(self) -> None:
        """Copies the present state into the tower."""
        for state, array in self._with_arrays():
            torch.from_numpy(array).copy_(state)

    @torch.no_grad()
    def restore(self) -> None:
        """Goes back to the state in the tower."""
        for state, array in self._with_arrays():
            state.copy_(torch.from_numpy(array))

    def _with_arrays(self) -> list[tuple[Tensor, Floats]]:
        arrays = [*self._tower.parameters, *self._tower.squares]
        return list(zip([*self._parameters, *self._squares], arrays, strict=True))

    def _product(self, sparse: csr_array, dense: Tensor) -> Tensor:
        keys, offsets = (
            tensor(part.astype(np.int64, copy=False)) for part in (sparse.indices, sparse.indptr)
        )
        weights = tensor(sparse.data)
        return functional.embedding_bag(keys, dense, offsets[:-1], mode="sum", per_sample_weights=weights)

    def _upper_layers(self, first: Tensor) -> Tensor:
        return functional.normalize(upper_layers(first, self._parameters[1:], torch.tanh))

    def _update(self, number: int, rows: Tensor, gradient: Tensor, rate: float) -> None:
        """SGD, or Adagrad with one sum of mean squared gradients for each row. `rows` are distinct."""
        if self._tower.settings.optimizer == "adagrad":
            squares = self._squares[number]
            squares[rows] += torch.linalg.vector_norm(gradient, dim=1).square_() / gradient.shape[1]
            gradient.mul_((squares[rows] + EPSILON).rsqrt_()[:, None])
        self._parameters[number].index_add_(0, rows, gradient, alpha=-rate)
