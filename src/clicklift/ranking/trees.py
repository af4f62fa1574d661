"""Scores LightGBM's trees without LightGBM, to the same bit and many times faster.

As in QuickScorer (Lucchese et al., SIGIR 2015), a node is applied to a whole block of rows, with no branch.
Values are first reduced to one byte each (see `tree_layout`), and a row's state is one byte too: the label
of the part of the tree that it is in. So one vector instruction moves 32 rows, where leaf bitmasks move 8.
A split on a column that is constant over the block, as a request's context is, is decided once, and the
side not taken is never visited. For a single row that leaves an ordinary walk down the tree.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from clicklift.arrays import Doubles, Floats, kernel, load_arrays, save_arrays
from clicklift.ranking.tree_layout import CATEGORICAL, MAX_LEAVES, MISSING_NAN, MISSING_NONE, Layout, lay_out
from clicklift.storage import parse_stored

if TYPE_CHECKING:
    import lightgbm

_MANIFEST = "forest.json"
_BLOCK = 1024
_STRIDE = 128  # rows that an unrolled vector loop takes at once; padding to it avoids a scalar tail
_ZERO = np.float32(1e-35)  # LightGBM reads anything this small as 0

_Bytes = NDArray[np.uint8]
_Table = NDArray[np.int32]


class _Manifest(BaseModel):
    format: Literal[1] = 1
    features: int


@dataclass(frozen=True)
class Forest:
    """Boosted trees of up to 256 leaves over `features` columns."""

    features: int
    layout: Layout

    @classmethod
    def from_lightgbm(cls, booster: "lightgbm.Booster") -> Self:
        """Takes the trees that `booster.predict` uses: those up to its best iteration, if it has one."""
        return cls(booster.num_feature(), lay_out(booster.model_to_string()))

    def raw_scores(self, features: Floats) -> Doubles:
        """The sum of each row's leaves, for `features` of shape (features, rows).

        A categorical column holds codes from 0. NaN, negative and unseen codes go right, as in LightGBM.
        """
        if features.ndim != 2 or len(features) != self.features:
            raise ValueError(f"expected an array of ({self.features}, rows), got {features.shape}")
        return _score(np.require(features, np.float32, ["C", "W"]), *self.layout)

    def save(self, folder: Path) -> None:
        save_arrays(folder, self.layout._asdict())
        (folder / _MANIFEST).write_text(_Manifest(features=self.features).model_dump_json())

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = parse_stored(_Manifest, (folder / _MANIFEST).read_bytes(), str(folder / _MANIFEST))
        return cls(manifest.features, Layout(**load_arrays(folder)))


@kernel
def _flushed(value: np.float32) -> np.float32:
    return value if abs(value) > _ZERO else np.float32(0)  # NaN becomes 0 too


@kernel
def _rank(values: Floats, missing: int, thresholds: Floats, out: _Bytes) -> None:
    """0 for a missing value, else 1 + the number of the 256 sorted thresholds that lie below it.

    Counting every eighth threshold vectorizes, which a binary search does not; the search only finishes.
    """
    for i in range(len(values)):
        eighths = np.int32(0)
        for j in range(1, 32):
            eighths = np.int32(eighths + (thresholds[8 * j - 1] < _flushed(values[i])))
        out[i] = 8 * eighths
    for i in range(len(values)):
        below = np.uint64(out[i])
        for step in (4, 2, 1):
            below += np.uint64(step * (thresholds[below + np.uint64(step - 1)] < _flushed(values[i])))
        out[i] = below
    for i in range(len(values)):
        absent = np.isnan(values[i]) if missing == MISSING_NAN else _flushed(values[i]) == 0
        out[i] = 0 if absent & (missing != MISSING_NONE) else out[i] + 1


@kernel
def _clip_codes(values: Floats, last: np.float32, codes: NDArray[np.uint32]) -> None:
    """Each value as an entry of a lane's table, whose last entry serves all codes that it lacks."""
    for i in range(len(values)):
        codes[i] = np.int32(values[i] if (values[i] > -1) & (values[i] < last) else last)


@kernel
def _look_up(codes: NDArray[np.uint32], table: _Bytes, out: _Bytes) -> None:
    for i in range(len(codes)):
        out[i] = table[codes[i]]


@kernel
def _score(
    features: Floats,
    lanes: _Table,
    thresholds: Floats,
    categories: _Bytes,
    roots: _Table,
    nodes: _Table,
    leaves: Doubles,
) -> Doubles:
    scores = np.zeros(features.shape[1])
    block = np.zeros((len(lanes), _BLOCK if len(scores) > 1 else 1), np.uint8)
    varies = np.zeros(len(features), np.bool_)
    codes = np.zeros(_BLOCK, np.uint32)
    labels = np.zeros(_BLOCK, np.uint8)
    values = np.zeros(MAX_LEAVES)
    waiting = np.zeros((MAX_LEAVES, 2), np.int32)  # right children still to visit, and their rows' labels

    for start in range(0, len(scores), _BLOCK):
        rows = min(_BLOCK, len(scores) - start)
        padded = (rows + _STRIDE - 1) // _STRIDE * _STRIDE
        for feature in range(len(features)):
            bits = features[feature, start : start + rows].view(np.int32)
            differences = np.int32(0)
            for i in range(rows):
                differences = np.int32(differences | (bits[i] ^ bits[0]))
            varies[feature] = differences != 0
        for lane in range(len(lanes)):
            feature, kind, first, end = lanes[lane, 0], lanes[lane, 1], lanes[lane, 2], lanes[lane, 3]
            column = features[feature, start : start + (rows if varies[feature] else 1)]
            if kind == CATEGORICAL:
                if lane == 0 or lanes[lane - 1, 0] != feature:  # a column's lanes are adjacent and alike
                    _clip_codes(column, np.float32(end - first - 1), codes)
                _look_up(codes[: len(column)], categories[first:end], block[lane])
            else:
                _rank(column, kind, thresholds[first:end], block[lane])

        sums = scores[start : start + rows]
        for node in roots:
            label, used, depth = np.uint8(0), 0, 0
            while node >= 0 or depth > 0:
                if node < 0:
                    values[label] = leaves[~node]
                    depth -= 1
                    node, label = waiting[depth, 0], np.uint8(waiting[depth, 1])
                    continue
                lane = nodes[node, 0]
                shift, mask = np.uint8(nodes[node, 1]), np.uint8(nodes[node, 2])
                bound = np.uint8(nodes[node, 3])
                if not varies[lanes[lane, 0]]:
                    node = nodes[node, 4 + (np.uint8((block[lane, 0] - shift) & mask) > bound)]
                    continue
                used += 1
                fresh = np.uint8(used)
                for i in range(padded):
                    goes_right = np.uint8((block[lane, i] - shift) & mask) > bound
                    labels[i] += np.uint8(fresh - label) * (goes_right & (labels[i] == label))
                waiting[depth, 0], waiting[depth, 1] = nodes[node, 5], used
                depth += 1
                node = nodes[node, 4]
            values[label] = leaves[~node]
            for i in range(rows):
                sums[i] += values[labels[i]]
            if used:
                labels[:padded] = 0
    return scores
