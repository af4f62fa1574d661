"""The point-in-time join."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import clicklift.feature_repo
from clicklift.counters.definition import QUERY_AD, USER, Definition
from clicklift.counters.fold import Fold
from clicklift.counters.keys import row_keys
from clicklift.counters.settings import CounterSettings
from clicklift.counters.table import CounterTable
from clicklift.data.fields import ROW, Fields
from clicklift.data.log import microseconds
from clicklift.feature_repo.featurize import featurize
from clicklift.feature_repo.join import PointInTimeJoin, entity_rows, write_history
from counted import DEFINITION, FIELDS, HOUR, START, brute_force, log_of, random_rows, read

ROWS = random_rows()


@pytest.fixture
def run(tmp_path_factory):
    def run(rows, hits_per_partition=10**9, definition=DEFINITION, wanted=lambda rows: rows[ROW] >= 0):
        folder = tmp_path_factory.mktemp("run")
        log = log_of(folder / "log", rows, hits_per_partition)
        featurize(log, definition, lambda rows: wanted(rows).to_numpy(), folder, folder / "scratch")
        return pl.read_parquet(folder / "features"), CounterTable.load(folder / "state")

    return run


def test_features_equal_brute_force_and_no_row_is_lost_merged_or_reordered(run):
    assert ROWS.select("timestamp", "ad_id", "query").is_duplicated().any()
    features, table = run(ROWS, 250)
    assert features[ROW].to_list() == list(range(ROWS.height))
    assert features.columns == [ROW, *DEFINITION.feature_names]
    np.testing.assert_allclose(features.drop(ROW).to_numpy().T, brute_force(ROWS, ROWS), rtol=1e-5, atol=1e-5)

    later = table.watermark + HOUR * 1.5
    expected = brute_force(ROWS, ROWS.with_columns(timestamp=later))
    np.testing.assert_allclose(read(table, ROWS, later), expected, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(read(table, ROWS, later + 1000 * HOUR), read(table, ROWS, later))


def test_an_hours_labels_change_no_feature_of_that_hour_or_before(run):
    in_hour = pl.col("timestamp").is_between(START + 5 * HOUR, START + 6 * HOUR, closed="left")
    flipped = ROWS.with_columns(clicks=pl.when(in_hour).then(pl.col("impressions")).otherwise("clicks"))
    before, after = run(ROWS)[0], run(flipped)[0]
    changed = (before.to_numpy() != after.to_numpy()).any(axis=1)
    np.testing.assert_array_equal(changed, ROWS["timestamp"] >= START + 6 * HOUR + DEFINITION.settings.delay)


@pytest.mark.parametrize("max_keys", [10**6, 100])
def test_no_bit_depends_on_the_partitions_or_on_the_rows_wanted(run, max_keys):
    definition = Definition.of(FIELDS, DEFINITION.settings.model_copy(update={"max_keys": max_keys}))
    whole, table = run(ROWS, definition=definition)
    parts, other = run(ROWS, 170, definition, lambda rows: rows[ROW] % 3 == 0)
    assert_frame_equal(parts, whole[::3], check_exact=True)
    np.testing.assert_array_equal(read(table, ROWS, table.watermark), read(other, ROWS, table.watermark))
    pairs = ROWS.select("query", "ad_id").drop_nulls().n_unique()
    assert (len(table.layers[QUERY_AD][0].keys) < pairs) == (max_keys < pairs)


def test_past_the_limit_the_keys_with_most_impressions_stay_exact(run):
    definition = Definition.of(FIELDS, DEFINITION.settings.model_copy(update={"max_keys": 60}))
    (_, bounded), (_, full) = run(ROWS, 10**9, definition, lambda rows: rows[ROW] < 1), run(ROWS)
    busiest = ROWS.filter(pl.col("user_id").is_in(["u1", "u2"]))
    own = [name.startswith("user.") for name in DEFINITION.feature_names]
    assert len(bounded.layers[USER][0].keys) <= 60 < len(full.layers[USER][0].keys)
    np.testing.assert_array_equal(*(read(table, busiest, full.watermark)[own] for table in (bounded, full)))


def test_the_join_equals_that_of_feasts_duckdb_store(tmp_path, monkeypatch):
    definition = Definition.of(Fields(context_ids=("user_id",)), CounterSettings(half_lives=("1d",)))
    keys = row_keys(ROWS, definition)
    history = Fold(definition, [ROWS]).add(ROWS, keys, np.ones(ROWS.height, bool))
    joined = []
    for name, overrides in {"ours": {}, "theirs": {"offline_store": {"type": "duckdb"}}}.items():
        join = PointInTimeJoin(definition, tmp_path / name, **overrides)
        write_history(definition, history, tmp_path / name)
        monkeypatch.chdir(tmp_path / name)  # the DuckDB store takes paths from here
        rows = (
            entity_rows(definition, keys, microseconds(ROWS))
            .with_row_index(ROW)
            .sample(fraction=1, shuffle=True, seed=0)
        )
        joined.append(join.join(rows))
    assert_frame_equal(joined[0].select(rows.columns), rows)
    assert_frame_equal(*(each.sort(ROW) for each in joined), check_column_order=False, check_dtypes=False)


def test_the_feast_command_works_in_the_repository(tmp_path):
    repository = shutil.copytree(Path(clicklift.feature_repo.__file__).parent, tmp_path / "repository")
    command = [Path(sys.executable).with_name("feast"), "apply"]
    done = subprocess.run(command, cwd=repository, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "query_ad_counters" in done.stdout
