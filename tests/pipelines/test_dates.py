"""Logs whose times are dates."""

import numpy as np
import polars as pl
import pytest

from clicklift.components.work.featurize import definition_of
from clicklift.config import Config
from clicklift.counters.table import CounterTable
from clicklift.feature_repo.featurize import featurize
from counted import DEFINITION, HOUR, brute_force, log_of, random_rows, read

CONFIG = Config(counters=DEFINITION.settings)


@pytest.mark.parametrize(("every", "zone_hours"), [("1d", 0), ("1d", 5), ("1w", 0)])
def test_training_sees_the_counters_that_a_server_would(tmp_path, every, zone_hours):
    dates = pl.col("timestamp").dt.truncate(every) + zone_hours * HOUR
    rows = random_rows(hours=24 * 12).with_columns(dates)
    last = rows["timestamp"][-1]
    log, asked = log_of(tmp_path / "log", rows, 70), rows.filter(timestamp=last)
    definition = definition_of(log, CONFIG)
    featurize(
        log.window(end=last), definition, lambda rows: np.zeros(rows.height), tmp_path, tmp_path / "scratch"
    )
    served = read(CounterTable.load(tmp_path / "state"), asked, last + 1000 * HOUR)
    np.testing.assert_allclose(served, brute_force(rows, asked, definition), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("every", ["1s", "1h"])
def test_finer_times_keep_the_configured_delay(tmp_path, every):
    rows = random_rows().with_columns(pl.col("timestamp").dt.truncate(every))
    assert definition_of(log_of(tmp_path, rows, 70), CONFIG) == DEFINITION


def test_the_definition_names_the_sources_of_its_keys(tmp_path):
    config = Config(columns={"ad_id": "creative_id"})
    assert definition_of(log_of(tmp_path, random_rows(), 70), config).sources == (("ad_id", "creative_id"),)
