"""Dense vectors of texts, made so that no result depends on its batch or its machine."""

import numba
import numpy as np

from clicklift.arrays import Doubles, Floats, Ints, kernel
from clicklift.prefetch import AHEAD, prefetch

_GRID = 2.0**16
_LINE = 16  # floats in a cache line


def settle(values: Doubles) -> Floats:
    """A network's outputs, rounded to multiples of 2 ** -16.

    BLAS and CUDA order their sums by the batch's shape, the threads and the hardware. In double precision
    that moves an output by about 1e-15, which survives the rounding about once in 1e10 values.

    >>> settle(np.array([0.25 + 1e-15, -1e-15])).tolist()
    [0.25, 0.0]
    """
    return (np.rint(values * _GRID) / _GRID + 0.0).astype(np.float32)  # adding 0 turns -0 into 0


def unit(vectors: Floats | Doubles) -> Floats:
    """The rows at length 1, settled. A row of zeros stays so."""
    doubles = vectors.astype(np.float64, copy=False)
    return settle(doubles / np.maximum(np.sqrt(np.vecdot(doubles, doubles)), 1e-30)[:, None])


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def dots(left: Floats, right: Floats, left_rows: Ints, right_rows: Ints) -> Floats:
    """The dot product of `left[left_rows[i]]` and `right[right_rows[i]]` for each i.

    Products of settled values add up exactly in double precision, so the compiler may choose their order.
    """
    products, size = np.empty(len(left_rows), np.float32), right.shape[1]
    for pair in range(len(products)):
        coming = right_rows[min(pair + AHEAD, len(products) - 1)] * size
        for j in range(0, size, _LINE):
            prefetch(right, coming + j)
        first, second, total = left_rows[pair], right_rows[pair], 0.0
        for j in range(size):
            total += np.float64(left[first, j]) * np.float64(right[second, j])
        products[pair] = total
    return products


@kernel
def weighted_sums(rows: Ints, weights: Floats, offsets: Ints, table: Floats) -> Floats:
    """The product of a `Sparse` whose keys are rows of `table`, with `table`. Sums run in a fixed order."""
    sums = np.zeros((len(offsets) - 1, table.shape[1]), np.float32)
    for text in range(len(sums)):
        for i in range(offsets[text], offsets[text + 1]):
            row, weight, total = table[rows[i]], weights[i], sums[text]
            for j in range(len(total)):
                total[j] += weight * row[j]
    return sums
