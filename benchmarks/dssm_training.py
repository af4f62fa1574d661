"""Trains DSSM on a simulated log: the fast path against plain torch, then inputs and negatives compared.

    python benchmarks/dssm_training.py [--rows N] [--ads M] [--passes P] [--only speed|variants]

The plain model is a dense EmbeddingBag with Adam, batches of 1,024 and 4 random negatives for each click. It
has the same inputs, layers, start and gamma, and the best of three rates for its first layer. Times are wall
times of the training steps alone. The error is the share of the newest 15% of the log's clicks on which a
model picks the wrong title among 5.
"""

import argparse
import tempfile
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import torch
from scipy.sparse import csr_array
from torch import nn

from clicklift.data.fields import HIT, WEIGHT
from clicklift.data.pairs import Pairs
from clicklift.data.split import time_at_share
from clicklift.evaluation.metrics import in_hit_auc
from clicklift.signals._training import learn
from clicklift.signals.dssm.clicks import Clicks, wrong_title_rate
from clicklift.signals.dssm.settings import DssmSettings
from clicklift.signals.dssm.signal import WRONG_TITLE, Dssm
from clicklift.signals.dssm.tower import Tower, token_counts
from clicklift.signals.dssm.training import Trainer
from clicklift.signals.protocol import score_pairs
from clicklift.simulator.world import World
from clicklift.text.sparse import concatenate
from logs import simulated_log

CLICKS_BETWEEN_CHECKS = 8192


class Plain(nn.Module):
    def __init__(self, tower, clicks, counts, rng, rate):
        super().__init__()
        self.gamma, self.clicks, self.rng = tower.settings.gamma, clicks, rng
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        inputs = concatenate([tower.inputs(batch) for batch in counts])
        self.inputs = csr_array((inputs.values, inputs.keys, inputs.offsets))
        self.bag = nn.EmbeddingBag.from_pretrained(
            torch.tensor(tower.parameters[0]), freeze=False, mode="sum"
        )
        self.bias = nn.Parameter(torch.tensor(tower.parameters[1]))
        self.layers = nn.ModuleList(nn.Linear(*shape) for shape in pairwise(tower.settings.layers))
        for layer, weights in zip(self.layers, tower.parameters[2::2], strict=True):
            layer.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.zeros(weights.shape[1])})
        self.to(self.device)
        upper = [self.bias, *self.layers.parameters()]
        self.optimizer = torch.optim.Adam([{"params": self.bag.parameters(), "lr": rate}, {"params": upper}])

    def forward(self, texts):
        rows = self.inputs[texts]
        parts = (
            torch.from_numpy(part).to(self.device) for part in (rows.indices, rows.indptr[:-1], rows.data)
        )
        hidden = torch.tanh(self.bag(*parts) + self.bias)
        for layer in self.layers:
            hidden = torch.tanh(layer(hidden))
        return nn.functional.normalize(hidden)

    @torch.no_grad()
    def encode(self, texts):
        return self(texts).cpu().numpy()

    def learn(self, rows):
        for batch in np.array_split(rows, -(-len(rows) // 1024)):
            negatives = self.clicks.negatives(batch, 4, self.rng)
            texts = np.column_stack([self.clicks.context[batch], self.clicks.title[batch], negatives])
            vectors = self(texts.ravel()).view(*texts.shape, -1)
            logits = self.gamma * (vectors[:, :1] * vectors[:, 1:]).sum(dim=2)
            loss = -logits.log_softmax(dim=1)[:, 0].mean()
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        return loss.item()


def learning_curve(teach, encode, clicks, passes):
    """Rows of (clicks learned, seconds, error)."""
    rng, end = np.random.default_rng(0), int(0.85 * len(clicks))
    judged = rng.permutation(np.arange(end, len(clicks)))[:10_000]
    order = np.concatenate([rng.permutation(end) for _ in range(passes)])
    curve, seconds = [], 0.0
    for start in range(0, len(order), CLICKS_BETWEEN_CHECKS):
        rows, before = order[start : start + CLICKS_BETWEEN_CHECKS], time.perf_counter()
        teach(rows)
        seconds += time.perf_counter() - before
        curve.append((start + len(rows), seconds, wrong_title_rate(clicks, judged, encode)))
    return np.array(curve)


def compare_speed(log, passes):
    settings, rng = DssmSettings(), np.random.default_rng(0)
    clicks = Clicks.read(log, ["title"], settings)
    counts = list(token_counts(clicks.texts, settings))
    tower = Tower.start(counts, settings, rng)

    def early_error(rate):
        trial, rows = Plain(tower, clicks, counts, rng, rate), rng.permutation(len(clicks) // 2)
        trial.learn(rows[: 2 * CLICKS_BETWEEN_CHECKS])
        return wrong_title_rate(clicks, rows[-3000:], trial.encode)

    adam_rate = min((0.003, 0.03, 0.1), key=early_error)
    plain, fast = Plain(tower, clicks, counts, rng, adam_rate), Trainer(tower, clicks, counts, rng)
    curves = {
        "plain": learning_curve(plain.learn, plain.encode, clicks, passes),
        "clicklift": learning_curve(
            partial(learn, fast, batch_size=settings.batch_size), fast.network.encode, clicks, passes
        ),
    }
    common = max(curve[:, 2].min() for curve in curves.values())
    print(f"{len(clicks):,} simulated clicks, {len(tower.parameters[0]):,} inputs, {passes} passes")
    print(f"Adam's rate on the EmbeddingBag: {adam_rate}")
    print(f"\n| trainer | clicks/s | lowest error | seconds to an error of {common:.2%} |\n{'| --- ' * 4}|")
    figures = []
    for name, curve in curves.items():
        rate, seconds = curve[-1, 0] / curve[-1, 1], curve[curve[:, 2] <= common][0, 1]
        print(f"| {name} | {rate:,.0f} | {curve[:, 2].min():.2%} | {seconds:.1f} |")
        figures.append(np.array([rate, 1 / seconds]))
    print("\n{:.1f} times the clicks/s; {:.1f} times as fast to equal error".format(*figures[1] / figures[0]))


def measure_variant(log, words, negatives):
    """Prints a row: the error against the variant's own kind of negatives, and the in-hit AUC."""
    cut = time_at_share(log, 0.85)
    signal = Dssm.fit(log.window(end=cut), DssmSettings(words=words, negatives=negatives), seed=0)
    holdout = log.window(start=cut)
    rows = pl.concat(holdout.partitions())
    cosines = score_pairs(signal, Pairs.of(rows, log.fields))[0]
    auc = in_hit_auc(cosines, rows["clicks"], rows[WEIGHT], hit=rows[HIT])
    error = signal.diagnose(holdout).figures[WRONG_TITLE]
    print(f"| trigrams{' and words' * words} | {negatives} | {error:.2%} | {auc:.3f} |", flush=True)


def compare_variants(log):
    print(f"\n| inputs | negatives | wrong title among 5 of those | in-hit AUC |\n{'| --- ' * 4}|")
    for negatives in "random", "same_hit":
        for words in False, True:
            measure_variant(log, words, negatives)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--ads", type=int, default=30_000)
    parser.add_argument("--passes", type=int, default=1, help="of the speed comparison")
    parser.add_argument("--only", choices=["speed", "variants"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = simulated_log(World(arguments.ads, seed=0), arguments.rows, Path(folder))
        if arguments.only != "variants":
            compare_speed(log, arguments.passes)
        if arguments.only != "speed":
            compare_variants(log)


if __name__ == "__main__":
    main()
