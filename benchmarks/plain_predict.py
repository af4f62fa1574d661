"""`clicklift predict` on pandas, plain torch, SciPy and LightGBM's predict. `speed.py` starts it.

    python benchmarks/plain_predict.py WORKSPACE LOG OUT

Each file is read with pandas, and each of its distinct texts is cut by regular expressions and encoded once.
Counters are found through pandas' indexes. It keeps clicklift's kernels for the hashed crosses of `linear`,
for counting tokens and for decaying counters, which favours it.
"""

import re
import sys
from functools import cache
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import torch
from scipy.sparse import csr_array

from clicklift.counters import table
from clicklift.counters.features import Found
from clicklift.counters.live import live_table
from clicklift.data import pairs
from clicklift.hashing import key_of
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.stack import sigmoid
from clicklift.registry.champion import champion
from clicklift.signals import _cosine, _lexical
from clicklift.signals._dense import unit
from clicklift.signals.dssm import tower
from clicklift.storage import Workspace
from clicklift.text import tokens

UNSPACED = "".join(f"{chr(start)}-{chr(end - 1)}" for start, end in tokens._UNSPACED_RANGES)
RUN = re.compile(rf"((?:(?=\w)[{UNSPACED}])+)|([^\W_{UNSPACED}]+)")


@cache
def keys_of_run(unspaced, spaced, letters):
    if unspaced:
        pairs = [unspaced[i : i + 2] for i in range(len(unspaced) - 1)]
        both = [token for each in zip(pairs, unspaced[1:], strict=True) for token in each]
        found = [unspaced[0], *both] if letters else pairs or [unspaced]
    elif letters and not (spaced.isascii() and spaced.isdigit()):
        found = [f"#{spaced}#"[i : i + 3] for i in range(len(spaced))]
    else:
        found = [f"#{spaced}#" if letters else spaced]
    return list(map(key_of, found))


def python_tokens(texts, letters):
    keys, offsets = [], [0]
    for text in texts.to_list():
        for run in RUN.findall(tokens.normalize(text or "")):
            keys += keys_of_run(*run, letters)
        offsets.append(len(keys))
    return tokens.Tokens(np.array(keys, np.int64), np.array(offsets))


@torch.inference_mode()
def torch_encode(network, texts):
    first, *rest = map(torch.from_numpy, network.parameters)
    vectors = []
    for counts in tower.token_counts(texts, network.settings):
        keys, values, offsets = map(torch.from_numpy, network.inputs(counts))
        sums = torch.nn.functional.embedding_bag(
            keys, first, offsets[:-1], mode="sum", per_sample_weights=values
        )
        vectors.append(unit(tower.upper_layers(sums, rest, torch.tanh).numpy()))
    return np.concatenate(vectors)


def torch_dots(left, right, left_rows, right_rows):
    left, right = torch.from_numpy(left), torch.from_numpy(right)
    parts = (slice(start, start + 8192) for start in range(0, len(left_rows), 8192))
    return torch.cat([(left[left_rows[p]] * right[right_rows[p]]).sum(1) for p in parts]).numpy()


def scipy_dot(left, right, left_rows, right_rows):
    columns, words = pd.factorize(np.concatenate([left.keys, right.keys]))
    contexts, ads = (
        csr_array((side.values, keys, side.offsets), (len(side.offsets) - 1, len(words)))
        for side, keys in zip((left, right), np.split(columns, [len(left.keys)]), strict=True)
    )
    return contexts[left_rows].multiply(ads[right_rows]).sum(axis=1).astype(np.float32)


def pandas_distinct(rows):
    numbers = rows.to_pandas().groupby(rows.columns, sort=False, dropna=False).ngroup().to_numpy()
    return rows[np.unique(numbers, return_index=True)[1]], numbers


def pandas_find(layers, keys, indexes={}):  # noqa: B006
    (layer,) = layers
    if id(layer) not in indexes:
        indexes[id(layer)] = pd.Index(layer.keys)
    return Found(layer.steps, layer.sums, indexes[id(layer)].get_indexer(keys))


def main(workspace, log, out):
    tokens._tokens, tower.Tower.encode, table.find = python_tokens, torch_encode, pandas_find
    tower.trigrams_and_words = lambda texts: tokens.Tokens(
        *tokens._interleave(*python_tokens(texts, True), *python_tokens(texts, False))
    )
    _cosine.dots, _lexical.dot = torch_dots, scipy_dot
    pairs.distinct = _cosine.distinct = pandas_distinct
    workspace = Workspace(workspace)
    bundle = Bundle.load(workspace.fetch(champion(workspace).bundle))
    counters, layout = live_table(workspace, bundle.schema.counters), bundle.stack.layout
    booster, fields = lightgbm.Booster(model_str=bundle.stack.booster), bundle.schema.fields
    Path(out).mkdir()
    for file in sorted(Path(log).glob("*.parquet")):
        rows = pd.read_parquet(file)
        typed = pl.from_pandas(rows.reindex(columns=["timestamp", *fields.all]))
        features = bundle.features(typed.cast(dict.fromkeys(fields.numeric, pl.Float64)), counters.features)
        raw = booster.predict(layout.matrix(features).T, raw_score=True)
        rows.assign(predicted_ctr=sigmoid(layout.offset.logits(features) + raw)).to_parquet(
            Path(out, file.name)
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
