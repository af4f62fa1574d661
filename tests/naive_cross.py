"""DeepWordMatch's network as it is usually written, with the whole cross in memory: the plain reference."""

import torch
from torch.nn import functional


def naive_logits(weights, contexts, ads):
    """`weights` is a network's `state_dict`, and the sides are (pairs, positions, channels)."""

    def kernel(name):
        return weights[f"{name}.linear.weight"].unflatten(1, (3, -1)).transpose(1, 2)

    def convolve(x, name):
        return functional.conv1d(x, kernel(name), weights.get(f"{name}.linear.bias"), padding=1)

    def block(x, name, first):
        for layer in f"{name}.{first}", f"{name}.{first + 1}":
            norm = (
                weights[f"{layer}.norm.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
            )
            x = functional.batch_norm(convolve(x, layer), *norm).relu()
        return x

    def pool(x, size):
        return functional.max_pool1d(x, size, ceil_mode=True)

    left = block(convolve(contexts.transpose(1, 2), "context_side.0"), "context_side", 1)
    right = pool(block(convolve(ads.transpose(1, 2), "ad_side.0"), "ad_side", 1), 2)
    cross = torch.cat(
        [left.repeat_interleave(right.shape[2], dim=2), right.repeat(1, 1, left.shape[2])], dim=1
    )
    bias = weights["context_half.linear.bias"] + weights["ad_half.linear.bias"]
    x = functional.conv1d(
        cross, torch.cat([kernel("context_half"), kernel("ad_half")], dim=1), bias, padding=1
    )
    x = pool(block(pool(block(pool(x.relu(), 4), "top", 0), 4), "top", 3), 4).transpose(1, 2).flatten(1)
    for layer in 7, 9:
        x = functional.linear(x, weights[f"top.{layer}.weight"], weights[f"top.{layer}.bias"]).relu()
    return functional.linear(x, weights["top.11.weight"], weights["top.11.bias"])[:, 0]


@torch.no_grad()
def randomize(network):
    """Moves every weight and batch norm off its start, so that each one matters to the logit."""
    generator = torch.Generator().manual_seed(0)
    for value in network.state_dict().values():
        if value.is_floating_point():
            value += (0.2 * torch.rand(value.shape, generator=generator) - 0.1).to(value.device)
    return network.eval()
