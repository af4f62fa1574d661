"""Judges one window with clicklift's monitor, and with Evidently's classification and drift presets.

    python benchmarks/monitoring.py [--rows 1000000]

The rows are simulated, and their predictions are the true CTRs. Both sides start from rows in memory and end
with a page. The presets get the same reference of 10,000 rows, and the numeric and categorical columns only;
the monitor also judges each site and position, and reads the texts.
"""

import argparse
import time
from datetime import timedelta

import numpy as np
import polars as pl
from evidently import BinaryClassification, DataDefinition, Dataset, Report
from evidently.presets import ClassificationPreset, DataDriftPreset

from clicklift.data.fields import HIT, WEIGHT
from clicklift.hashing import hash_strings
from clicklift.monitoring.baseline import CALIBRATED
from clicklift.monitoring.check import Judge, State
from clicklift.monitoring.drift import Reference
from clicklift.monitoring.page import report
from clicklift.monitoring.results import MonitorResult
from clicklift.monitoring.settings import MonitorSettings
from clicklift.monitoring.watch import Watch
from clicklift.simulator.settings import START
from clicklift.simulator.world import World
from clicklift.text.tokens import words

NUMERIC, CATEGORICAL, TEXTS = (
    ["predicted_ctr", "depth"],
    ["site", "position"],
    ["query", "title", "description"],
)


def simulate(world, rows, start):
    return pl.concat(world.log(rows, start, timedelta(hours=1))).with_columns(
        pl.col("hit_id").rle_id().cast(pl.Int64).alias(HIT),
        pl.lit(1.0).alias(WEIGHT),
        predicted_ctr="true_ctr",
        depth=pl.len().over("hit_id").cast(pl.Float64),
    )


def monitor(rows, past):
    seen = {name: pl.Series(np.unique(words(past[name]).keys)) for name in TEXTS}
    seen["ad_id"] = pl.Series(np.unique(hash_strings(past["ad_id"])))
    reference = Reference(past.select(*NUMERIC, *CATEGORICAL).to_dict(), past.to_dict(), seen)
    watch, settings = Watch.of(None, CALIBRATED, {name: {} for name in CATEGORICAL}), MonitorSettings()
    judge = Judge(watch, State(), settings, settings.false_alert_rate, reference)
    judge.add(rows)
    (window,) = judge.finish()
    report(MonitorResult(source="logged", status=window.status, reasons=[], window=window), [window])
    return -window.sums.likelihood / window.sums.weight


def presets(rows, past):
    columns = DataDefinition(
        numerical_columns=NUMERIC,
        categorical_columns=CATEGORICAL,
        classification=[BinaryClassification(target="clicks", prediction_probas="predicted_ctr")],
    )
    now, before = (
        Dataset.from_pandas(each.select("clicks", *NUMERIC, *CATEGORICAL).to_pandas(), columns)
        for each in (rows, past)
    )
    snapshot = Report([ClassificationPreset(), DataDriftPreset([*NUMERIC, *CATEGORICAL])]).run(now, before)
    snapshot.get_html_str(as_iframe=False)
    return next(
        each["value"] for each in snapshot.dict()["metrics"] if each["metric_name"].startswith("LogLoss")
    )


def main(count):
    world = World(30_000)
    past, rows = simulate(world, 10_000, START), simulate(world, count, START + timedelta(days=1))
    print(f"| one window of {count:,} rows | seconds | CPU seconds | log loss |\n| --- | --- | --- | --- |")
    losses = []
    for name, judge in (("clicklift's monitor", monitor), ("Evidently's presets", presets)):
        judge(rows.head(5000), past)  # loads what is imported or compiled on first use
        wall, cpu = time.perf_counter(), time.process_time()
        losses.append(judge(rows, past))
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {losses[-1]:.6f} |")
    np.testing.assert_allclose(*losses, rtol=1e-6)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=1_000_000)
    main(parser.parse_args().rows)
