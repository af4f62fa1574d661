"""Joins counters to rows as of their times, with clicklift's offline store and with Feast's DuckDB store.

    python benchmarks/join.py [--rows 100000]

Both run through `FeatureStore.get_historical_features`, on the same views and Parquet files: the counters of
every entity of a simulated log.
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from clicklift.counters.definition import Definition
from clicklift.counters.fold import Fold
from clicklift.counters.keys import row_keys
from clicklift.counters.settings import CounterSettings
from clicklift.data.conform import fields_of
from clicklift.data.fields import ROW, WEIGHT
from clicklift.data.log import microseconds
from clicklift.data.settings import LogSettings
from clicklift.feature_repo.join import PointInTimeJoin, entity_rows, write_history
from clicklift.simulator.world import World

STORES = {"Feast's DuckDB store": {"offline_store": {"type": "duckdb"}}, "clicklift": {}}


def timed_join(join, rows):
    """The joined rows, with the wall and the CPU seconds, after a call that warms up."""
    with contextlib.chdir(join.store.repo_path):  # the DuckDB store takes paths from here
        join.join(rows[:100])
        wall, cpu = time.perf_counter(), time.process_time()
        return join.join(rows), time.perf_counter() - wall, time.process_time() - cpu


def main(count):
    log = pl.concat(World(ads=30_000).log(count)).sort("timestamp").with_columns(pl.lit(1.0).alias(WEIGHT))
    definition = Definition.of(fields_of(log.columns, LogSettings()), CounterSettings())
    keys = row_keys(log, definition)
    history = Fold(definition, [log]).add(log, keys, np.ones(log.height, bool))
    results = {}
    for name, overrides in STORES.items():
        with tempfile.TemporaryDirectory() as folder:
            join = PointInTimeJoin(definition, Path(folder), **overrides)
            write_history(definition, history, Path(folder))
            results[name] = timed_join(
                join, entity_rows(definition, keys, microseconds(log)).with_row_index(ROW)
            )
    (theirs, their_wall, _), (ours, _, _) = results.values()
    assert_frame_equal(theirs.sort(ROW), ours, check_column_order=False, check_dtypes=False, check_exact=True)

    print(f"{count:,} rows, {len(history)} views, {sum(len(each.keys) for each in history):,} counter rows\n")
    print("| store | seconds | CPU seconds | speed | rows in order |\n| --- | --- | --- | --- | --- |")
    for name, (joined, wall, cpu) in results.items():
        in_order = "yes" if joined[ROW].is_sorted() else "no"
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {their_wall / wall:.1f}× | {in_order} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    main(parser.parse_args().rows)
