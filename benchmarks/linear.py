"""Trains the hashed logistic regression and Vowpal Wabbit on the same random rows, each on one core.

    pip install vowpalwabbit; python benchmarks/linear.py

Both make one pass over the same features with 22 bits, and each takes the best of a few rates on rows that
come before the tested ones. Vowpal Wabbit is timed from its cache, in which features are already hashed, so
clicklift is timed both from hashed features and from Parquet. Times are CPU times.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.data.fields import HIT, ROW, WEIGHT, Fields
from clicklift.data.log import Log
from clicklift.evaluation.metrics import log_loss
from clicklift.signals.linear import ftrl
from clicklift.signals.linear.features import Features
from clicklift.signals.linear.settings import LinearSettings
from clicklift.signals.linear.signal import Linear, prepare, start_learner

NAMES = ("ad_id", *(f"field{i}" for i in range(1, 30)))
FIELDS = Fields(ad_categorical=NAMES[1:])
VW_OPTIONS = [
    *(f"--ftrl --ftrl_alpha {rate} --ftrl_beta 1" for rate in (0.03, 0.1, 0.3)),
    *(f"--learning_rate {rate}" for rate in (0.03, 0.1, 0.3)),
]
RUN_VW = """
import sys, time, vowpalwabbit
start = time.process_time()
vowpalwabbit.Workspace(arg_list=sys.argv[1:]).finish()
print(time.process_time() - start)
"""


def make_rows(count):
    """Long-tailed fields of 10 to a million values, each value with an effect of its own."""
    rng = np.random.default_rng(0)
    columns, logits = {}, np.full(count, -3.0)
    for name, size in zip(NAMES, np.geomspace(10**6, 10, len(NAMES)).astype(int), strict=True):
        values = (size ** rng.random(count)).astype(int) - 1
        columns[name], logits = pl.Series(values).cast(pl.String), logits + rng.normal(0, 0.2, size)[values]
    return pl.DataFrame(columns).with_columns(
        pl.int_range(count).alias(ROW),
        pl.int_range(count).alias(HIT),
        pl.lit(1.0).alias(WEIGHT),
        timestamp=datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=1) * pl.int_range(count),
        clicks=pl.Series(rng.random(count) < 1 / (1 + np.exp(-logits))).cast(pl.Int64),
        impressions=1,
    )


def losses(predicted, clicks):
    """Of predictions made just before each row was learned: the next to last tenth tunes, the last tests."""
    tenths = zip(np.array_split(predicted, 10)[-2:], np.array_split(clicks, 10)[-2:], strict=True)
    return tuple(log_loss(p, c, np.ones(len(c))) for p, c in tenths)


def ours(log, rows, settings):
    slices = [inputs for _, inputs in prepare(Features.fit(log, settings, 0, None), rows)]
    learner = start_learner(settings)
    start = time.process_time()
    predicted = np.concatenate([ftrl.learn(learner, *inputs) for inputs in slices])
    return *losses(predicted, rows["clicks"].to_numpy()), time.process_time() - start


def vowpal_wabbit(*options):
    common = ["--quiet", "--loss_function", "logistic", "--link", "logistic", "-b", "22"]
    return float(subprocess.check_output([sys.executable, "-c", RUN_VW, *common, *options]))


def main(count, folder):
    rows = make_rows(count)
    log = Log.write(folder / "log", FIELDS, rows.iter_slices(500_000))
    Linear.fit(log.window(end=rows["timestamp"][10]), LinearSettings(), 0)  # compiles

    grid = [LinearSettings(learning_rate=rate) for rate in (0.03, 0.1, 0.3)]
    (_, our_loss, from_hashes), best = min(((ours(log, rows, s), s) for s in grid), key=lambda run: run[0])
    start = time.process_time()
    Linear.fit(log, best, 0)
    from_parquet = time.process_time() - start

    features = (f"{number}_" + pl.col(name) for number, name in enumerate(NAMES))
    lines = rows.select(pl.concat_str(2 * pl.col("clicks") - 1, pl.lit("|f"), *features, separator=" "))
    lines.write_csv(folder / "rows.vw", include_header=False, quote_style="never")
    cache = ["-d", folder / "rows.vw", "--cache_file", folder / "cache"]  # the text is read only once
    from_text = vowpal_wabbit(*cache)
    tried = {}
    for options in VW_OPTIONS:
        vowpal_wabbit(*cache, *options.split(), "-p", folder / "predicted")
        tried[options] = losses(np.loadtxt(folder / "predicted"), rows["clicks"].to_numpy())
    chosen = min(tried, key=tried.get)
    from_cache = min(vowpal_wabbit(*cache, *chosen.split()) for _ in range(2))

    print(f"{count:,} random rows of {len(NAMES)} fields; rate {best.learning_rate}; vw {chosen}")
    print(f"{'':36}{'rows/s':>12}{'ratio':>8}{'log loss':>10}")
    for name, seconds, loss in [
        ("clicklift from hashed features", from_hashes, our_loss),
        ("clicklift from Parquet", from_parquet, our_loss),
        ("Vowpal Wabbit from its cache", from_cache, tried[chosen][1]),
        ("Vowpal Wabbit from text", from_text, tried[chosen][1]),
    ]:
        print(f"{name:36}{count / seconds:12,.0f}{from_cache / seconds:8.1f}{loss:10.5f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=2_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().rows, Path(scratch))
