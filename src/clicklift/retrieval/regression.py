"""Logistic regression with L2 on pairs whose two sides repeat, so that each side is multiplied once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from clicklift.arrays import Doubles, Ints

_ITERATIONS, _MEMORY = 30, 5


class Block(NamedTuple):
    """Features that share a penalty. Pair i has row `rows[i]` of the matrix, or without `rows` row i."""

    matrix: csr_array
    penalty: float
    rows: Ints | None = None


def fit_logistic(blocks: Sequence[Block], clicks: Doubles, weight: Doubles) -> list[Doubles]:
    """Each block's coefficients. Clicks may be fractions; the mean CTR's logit is the intercept."""
    mean = (clicks.sum() + 0.5) / (weight.sum() + 1)
    intercept = np.log(mean / (1 - mean))
    used = [np.flatnonzero(np.bincount(block.matrix.indices)) for block in blocks]
    parts = [b._replace(matrix=b.matrix[:, columns]) for b, columns in zip(blocks, used, strict=True)]
    cuts = np.cumsum([len(columns) for columns in used])[:-1]
    penalty = np.repeat([block.penalty for block in blocks], [len(columns) for columns in used])
    # Rare and common words differ in curvature by orders of magnitude, which would stall L-BFGS.
    curvature = (clicks + mean * weight) / 2
    diagonal = np.concatenate([_pull(b._replace(matrix=b.matrix.power(2)), curvature) for b in parts])
    scale = 1 / np.sqrt(diagonal + penalty)

    def loss(scaled: Doubles) -> tuple[float, Doubles]:
        coefficients = scaled * scale
        logits = np.full(len(clicks), intercept)
        for block, own in zip(parts, np.split(coefficients, cuts), strict=True):
            logits += block.matrix @ own if block.rows is None else (block.matrix @ own)[block.rows]
        odds = np.exp(np.minimum(logits, 50))
        value = (weight * np.log1p(odds) - clicks * logits).sum() + (penalty * coefficients**2).sum() / 2
        errors = weight * odds / (1 + odds) - clicks
        gradient = np.concatenate([_pull(block, errors) for block in parts]) + penalty * coefficients
        return value, gradient * scale

    found = _minimize(loss, np.zeros(len(scale)))
    results = [np.zeros(block.matrix.shape[1]) for block in blocks]
    for result, columns, own in zip(results, used, np.split(found * scale, cuts), strict=True):
        result[columns] = own
    return results


def _minimize(loss: Callable[[Doubles], tuple[float, Doubles]], point: Doubles) -> Doubles:
    """L-BFGS on a convex loss. SciPy's spends more time in BLAS's threads than the loss takes."""
    value, gradient = loss(point)
    steps: list[tuple[Doubles, Doubles, float]] = []
    for _ in range(_ITERATIONS):
        direction, factors = -gradient, []
        for move, change, product in reversed(steps):
            factors.append(_dot(move, direction) / product)
            direction -= factors[-1] * change
        direction *= steps[-1][2] / _dot(steps[-1][1], steps[-1][1]) if steps else 0.1
        for (move, change, product), factor in zip(steps, reversed(factors), strict=True):
            direction += (factor - _dot(change, direction) / product) * move
        while (fall := -_dot(gradient, direction)) > 1e-9 * abs(value):
            new_value, new_gradient = loss(point + direction)
            if new_value <= value - 1e-4 * fall:
                break
            direction /= 3
        else:
            break
        change = new_gradient - gradient
        steps = [*steps, (direction, change, _dot(direction, change))][-_MEMORY:]
        point, value, gradient = point + direction, new_value, new_gradient
    return point


def _dot(left: Doubles, right: Doubles) -> float:
    return float(np.einsum("i,i", left, right))


def _pull(block: Block, values: Doubles) -> Any:
    """For each feature, the sum over the pairs of the feature times the pair's value."""
    summed = values if block.rows is None else np.bincount(block.rows, values, block.matrix.shape[0])
    return block.matrix.T @ summed
