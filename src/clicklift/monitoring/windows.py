"""Cuts one model's labelled rows into windows, keeping only their sums and a sample."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Ints
from clicklift.data.fields import HIT, WEIGHT
from clicklift.evaluation.metrics import starts
from clicklift.monitoring.alerts import FEWEST_HITS
from clicklift.monitoring.settings import MonitorSettings
from clicklift.monitoring.tally import Labelled, Reading

Slices = Mapping[str, tuple[list[str], Ints]]
"""For each column, the labels of its slices and each row's index among them."""

_SAMPLE_ROWS = 5_000
_WINDOW_HITS = 3 * FEWEST_HITS  # uneven hits are worth fewer than their number


@dataclass(frozen=True)
class Part:
    """What is kept of the rows from `start` to `end`, both included."""

    start: datetime
    end: datetime
    rows: int
    hits: int
    overall: Doubles
    slices: dict[tuple[str, str], Doubles]
    sample: pl.DataFrame

    @classmethod
    def of(cls, rows: pl.DataFrame, slices: Slices, sampled: list[str]) -> Self:
        numbers = (rows[name].cast(pl.Float64).to_numpy() for name in ("predicted_ctr", "clicks", WEIGHT))
        labelled = Labelled.of(next(numbers), next(numbers), next(numbers), rows[HIT].to_numpy())
        return cls(
            start=rows["timestamp"][0],
            end=rows["timestamp"][-1],
            rows=rows.height,
            hits=int(starts(labelled.hit).sum()),
            overall=labelled.tallies(np.zeros(rows.height, np.int64), 1)[0],
            slices={
                (column, label): tally
                for column, (labels, index) in slices.items()
                for label, tally in zip(labels, labelled.tallies(index, len(labels)), strict=True)
                if Reading.of(tally).weight
            },
            sample=sample(rows.select(WEIGHT, *sampled), _SAMPLE_ROWS),
        )

    def __add__(self, later: Self) -> Self:
        slices = self.slices | {key: tally + self.slices.get(key, 0) for key, tally in later.slices.items()}
        return type(self)(
            min(self.start, later.start),
            max(self.end, later.end),
            self.rows + later.rows,
            self.hits + later.hits,
            self.overall + later.overall,
            slices,
            sample(pl.concat([self.sample, later.sample], how="diagonal_relaxed"), _SAMPLE_ROWS),
        )


def sample(rows: pl.DataFrame, most: int) -> pl.DataFrame:
    """Rows drawn in proportion to `WEIGHT`, one from each equal stretch of it. They keep its total."""
    seen = np.cumsum(rows[WEIGHT].to_numpy())
    count = max(1, min(most, round(seen[-1])))
    draws = (np.arange(count) + np.random.default_rng(rows.height).random(count)) * seen[-1] / count
    return rows[np.searchsorted(seen, draws)].with_columns(pl.lit(seen[-1] / count).alias(WEIGHT))


class Cutter:
    """A window lasts `settings.window`, and on until it has enough clicks and hits to be judged."""

    def __init__(self, settings: MonitorSettings) -> None:
        self._settings = settings
        self._closed: Part | None = None  # held back, in case what follows is too little to stand alone
        self._open: Part | None = None

    def add(self, rows: pl.DataFrame, slices: Slices, sampled: list[str]) -> Iterator[Part]:
        """Takes the next rows in time order, and gives the windows that are final."""
        times = rows["timestamp"]
        amounts = (rows["clicks"], rows["predicted_ctr"] * rows[WEIGHT], starts(rows[HIT].to_numpy()))
        before = [np.concatenate([[0.0], np.cumsum(np.asarray(amount))]) for amount in amounts]
        at = 0
        while at < rows.height:
            end = self._end(times, before, at)
            if end > at:
                indexes = {column: (labels, index[at:end]) for column, (labels, index) in slices.items()}
                part = Part.of(rows[at:end], indexes, sampled)
                self._open = self._open + part if self._open else part
            if end < rows.height:
                if self._closed:
                    yield self._closed
                self._closed, self._open = self._open, None
            at = end

    def finish(self) -> Iterator[Part]:
        """The remaining windows. Less than half a window at the end joins the one before."""
        closed, rest = self._closed, self._open
        if closed and rest:
            reading = Reading.of(rest.overall)
            fullness = max(reading.clicks, reading.expected) / self._settings.min_clicks
            if min(fullness, rest.hits / _WINDOW_HITS, (rest.end - rest.start) / self._settings.window) < 0.5:
                closed, rest = closed + rest, None
        yield from filter(None, (closed, rest))

    def _end(self, times: pl.Series, before: list[Doubles], at: int) -> int:
        """The first row past the open window, which is never one that has the time of the row before it."""
        start, hits, reading = times[at], 0, Reading()
        if self._open:
            start, hits, reading = self._open.start, self._open.hits, Reading.of(self._open.overall)
        least = self._settings.min_clicks
        missing = (least - reading.clicks, least - reading.expected, _WINDOW_HITS - hits)
        clicks, expected, full = (
            int(np.searchsorted(sums, sums[at] + amount))
            for sums, amount in zip(before, missing, strict=True)
        )
        end = min(len(times), max(at, min(clicks, expected), full))
        after = times[end - 1] + timedelta(microseconds=1) if end > at else start
        return max(end, times.search_sorted(max(after, start + self._settings.window), "left"))
