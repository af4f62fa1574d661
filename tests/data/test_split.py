from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from clicklift.data.fields import HIT, ROW, Fields
from clicklift.data.split import SplitSettings, split_log
from clicklift.errors import InputError
from logs import write_log

START = datetime(2024, 1, 1, tzinfo=UTC)


def minute(number):
    return START + timedelta(minutes=number)


def log_of(folder, hits=1000, hits_a_time=1, clicks=(1, 0, 0), per_partition=170):
    """Hit i has a row for each of `clicks`, at minute i // hits_a_time."""
    hit = np.arange(hits).repeat(len(clicks))
    rows = pl.DataFrame(
        {
            "timestamp": [minute(int(number)) for number in hit // hits_a_time],
            "hit_id": [f"{number:06d}" for number in hit],
            "ad_id": "a",
            "clicks": np.tile(clicks, hits),
            "impressions": max(*clicks, 1),
        }
    )
    return write_log(folder, rows, Fields(), per_partition)


@pytest.mark.parametrize("per_partition", [170, 10**6])
def test_a_small_log_is_cut_into_forward_folds(tmp_path, per_partition):
    split = split_log(log_of(tmp_path, per_partition=per_partition), SplitSettings(), 0)
    assert split.holdout_from == minute(850)
    assert split.folds == [minute(170 * i) for i in (1, 2, 3, 4)]
    assert (split.stack_from, split.stopping_from) == (START, minute(850 * 3 // 4))
    assert (split.sampler.clicked_rate, split.sampler.unclicked_rate) == (1, 1)


def test_a_log_with_clicks_to_spare_gives_the_stack_only_rows_that_signals_scored(tmp_path):
    split = split_log(log_of(tmp_path, hits=1000, clicks=(1,) * 12 + (0,)), SplitSettings(), 0)
    assert split.stack_from == split.folds[0] == minute(170)


@pytest.mark.parametrize(("stack_clicks", "folds"), [(100, [750]), (340, [510, 680])])
def test_a_large_log_gives_the_stack_its_newest_clicks(tmp_path, stack_clicks, folds):
    split = split_log(log_of(tmp_path), SplitSettings(stack_clicks=stack_clicks), 0)
    assert split.folds == [minute(number) for number in folds]
    assert split.stack_from == split.folds[0] < split.stopping_from


def test_no_fold_spans_the_start_of_drift(tmp_path):
    split = split_log(log_of(tmp_path), SplitSettings(drift_from=minute(809.5)), 0)
    assert split.folds == [minute(number) for number in (170, 340, 510, 680, 810, 830)]


def test_the_holdout_is_cut_to_the_newest_clicks(tmp_path):
    log = log_of(tmp_path)
    assert split_log(log, SplitSettings(holdout_clicks=40), 0).holdout(log).totals.clicks == 40


def test_the_holdout_of_an_aggregated_log_is_cut_by_clicked_rows(tmp_path):
    log = log_of(tmp_path, clicks=(4000, 0))
    assert split_log(log, SplitSettings(), 0).holdout(log).totals.hits == 150


@pytest.mark.parametrize(("days", "stack_from", "stopping"), [(2, 0, 25), (3, 1, 25), (10, 6, 100)])
def test_a_log_with_only_dates_has_rows_before_its_stopping_rows(tmp_path, days, stack_from, stopping):
    log = log_of(tmp_path, hits=100 * days, hits_a_time=100)
    split = split_log(log, SplitSettings(stack_clicks=50), 0)
    rows = pl.concat(split.stack_window(log).partitions())
    assert split.stack_from == split.folds[0] == minute(stack_from)
    assert split.stops(rows).tolist() == [False] * (rows.height - 3 * stopping) + [True] * 3 * stopping


@pytest.mark.parametrize("hits_a_time", [7, 400, 999])
def test_cuts_fall_between_times_and_leave_rows_on_both_sides(tmp_path, hits_a_time):
    log = log_of(tmp_path, hits_a_time=hits_a_time)
    split = split_log(log, SplitSettings(), 0)
    before, after = (pl.concat(side(log).partitions()) for side in (split.training, split.holdout))
    assert before.height + after.height == 3000
    assert before[HIT].max() < after[HIT].min()
    assert max(*split.folds, split.stopping_from) < split.holdout_from


def test_counters_are_joined_to_the_stacks_sample_and_the_whole_holdout(tmp_path):
    log = log_of(tmp_path)
    split = split_log(log, SplitSettings(stack_clicks=300, stack_rows=200), 0)
    rows = pl.concat(log.partitions())
    used = [*split.sampler.partitions(split.stack_window(log), []), *split.holdout(log).partitions()]
    assert rows[ROW].filter(split.needs_counters(rows)).to_list() == [n for part in used for n in part[ROW]]


@pytest.mark.parametrize(
    ("shape", "settings", "message"),
    [
        ({}, {"holdout_from": "2023-01-01"}, "Choose a time inside it"),
        ({}, {"holdout_from": "2025-01-01"}, "Choose a time inside it"),
        ({}, {"drift_from": minute(900)}, "no clicks from split.drift_from"),
        ({"hits_a_time": 1000}, {}, "Every row has the timestamp"),
        ({"clicks": (0, 0)}, {}, "no clicks"),
        ({"clicks": (1, 1)}, {}, "only clicks"),
    ],
)
def test_a_log_that_cannot_be_split_is_refused(tmp_path, shape, settings, message):
    with pytest.raises(InputError, match=message):
        split_log(log_of(tmp_path, **shape), SplitSettings(**settings), 0)
