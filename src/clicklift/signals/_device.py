"""Where torch computes."""

from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray


@cache
def device() -> torch.device:
    """The GPU if there is one. An empty CUDA_VISIBLE_DEVICES hides it."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def tensor(array: NDArray[Any]) -> torch.Tensor:
    """The array on that device. On the CPU they share their memory."""
    return torch.from_numpy(array).to(device())
