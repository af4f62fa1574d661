"""FTRL-Proximal (McMahan et al., KDD 2013) over pairs whose features are made on the fly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clicklift.arrays import Doubles, Floats, Ints, kernel
from clicklift.hashing import combine
from clicklift.text.sparse import Sparse

NO_BLOCK = -1
PARTS = 4
OTHER, CONTEXT_TEXT, AD_TEXT, CROSSED_TEXT = range(PARTS)
"""The parts of a logit. The first is all that involves no text."""

BIAS, INFORMATION, CENTRE = 0, 1, 2
"""Places in `Learner.level`. There is a centre for each part."""

_MEMORY = 300.0  # the bias and the centres follow about this many of the newest clicks
STRONG = 4.0  # the value of the position and of a match, whose effects are too large for the usual L2


class Side(NamedTuple):
    """Contexts or ads as sparse vectors in blocks. Block b of row r starts at `offsets[r] + bounds[r, b]`."""

    keys: Ints
    values: Floats
    offsets: Ints
    bounds: NDArray[np.int32]  # (rows, blocks + 1)


class Learner(NamedTuple):
    sums: Floats  # (weights, 2): FTRL's z, and the root of its n
    level: Doubles
    rate: np.float32
    l1: np.float32
    l2: np.float32


class Outcomes(NamedTuple):
    clicks: Doubles
    weight: Doubles
    spread: Doubles  # dispersion × (impressions - 1)
    position: Ints  # a key


def side_of(blocks: Sequence[Sparse], rows: int) -> Side:
    """Puts each row's blocks next to each other."""
    bounds = np.zeros((rows, len(blocks) + 1), np.int32)
    offsets = sum((block.offsets for block in blocks), np.zeros(rows + 1, np.int64))
    side = Side(np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.float32), offsets, bounds)
    for number, block in enumerate(blocks):
        _place(*block, number, side.keys, side.values, offsets, bounds)
    return side


@kernel
def _place(
    keys: Ints,
    values: Floats,
    offsets: Ints,
    block: int,
    all_keys: Ints,
    all_values: Floats,
    all_offsets: Ints,
    bounds: NDArray[np.int32],
) -> None:
    for row in range(len(bounds)):
        shift = all_offsets[row] + bounds[row, block] - offsets[row]
        for i in range(offsets[row], offsets[row + 1]):
            all_keys[i + shift], all_values[i + shift] = keys[i], values[i]
        bounds[row, block + 1] = bounds[row, block] + offsets[row + 1] - offsets[row]


@kernel
def _room(terms: Ints) -> int:
    """A bound on the features of a pair, with one to spare for its position."""
    room = 1
    for term in range(len(terms)):
        room += terms[term, 4]
    return room


@kernel
def _expand(
    contexts: Side, ads: Side, terms: Ints, context: int, ad: int, keys: Ints, values: Floats, bounds: Ints
) -> None:
    """Writes a pair's features, those of term t from `bounds[t]` up to `bounds[t + 1]`.

    A row of `terms` is a context block, an ad block, a salt, a part and a bound on its features. With both
    blocks it is their cross, plus one feature that all equal keys share, so that unseen words can match too.
    """
    size = np.uint64(0)
    one = np.uint64(1)  # unsigned indexes spare numba's check for negative ones
    for term in range(len(terms)):
        left, right, salt = terms[term, 0], terms[term, 1], terms[term, 2]
        first = last = np.uint64(0)
        if left != NO_BLOCK:
            first = np.uint64(contexts.offsets[context] + contexts.bounds[context, left])
            last = np.uint64(contexts.offsets[context] + contexts.bounds[context, left + 1])
        if right == NO_BLOCK:
            for i in range(first, last):
                keys[size], values[size] = salt ^ contexts.keys[i], contexts.values[i]
                size += one
        else:
            start = np.uint64(ads.offsets[ad] + ads.bounds[ad, right])
            end = np.uint64(ads.offsets[ad] + ads.bounds[ad, right + 1])
            if left == NO_BLOCK:
                for j in range(start, end):
                    keys[size], values[size] = salt ^ ads.keys[j], ads.values[j]
                    size += one
            else:
                match = np.float32(0)
                for i in range(first, last):
                    key, value = contexts.keys[i], contexts.values[i]
                    salted = combine(salt, key)
                    for j in range(start, end):
                        keys[size], values[size] = salted ^ ads.keys[j], value * ads.values[j]
                        if key == ads.keys[j]:
                            match += values[size]
                        size += one
                keys[size], values[size] = salt, STRONG * match
                size += one
        bounds[term + 1] = size


