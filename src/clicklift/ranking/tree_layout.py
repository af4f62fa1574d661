"""Turns LightGBM's model text into flat arrays in which every split is the same test on one byte.

A *lane* is a byte for each row, made from one column. A numeric lane holds the value's rank among up to 254
of the column's thresholds, or 0 if it is missing. A categorical lane holds one bit for each of up to 8
category sets. A row goes right where `(byte - shift) & mask > bound`: a shift of 1 wraps a missing value
round to 255, and a mask picks a set's bit.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clicklift.arrays import Doubles, Floats

MAX_LEAVES = 256
MISSING_NONE, MISSING_ZERO, MISSING_NAN, CATEGORICAL = range(4)
"""A lane's kinds. The first three are LightGBM's missing types; with the first two, NaN counts as 0."""

_RANKS = 254
_SETS = 8


class Layout(NamedTuple):
    """A reference to a node is its row in `nodes`; a reference to leaf i is `~i`."""

    lanes: NDArray[np.int32]  # rows of: column, kind, start and end in `thresholds` or `categories`
    thresholds: Floats
    categories: NDArray[np.uint8]
    roots: NDArray[np.int32]
    nodes: NDArray[np.int32]  # rows of: lane, shift, mask, bound, left, right
    leaves: Doubles


class _Split(NamedTuple):
    node: int
    threshold: float
    missing_goes_right: bool
    left_codes: tuple[int, ...]


def lay_out(model: str) -> Layout:
    """Reads what `Booster.model_to_string` wrote."""
    header, *trees = (_entries(text) for text in model.partition("\nend of trees")[0].split("\nTree="))
    if header["num_tree_per_iteration"] != "1" or any(tree["is_linear"] != "0" for tree in trees):
        raise ValueError("multiclass models and linear trees are not supported")

    roots: list[int] = []
    children: list[tuple[int, int]] = []
    leaves: list[float] = []
    splits: dict[tuple[int, int], list[_Split]] = defaultdict(list)
    for tree in trees:
        if int(tree["num_leaves"]) > MAX_LEAVES:
            raise ValueError(f"a tree has {tree['num_leaves']} leaves; train with {MAX_LEAVES} or fewer")
        for column, kind, split in _splits(tree, len(children)):
            splits[column, kind].append(split)
        left, right = (
            [child + len(children) if child >= 0 else child - len(leaves) for child in _ints(tree[side])]
            for side in ("left_child", "right_child")
        )
        roots.append(len(children) if left else ~len(leaves))
        children += zip(left, right, strict=True)
        leaves += map(float, tree["leaf_value"].split())

    nodes = np.zeros((len(children), 6), np.int32)
    nodes[:, 4:] = np.reshape(children, (-1, 2))
    lanes: list[tuple[int, int, int, int]] = []
    thresholds: list[float] = []
    categories = bytearray()
    for (column, kind), group in sorted(splits.items()):
        store: Any = categories if kind == CATEGORICAL else thresholds
        for table in (_set_lanes if kind == CATEGORICAL else _rank_lanes)(group, len(lanes), nodes):
            lanes.append((column, kind, len(store), len(store) + len(table)))
            store.extend(table.tolist())
    return Layout(
        lanes=np.array(lanes, np.int32).reshape(-1, 4),
        thresholds=np.array(thresholds, np.float32),
        categories=np.array(categories, np.uint8),
        roots=np.array(roots, np.int32),
        nodes=nodes,
        leaves=np.array(leaves, np.float64),
    )


def _entries(text: str) -> dict[str, str]:
    return dict(line.split("=", 1) for line in text.split("\n") if "=" in line)


def _ints(text: str) -> list[int]:
    return [int(word) for word in text.split()]


def _splits(tree: dict[str, str], first_node: int) -> Iterator[tuple[int, int, _Split]]:
    """Each node's column, kind of lane and split."""
    bounds, words = _ints(tree.get("cat_boundaries", "")), _ints(tree.get("cat_threshold", ""))
    thresholds = map(float, tree["threshold"].split())
    nodes = zip(_ints(tree["split_feature"]), _ints(tree["decision_type"]), thresholds, strict=True)
    for node, (column, flags, threshold) in enumerate(nodes, first_node):
        # The flags' bits, from the lowest: categorical, missing goes left, and two for the missing type.
        if flags & 1:
            bitset = np.array(words[bounds[int(threshold)] : bounds[int(threshold) + 1]], "<u4")
            codes = np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little"))
            yield column, CATEGORICAL, _Split(node, 0, True, tuple(codes.tolist()))
        else:
            yield column, flags >> 2 & 3, _Split(node, threshold, not flags & 2, ())


def _rank_lanes(splits: list[_Split], first_lane: int, nodes: NDArray[np.int32]) -> NDArray[Any]:
    """Writes the tests of one column's numeric splits into `nodes`, and gives each lane's thresholds."""
    exact = np.array([split.threshold for split in splits])
    with np.errstate(over="ignore"):
        nearest = exact.astype(np.float32)
        # A float32 is at most a threshold just when it is at most that threshold rounded down.
        rounded_down = np.where(nearest > exact, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    distinct, ranks = np.unique(rounded_down, return_inverse=True)
    for split, rank in zip(splits, ranks.tolist(), strict=True):
        shift = int(split.missing_goes_right)
        nodes[split.node, :4] = first_lane + rank // _RANKS, shift, 0xFF, rank % _RANKS + 1 - shift
    tables = np.full((-(-len(distinct) // _RANKS), 256), np.inf, np.float32)
    tables[np.divmod(np.arange(len(distinct)), _RANKS)] = distinct
    return tables


def _set_lanes(splits: list[_Split], first_lane: int, nodes: NDArray[np.int32]) -> NDArray[Any]:
    """Writes the tests of one column's categorical splits into `nodes`, and gives each lane's table."""
    sets = {codes: number for number, codes in enumerate(dict.fromkeys(s.left_codes for s in splits))}
    for split in splits:
        lane, bit = divmod(sets[split.left_codes], _SETS)
        nodes[split.node, :4] = first_lane + lane, 0, 1 << bit, 0
    largest = max(max(codes, default=0) for codes in sets)
    tables = np.full((-(-len(sets) // _SETS), largest + 2), 0xFF, np.uint8)
    for codes, number in sets.items():
        tables[number // _SETS, list(codes)] ^= 1 << number % _SETS
    return tables
