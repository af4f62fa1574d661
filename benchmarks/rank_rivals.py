"""The service with its kernels swapped for the usual libraries, as `RIVAL` says. `rank.py` starts it.

`plain` retrieves with SciPy, finds neighbours and runs DSSM in plain torch, and scores TF-IDF with SciPy and
the trees with LightGBM. `faiss` is the same with our Faiss index. Both keep our tokenizer, counters, linear
signal and precomputed ads, which favours them. `unlogged` is our service without the served log.
"""

import os
from functools import cache

import lightgbm
import numpy as np
import torch
from scipy.sparse import csc_array, csr_array, hstack

from clicklift.feedback.served import ServedLog
from clicklift.ranking.stack import Stack, sigmoid
from clicklift.retrieval import retriever
from clicklift.retrieval.neighbours import OnDevice
from clicklift.retrieval.postings import Postings
from clicklift.serving.service import Clicklift  # noqa: F401
from clicklift.signals import _lexical
from clicklift.signals._dense import unit
from clicklift.signals.dssm.signal import Dssm
from clicklift.signals.dssm.tower import Tower, token_counts, upper_layers

_built = {}


def once(key, build):
    """`build()`, done once for each array `key`."""
    if id(key) not in _built:
        _built[id(key)] = key, build()
    return _built[id(key)][1]


def scipy_top(postings, terms, weights, static, k, allowed=None, floor=-np.inf):
    def matrix():
        count = len(postings.column)
        listed = csc_array((postings.impacts, postings.ads, postings.starts), (len(static), count))
        order = np.where(postings.column < 0, np.arange(count), count + postings.column)
        return hstack([listed, csc_array(postings.columns.T)], "csc")[:, order].astype(np.float32)

    columns = once(postings.starts, matrix)[:, terms[terms >= 0]]
    sums, shared = columns @ weights[terms >= 0], np.zeros(len(static), bool)
    shared[columns.indices] = True
    ads = np.flatnonzero(shared & (sums >= floor) & (True if allowed is None else allowed))
    scores = sums[ads] + static[ads]
    best = np.argpartition(-scores, k)[:k] if len(ads) > k else np.arange(len(ads))
    return ads[best[np.argsort(-scores[best])]]


def scipy_dot(left, right, left_rows, right_rows):
    def matrix():
        keys, columns = np.unique(right.keys, return_inverse=True)
        return keys, csr_array((right.values, columns, right.offsets), (len(right.offsets) - 1, len(keys)))

    keys, ads = once(right.keys, matrix)
    query = np.zeros(len(keys), np.float32)
    places = np.searchsorted(keys, left.keys).clip(max=len(keys) - 1)
    known = keys[places] == left.keys
    query[places[known]] = left.values[known]
    return ads[right_rows] @ query


@torch.inference_mode()
def torch_encode(tower, texts):
    first, *rest = once(tower.parameters, lambda: [torch.from_numpy(array) for array in tower.parameters])
    keys, values, offsets = map(torch.from_numpy, tower.inputs(next(token_counts(texts, tower.settings))))
    sums = torch.nn.functional.embedding_bag(keys, first, offsets[:-1], mode="sum", per_sample_weights=values)
    return unit(upper_layers(sums, rest, torch.tanh).double().numpy())


@torch.inference_mode()
def torch_score(dssm, contexts, ads, context, ad):
    return (torch.from_numpy(ads["vectors"])[ad] @ torch.from_numpy(contexts["vectors"][0])).numpy()[None]


def lightgbm_predict(stack, features):
    raw = booster(stack.booster).predict(stack.layout.matrix(features).T, raw_score=True, num_threads=1)
    return sigmoid(stack.layout.offset.logits(features) + raw)


booster = cache(lambda text: lightgbm.Booster(model_str=text))

if os.environ["RIVAL"] == "unlogged":
    ServedLog.record = lambda *_: None
else:
    torch.set_num_threads(1)
    Postings.top, _lexical.dot, Stack.predict = scipy_top, scipy_dot, lightgbm_predict
    Tower.encode, Dssm.score = torch_encode, torch_score
    if os.environ["RIVAL"] == "plain":
        retriever.open_neighbours = lambda vectors, folder: OnDevice(torch.from_numpy(vectors))