@kernel
def _add_parts(terms: Ints, bounds: Ints, weights: Floats, values: Floats, parts: Floats) -> None:
    parts[:] = 0
    for term in range(len(terms)):
        total = np.float32(0)
        for i in range(np.uint64(bounds[term]), np.uint64(bounds[term + 1])):
            total += weights[i] * values[i]
        parts[terms[term, 3]] += total


@kernel
def _weight(
    z: np.float32, root: np.float32, per_rate: np.float32, l1: np.float32, l2: np.float32
) -> np.float32:
    return (min(max(z, -l1), l1) - z) / (root * per_rate + l2)


@kernel
def weights_of(learner: Learner) -> Floats:
    weights, per_rate = np.empty(len(learner.sums), np.float32), np.float32(1) / learner.rate
    for i in range(len(weights)):
        weights[i] = _weight(learner.sums[i, 0], learner.sums[i, 1], per_rate, learner.l1, learner.l2)
    return weights


@kernel
def learn(
    learner: Learner, contexts: Side, ads: Side, terms: Ints, context: Ints, ad: Ints, outcomes: Outcomes
) -> Doubles:
    """One pass over the pairs, in place. Returns the CTR predicted for each just before it was learned.

    The gradient of a row is `(weight × p - clicks) / (1 + spread × p × (1 - p))`, that of an overdispersed
    binomial. The bias takes Newton steps with a short memory, so that drift stays out of the weights.
    """
    level, l1, l2, per_rate = learner.level, learner.l1, learner.l2, np.float32(1) / learner.rate
    cells, mask = learner.sums.reshape(-1).view(np.uint64), np.uint64(len(learner.sums) - 1)
    room = _room(terms)
    keys, values, weights = np.empty(room, np.int64), np.empty(room, np.float32), np.empty(room, np.float32)
    # A pair's sums are copied out and back, which lets the arithmetic in between vectorize.
    copies: NDArray[np.uint64] = np.empty(room, np.uint64)
    sums = copies.view(np.float32)
    bounds, parts = np.zeros(len(terms) + 1, np.int64), np.empty(PARTS, np.float32)
    predicted = np.empty(len(context))
    for pair in range(len(context)):
        _expand(contexts, ads, terms, context[pair], ad[pair], keys, values, bounds)
        end = bounds[-1]
        keys[end], values[end] = outcomes.position[pair], STRONG * (outcomes.position[pair] != 0)
        for i in range(end + 1):
            copies[i] = cells[np.uint64(keys[i]) & mask]
        for i in range(end + 1):
            weights[i] = _weight(sums[2 * i], sums[2 * i + 1], per_rate, l1, l2)
        _add_parts(terms, bounds, weights, values, parts)
        logit = level[BIAS] + weights[end] * values[end]
        for part in range(PARTS):
            logit += parts[part]
        p = predicted[pair] = 1 / (1 + np.exp(-min(max(logit, -30.0), 30.0)))

        trust = 1 / (1 + outcomes.spread[pair] * p * (1 - p))
        gradient = trust * (outcomes.weight[pair] * p - outcomes.clicks[pair])
        curvature = trust * outcomes.weight[pair] * p * (1 - p)
        level[INFORMATION] = min(level[INFORMATION], _MEMORY) + curvature
        level[BIAS] -= min(max(gradient / level[INFORMATION], -1.0), 1.0)
        for part in range(PARTS):
            level[CENTRE + part] += (parts[part] - level[CENTRE + part]) * (curvature / level[INFORMATION])
        for i in range(end + 1):
            step, root = np.float32(gradient) * values[i], sums[2 * i + 1]
            new_root = np.sqrt(root * root + step * step)
            sums[2 * i] += step - (new_root - root) * per_rate * weights[i]
            sums[2 * i + 1] = new_root
        for i in range(end + 1):
            cells[np.uint64(keys[i]) & mask] = copies[i]
    return predicted
