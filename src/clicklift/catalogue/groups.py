"""The catalogue's rows by the value of a column, for targeting and spent budgets."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Ints, kernel
from clicklift.hashing import hash_strings

Mask = NDArray[np.bool_]
Values = Mapping[str, Sequence[str]]
"""Some values of each of some columns."""


class Groups(NamedTuple):
    keys: Ints  # of each row's value
    order: Ints  # the rows in order of their keys

    @classmethod
    def of(cls, values: pl.Series) -> Self:
        keys = hash_strings(values)
        return cls(keys, np.argsort(keys, kind="stable"))

    def mark(self, values: Sequence[str], mask: Mask, to: bool) -> Mask:
        """Sets the mask at the rows that have any of the values."""
        _mark(self.keys, self.order, hash_strings(pl.Series(list(set(values)), dtype=pl.String)), mask, to)
        return mask


def allowed_rows(groups: Mapping[str, Groups], only: Values, without: Values) -> Mask | None:
    """The rows that have one of `only`'s values in each of its columns, and none of `without`'s.

    None stands for all rows.

    >>> groups = {"colour": Groups.of(pl.Series(["red", "blue", None, "green"]))}
    >>> allowed_rows(groups, {"colour": ["red", "blue"]}, {"colour": ["blue"]}).tolist()
    [True, False, False, False]
    """
    allowed = None
    for column, values in only.items():
        found = groups[column].mark(values, np.zeros(len(groups[column].keys), np.bool_), True)
        allowed = found if allowed is None else allowed & found
    for column, values in without.items():
        allowed = np.ones(len(groups[column].keys), np.bool_) if allowed is None else allowed
        groups[column].mark(values, allowed, False)
    return allowed


@kernel
def _mark(keys: Ints, order: Ints, wanted: Ints, mask: Mask, to: bool) -> None:
    for key in wanted:
        first, end = _first_above(keys, order, key, False), _first_above(keys, order, key, True)
        for place in range(first, end):
            mask[order[place]] = to


@kernel
def _first_above(keys: Ints, order: Ints, key: int, strictly: bool) -> int:
    low, high = 0, len(order)
    while low < high:
        middle = (low + high) // 2
        if keys[order[middle]] < key or (strictly and keys[order[middle]] == key):
            low = middle + 1
        else:
            high = middle
    return low
