"""Sums of learned weights, over the same features that `ftrl` makes for learning."""

import numpy as np

from clicklift.arrays import Floats, Ints, kernel
from clicklift.hashing import combine
from clicklift.prefetch import AHEAD, prefetch
from clicklift.signals.linear.ftrl import PARTS, STRONG, Side
from clicklift.text.sparse import fetch_ahead

_REMEMBERED = 4096


@kernel
def own_parts(weights: Floats, side: Side, terms: Ints, which: int) -> Floats:
    """(rows, parts): the sums of terms that read one side alone. Contexts are side 0, and ads side 1."""
    keys, values, offsets, bounds = side
    parts, mask = np.zeros((len(bounds), PARTS), np.float32), len(weights) - 1
    for row in range(len(bounds)):
        for term in range(len(terms)):
            block, salt, part = terms[term, which], terms[term, 2], terms[term, 3]
            for i in range(offsets[row] + bounds[row, block], offsets[row] + bounds[row, block + 1]):
                parts[row, part] += weights[(salt ^ keys[i]) & mask] * values[i]
    return parts


@kernel
def pair_parts(
    weights: Floats,
    contexts: Side,
    ads: Side,
    crosses: Ints,
    context_parts: Floats,
    ad_parts: Floats,
    context: Ints,
    ad: Ints,
) -> Floats:
    """(1 + parts, pairs): each pair's logit and its parts, which are both sides' own plus the crosses.

    What an ad's word adds for a context is remembered, since a request's ads have many words in common.
    """
    keys, values, offsets, bounds = ads
    context_keys, context_values, context_offsets, context_bounds = contexts
    parts, mask = np.empty((1 + PARTS, len(ad)), np.float32), len(weights) - 1
    tags, gains = np.zeros(_REMEMBERED, np.int64), np.zeros(_REMEMBERED, np.float32)
    usual = len(keys) // len(offsets)
    for pair in range(len(ad)):
        fetch_ahead(keys, values, offsets, ad, pair, usual)
        coming = ad[min(pair + AHEAD, len(ad) - 1)]
        prefetch(bounds, coming * bounds.shape[1])
        prefetch(ad_parts, coming * PARTS)
        left, right = np.uint64(context[pair]), np.uint64(ad[pair])
        for part in range(PARTS):
            parts[1 + part, pair] = context_parts[left, part] + ad_parts[right, part]
        for term in range(len(crosses)):
            context_block, block, salt = crosses[term, 0], crosses[term, 1], crosses[term, 2]
            first = np.uint64(context_offsets[left] + context_bounds[left, context_block])
            last = np.uint64(context_offsets[left] + context_bounds[left, context_block + 1])
            start, end = offsets[right] + bounds[right, block], offsets[right] + bounds[right, block + 1]
            owner, total = combine(salt, context[pair]), np.float32(0)
            for j in range(np.uint64(start), np.uint64(end)):
                tag = owner ^ keys[j]
                slot = np.uint64(tag & (_REMEMBERED - 1))
                if tags[slot] != tag:
                    gain = np.float32(0)
                    for i in range(first, last):
                        weight = weights[np.uint64((combine(salt, context_keys[i]) ^ keys[j]) & mask)]
                        if context_keys[i] == keys[j]:
                            weight += np.float32(STRONG) * weights[salt & mask]
                        gain += weight * context_values[i]
                    tags[slot], gains[slot] = tag, gain
                total += gains[slot] * values[j]
            parts[1 + crosses[term, 3], pair] += total
        parts[0, pair] = parts[1, pair] + parts[2, pair] + parts[3, pair] + parts[4, pair]
    return parts
