"""Fits a signal forward in time, so that the stack sees its scores only on rows it had not learned from."""

from itertools import pairwise

import polars as pl

from clicklift.data.fields import ROW
from clicklift.data.log import Log
from clicklift.data.pairs import Pairs
from clicklift.data.sampling import SAMPLE_WEIGHT, Sampler
from clicklift.data.split import Split
from clicklift.settings import Settings
from clicklift.signals.protocol import Signal, score_pairs

_LEVEL_ROWS = 20_000


def fit_forward(
    kind: type[Signal], settings: Settings, log: Log, split: Split, seed: int
) -> tuple[Signal, pl.DataFrame]:
    """The signal fitted on all rows before the holdout, and its columns for the stack's rows by `ROW`.

    A supervised signal has no columns for the rows before the first fold. Its scores rise or sink as a whole
    from fit to fit, which the stack would read as a change of CTR. So each fold's are shifted to one mean,
    that of the returned signal on the newest fold.
    """
    if not kind.supervised:
        signal = kind.fit(split.training(log), settings, seed)
        return signal, _score(signal, split.stack_window(log), split.sampler).drop(SAMPLE_WEIGHT)
    earlier, folds = None, []
    for start, end in pairwise([*split.folds, split.holdout_from]):
        earlier = kind.fit(log.window(end=start), settings, seed, earlier)
        folds.append(_score(earlier, log.window(start, end), split.sampler))
    signal = kind.fit(split.training(log), settings, seed, earlier)
    newest = log.window(split.folds[-1], split.holdout_from)
    sample = _score(signal, newest, Sampler.capped(newest.totals, _LEVEL_ROWS, seed))
    level = sample.select(map(_mean, signal.columns))
    shifted = [(pl.col(name) - _mean(name) + level[name][0]).cast(pl.Float32) for name in signal.columns]
    return signal, pl.concat(fold.select(ROW, *shifted) for fold in folds)


def _score(signal: Signal, window: Log, sampler: Sampler) -> pl.DataFrame:
    parts = [
        rows.select(ROW, SAMPLE_WEIGHT, **dict(zip(signal.columns, map(pl.Series, scores), strict=True)))
        for rows in sampler.partitions(window, window.fields.all)
        for scores in [score_pairs(signal, Pairs.of(rows, window.fields))]
    ]
    schema = {ROW: pl.Int64, SAMPLE_WEIGHT: pl.Float64} | dict.fromkeys(signal.columns, pl.Float32)
    return pl.concat([pl.DataFrame(schema=schema), *parts])


def _mean(name: str) -> pl.Expr:
    """Over the log's rows that have a value; 0 without any."""
    known = pl.col(name).is_not_nan()
    weight = pl.col(SAMPLE_WEIGHT).filter(known)
    return ((pl.col(name).filter(known) * weight).sum() / weight.sum()).fill_nan(0)
