"""Scores a request's pairs with DeepWordMatch and with the naive cross, on one core or on the GPU.

    python benchmarks/cross.py

Both have the same random weights and read the same random words: one context and 1,000 ads. The naive network
builds the whole cross in plain torch, and takes the best of a few batch sizes. clicklift computes in double
precision, so that a pair's score depends on neither its batch nor its device. Times are wall times.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

from clicklift.signals._deep_match.network import Network, Scorer
from clicklift.signals._device import device, tensor

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from naive_cross import naive_logits, randomize

PAIRS, WORDS, DIMENSIONS = 1000, 20_000, 50


def best_of(calls):
    """The pairs a second of the fastest call, and the last one's logits."""
    times = []
    for call in calls:
        start = time.perf_counter()
        logits = call()
        times.append(time.perf_counter() - start)
    return PAIRS / min(times), logits


@torch.inference_mode()
def naive(network, vectors, context, ads, dtype, size):
    weights = {name: value.to(device(), dtype) for name, value in network.state_dict().items()}
    table = tensor(vectors).to(dtype)
    parts = (table[batch] for batch in tensor(ads).split(size))
    return (
        torch.cat([naive_logits(weights, table[tensor(context)].expand(len(a), -1, -1), a) for a in parts])
        .cpu()
        .numpy()
    )


def compare(lengths):
    rng = np.random.default_rng(0)
    network = randomize(Network.seeded(DIMENSIONS, lengths, seed=0))
    vectors = rng.normal(0, DIMENSIONS**-0.5, (WORDS, DIMENSIONS)).astype(np.float32)
    context, ads = rng.integers(WORDS, size=(1, lengths[0])), rng.integers(WORDS, size=(PAIRS, lengths[1]))
    scorer, first, each = Scorer(network, vectors), np.zeros(PAIRS, np.int64), np.arange(PAIRS)
    ours, found = best_of([lambda: scorer.logits(context, ads, first, each)] * 3)
    cells = [f"{lengths[0]} × {lengths[1]}", f"{ours:,.0f}"]
    for dtype, tolerance in (torch.float32, 1e-3), (torch.float64, 1e-9):
        theirs, expected = best_of(
            lambda size=size, dtype=dtype: naive(network, vectors, context, ads, dtype, size)
            for size in (16, 64, 250, 1000)[: 3 + torch.cuda.is_available()]
        )
        np.testing.assert_allclose(found, expected, atol=tolerance * expected.std())
        cells.append(f"{theirs:,.0f} ({ours / theirs:.1f}×)")
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    print(
        f"| words | clicklift, pairs/s | naive, single precision | naive, double precision |\n{'| --- ' * 4}|"
    )
    compare((30, 30))
    compare((6, 19))
