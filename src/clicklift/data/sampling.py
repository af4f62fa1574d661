"""Weighted sampling, which holds an in-memory learner to its row cap."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

from clicklift.arrays import Doubles, Ints, kernel
from clicklift.data.fields import ROW, WEIGHT
from clicklift.data.log import Log, Totals, compact
from clicklift.hashing import combine

SAMPLE_WEIGHT = "_sample_weight"
"""Float64: how many rows of the log a sampled row stands for."""


class Sampler(BaseModel):
    """Keeps clicked and unclicked rows at their own rates, by a hash of the row's number.

    Every step therefore picks the same rows, however the log is partitioned.
    """

    clicked_rate: float
    unclicked_rate: float
    seed: int

    @classmethod
    def capped(cls, totals: Totals, cap: int, seed: int) -> Self:
        """About `cap` rows at most. Clicked rows tell the most, so they may fill half of it."""
        unclicked = totals.rows - totals.clicked_rows
        kept_clicked = min(totals.clicked_rows, max(cap / 2, cap - unclicked))
        return cls(
            clicked_rate=kept_clicked / totals.clicked_rows if totals.clicked_rows else 1,
            unclicked_rate=min(1, (cap - kept_clicked) / unclicked) if unclicked else 1,
            seed=seed,
        )

    def keeps(self, rows: pl.DataFrame) -> NDArray[np.bool_]:
        return _uniform(rows[ROW].to_numpy().copy(), self.seed) < self._rates(rows)

    def partitions(self, log: Log, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
        """The kept rows with `columns`, their time, labels and weights, a partition at a time."""
        for rows in log.partitions(list(dict.fromkeys([ROW, "timestamp", "clicks", WEIGHT, *columns]))):
            kept = rows.filter(self.keeps(rows))
            if kept.height:
                kept = compact(kept) if 4 * kept.height < rows.height else kept
                yield kept.with_columns(pl.Series(SAMPLE_WEIGHT, 1 / self._rates(kept)))

    def _rates(self, rows: pl.DataFrame) -> Doubles:
        return np.where(rows["clicks"].to_numpy() > 0, self.clicked_rate, self.unclicked_rate)


@kernel
def _uniform(numbers: Ints, seed: int) -> Doubles:
    draws = np.empty(len(numbers))
    for i in range(len(numbers)):
        draws[i] = (np.uint64(combine(np.int64(seed + 1), numbers[i])) >> np.uint64(11)) / 2.0**53
    return draws
