from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from clicklift.data.fields import ROW
from clicklift.data.split import SplitSettings, split_log
from clicklift.signals._folds import fit_forward
from counted import log_of, random_rows


@dataclass
class Memorizer:
    """Says whether it was fitted on a row, and the hour on top of a level that rises with every fit."""

    supervised = True
    columns = ("seen", "hour")

    until: float
    fits: int

    @classmethod
    def fit(cls, log, settings, seed, earlier=None):
        return cls(log.last_time().timestamp(), earlier.fits + 1 if earlier else 1)

    def encode_contexts(self, contexts):
        return {"time": contexts["timestamp"].dt.epoch("s").to_numpy()}

    def encode_ads(self, ads):
        return {}

    def score(self, contexts, ads, context, ad):
        time = contexts["time"][context]
        seen = np.where(time <= self.until, 1, np.nan)
        return np.array([seen, 100 * self.fits + time // 3600 % 24], np.float32)


def test_rows_are_scored_before_they_are_learned_and_at_the_last_fits_level(tmp_path):
    log = log_of(tmp_path, random_rows(), hits_per_partition=100)
    split = split_log(log, SplitSettings(), 0)
    signal, scored = fit_forward(Memorizer, None, log, split, 0)
    rows = pl.concat(log.window(split.folds[0], split.holdout_from).partitions([ROW, "timestamp"]))
    assert scored[ROW].equals(rows[ROW])
    assert scored["seen"].is_nan().all()
    assert (signal.fits, signal.until) == (5, split.training(log).last_time().timestamp())

    fold = pl.Series(split.folds).search_sorted(rows["timestamp"], "right").to_numpy()
    hours = rows["timestamp"].dt.hour().to_numpy()
    for number in range(1, 5):
        own = hours[fold == number]
        expected = own - own.mean() + 500 + hours[fold == 4].mean()
        assert scored["hour"].to_numpy()[fold == number] == pytest.approx(expected)
