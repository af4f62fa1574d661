"""(context, ad) pairs with each side stored once, so that work on a side is done once."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from clicklift.arrays import Ints
from clicklift.data.fields import ROW, Fields


@dataclass(frozen=True)
class Pairs:
    """Pair i is row `context[i]` of `contexts` with row `ad[i]` of `ads`."""

    contexts: pl.DataFrame
    ads: pl.DataFrame
    context: Ints
    ad: Ints

    @classmethod
    def of(cls, rows: pl.DataFrame, fields: Fields) -> Self:
        contexts, context = distinct(rows.select("timestamp", *fields.context))
        ads, ad = distinct(rows.select(fields.ad))
        return cls(contexts, ads, context, ad)


def distinct(rows: pl.DataFrame) -> tuple[pl.DataFrame, Ints]:
    """The distinct rows in order of first appearance, and each row's index among them.

    >>> distinct(pl.DataFrame({"title": ["b", None, "b", "a", None]}))[1]
    array([0, 1, 0, 2, 1])
    """
    first = rows.with_row_index(ROW).select(pl.col(ROW).first().over(rows.columns)).to_series().to_numpy()
    is_first = first == np.arange(rows.height)
    return rows.filter(is_first), (np.cumsum(is_first) - 1)[first]
