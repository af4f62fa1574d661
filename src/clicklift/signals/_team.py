"""The processes that train one network together under torch.distributed. Without a group, one is alone.

Every member holds the same network and draws the same batches, and computes a part of each.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, distributed

from clicklift.signals._device import device


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def share(count: int) -> slice:
    """This member's part of so many rows: every `size()`-th."""
    return slice(distributed.get_rank() if distributed.is_initialized() else 0, count, size())


def whole(part: Tensor, count: int) -> Tensor:
    """All `count` rows, from each member's `share` of them. Gradients flow back to the own part."""
    if size() == 1:
        return part
    rows = part.new_zeros((count, *part.shape[1:]))
    rows[share(count)] = part.detach()
    distributed.all_reduce(rows)
    rows[share(count)] = part
    return rows


def add_up(tensors: Sequence[Tensor]) -> None:
    """Replaces each tensor by its sum over the members, in one exchange."""
    if size() > 1:
        distributed.all_reduce(sums := torch.cat([each.flatten() for each in tensors]))
        for each, summed in zip(tensors, sums.split([each.numel() for each in tensors]), strict=True):
            each.copy_(summed.view(each.shape))


def agreed(value: float) -> float:
    """The first member's value. Members that decided by their own could stop at different steps."""
    if size() == 1:
        return value
    distributed.broadcast(sent := torch.tensor(value, dtype=torch.float64, device=device()), src=0)
    return sent.item()
