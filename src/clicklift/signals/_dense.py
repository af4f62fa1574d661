"""Dense vectors of texts. Sums run in a fixed order, unlike BLAS's, so no result depends on its batch."""

import numpy as np

from clicklift.arrays import Floats, Ints, kernel


def unit(vectors: Floats) -> Floats:
    """The rows at length 1. A row of zeros stays so."""
    rows = np.arange(len(vectors))
    return vectors / np.maximum(np.sqrt(dots(vectors, vectors, rows, rows)), np.float32(1e-20))[:, None]


@kernel
def dots(left: Floats, right: Floats, left_rows: Ints, right_rows: Ints) -> Floats:
    """The dot product of `left[left_rows[i]]` and `right[right_rows[i]]` for each i."""
    products = np.empty(len(left_rows), np.float32)
    for pair in range(len(products)):
        first, second, total = left[left_rows[pair]], right[right_rows[pair]], np.float32(0)
        for j in range(len(first)):
            total += first[j] * second[j]
        products[pair] = total
    return products


@kernel
def weighted_sums(rows: Ints, weights: Floats, offsets: Ints, table: Floats) -> Floats:
    """The product of a `Sparse` whose keys are rows of `table`, with `table`."""
    sums = np.zeros((len(offsets) - 1, table.shape[1]), np.float32)
    for text in range(len(sums)):
        for i in range(offsets[text], offsets[text + 1]):
            for j in range(table.shape[1]):
                sums[text, j] += weights[i] * table[rows[i], j]
    return sums
