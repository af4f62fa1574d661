from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from clicklift.data.fields import ROW, Fields
from clicklift.data.sampling import SAMPLE_WEIGHT, Sampler
from logs import write_log

ROWS = 40_000


def log_of(folder, ctr, per_partition=10**6):
    clicks = np.random.default_rng(0).random(ROWS) < ctr
    rows = pl.DataFrame({"clicks": clicks}).with_columns(
        timestamp=datetime(2024, 1, 1, tzinfo=UTC),
        hit_id=pl.int_range(ROWS).cast(pl.String),
        ad_id=pl.lit("a"),
    )
    return write_log(folder, rows, Fields(), per_partition)


def sample(log, cap, seed=0):
    return pl.concat(Sampler.capped(log.totals, cap, seed).partitions(log, []))


@pytest.mark.parametrize(("ctr", "clicked"), [(0.02, 0.02 * ROWS), (0.5, 4000), (0.98, 8000 - 0.02 * ROWS)])
def test_a_sample_meets_its_cap_and_its_weights_restore_the_log(tmp_path, ctr, clicked):
    log = log_of(tmp_path, ctr)
    rows = sample(log, 8000)
    assert rows.height == pytest.approx(8000, rel=0.05)
    assert rows["clicks"].sum() == pytest.approx(clicked, rel=0.07)
    assert rows[SAMPLE_WEIGHT].sum() == pytest.approx(ROWS, rel=0.05)
    assert rows["clicks"].dot(rows[SAMPLE_WEIGHT]) == pytest.approx(log.totals.clicks, rel=0.05)


def test_a_log_within_the_cap_is_kept_whole(tmp_path):
    assert sample(log_of(tmp_path, 0.1), ROWS)[SAMPLE_WEIGHT].to_list() == [1] * ROWS


def test_the_seed_picks_the_rows_and_the_partitions_do_not(tmp_path):
    whole, cut = log_of(tmp_path / "whole", 0.1), log_of(tmp_path / "cut", 0.1, per_partition=7000)
    assert sample(whole, 5000).equals(sample(cut, 5000))
    assert not sample(whole, 5000)[ROW].equals(sample(whole, 5000, seed=1)[ROW])
