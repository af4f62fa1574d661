"""Fits a signal forward in time, so that the stack sees its scores only on rows it had not learned from."""

from itertools import pairwise

import polars as pl

from clicklift.data.fields import ROW
from clicklift.data.log import Log
from clicklift.data.pairs import Pairs
from clicklift.data.split import Split
from clicklift.settings import Settings
from clicklift.signals.protocol import Signal, score_pairs


def fit_forward(
    kind: type[Signal], settings: Settings, log: Log, split: Split, seed: int
) -> tuple[Signal, pl.DataFrame]:
    """The signal fitted on all rows before the holdout, and its columns for the stack's rows by `ROW`.

    A supervised signal has no columns for the rows before the first fold.
    """
    signal, scored = None, []
    if kind.supervised:
        for start, end in pairwise([*split.folds, split.holdout_from]):
            signal = kind.fit(log.window(end=start), settings, seed, signal)
            scored += _score(signal, log.window(start, end), split)
    signal = kind.fit(split.training(log), settings, seed, signal)
    if not kind.supervised:
        scored = _score(signal, split.stack_window(log), split)
    none = pl.DataFrame(schema={ROW: pl.Int64} | dict.fromkeys(signal.columns, pl.Float32))
    return signal, pl.concat([none, *scored])


def _score(signal: Signal, window: Log, split: Split) -> list[pl.DataFrame]:
    return [
        rows.select(ROW, **dict(zip(signal.columns, map(pl.Series, scores), strict=True)))
        for rows in split.sampler.partitions(window, window.fields.all)
        for scores in [score_pairs(signal, Pairs.of(rows, window.fields))]
    ]
