"""Times the counters and the served log on a simulated log, from featurizing it to reading one request.

    clicklift simulate --rows 2000000 --ads 300000 --seed 1 --out sim
    python benchmarks/counters.py sim/log

The log's last hour is kept back for the update, whose result is checked against a fold of all the rows.
"""

import resource
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from datetime import timedelta

import numpy as np
import polars as pl

from clicklift.counters.accumulator import Accumulator
from clicklift.counters.arrivals import give_log
from clicklift.counters.definition import Definition
from clicklift.counters.keys import row_keys
from clicklift.counters.live import Coverage
from clicklift.counters.settings import CounterSettings
from clicklift.counters.steps import halvings
from clicklift.counters.table import CounterTable
from clicklift.counters.update import fold_rows
from clicklift.data.conform import fields_of
from clicklift.data.fields import ROW, WEIGHT
from clicklift.data.log import Log, microseconds
from clicklift.data.settings import LogSettings
from clicklift.feature_repo.featurize import featurize
from clicklift.feature_repo.online import OnlineCounters, seed, update
from clicklift.feedback.joined import settle
from clicklift.feedback.served import ServedLog
from clicklift.feedback.settings import FeedbackSettings
from clicklift.storage import Workspace

SETTINGS = CounterSettings()


@contextmanager
def timed(job, count, unit):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    rates = f"{count / wall:,.0f} | {cpu / count * 1e6:.2f}"
    print(f"| {job} | {count:,} {unit} | {wall:.2f} | {rates} | {peak:.1f} |", flush=True)


def past_the_limit():
    """The worst case for an entity's state: every row has a new key."""
    rng, size, steps = np.random.default_rng(0), 500_000, 80
    accumulator = Accumulator(halvings(SETTINGS), SETTINGS.max_keys)
    with timed("one entity, past `max_keys`", size * steps, "new keys"):
        for step in range(1, steps + 1):
            own, keys = np.full(size, step), rng.integers(-(2**63), 2**63, size)
            accumulator.add(keys, own, own - 1, np.ones((size, 3)), np.zeros(size, bool))
    assert len(accumulator.counters.keys) <= SETTINGS.max_keys + size


def requests(rows, definition, count):
    """One context with 1,000 random ads of the log, which are seldom in the CPU's caches."""
    rng, keys, times = np.random.default_rng(0), row_keys(rows, definition), microseconds(rows)
    for context in rng.integers(0, rows.height, count):
        ads, same = rng.integers(0, rows.height, 1_000), np.full(1_000, context)
        own = ("ad_id", "campaign_id", "advertiser_id")
        yield {name: column[ads if name in own else same] for name, column in keys.items()}, times[same]


def counters(workspace, rows):
    fields, folder = fields_of(rows.columns, LogSettings()), workspace.local
    definition = Definition.of(fields, SETTINGS)
    is_new = pl.col("timestamp") > pl.col("timestamp").max() - timedelta(hours=1)
    old, new = rows.filter(~is_new), rows.filter(is_new)

    def run(log, share, out):
        featurize(log, definition, lambda rows: (rows[ROW] % share == 0).to_numpy(), out, out / "feast")

    run(Log.write(folder / "few", fields, [old[:50_000]]), 1, folder / "warm")
    log = Log.write(folder / "log", fields, old.iter_slices(1_000_000))
    for share in (10, 1):
        with timed(f"featurize, with features for 1 row in {share}", old.height, "rows"):
            run(log, share, folder / str(share))
    table = CounterTable.load(folder / "10/state")
    with timed("seed SQLite", sum(len(layer.keys) for (layer,) in table.layers.values()), "keys"):
        seed(workspace, "10/state")
    give_log(workspace, Log.write(folder / "new", fields, [new]), Coverage())
    with timed("update by an hour", new.height, "rows"):
        assert update(workspace, definition) == new.height

    online, asked = OnlineCounters(workspace, definition), list(requests(rows, definition, 2_000))
    fold_rows(definition, lambda: iter([rows])).save(folder / "full")
    full = CounterTable.load(folder / "full")
    for request in asked:
        np.testing.assert_allclose(online.features(*request), full.features(*request), 1e-5, 1e-5)
    with timed("read a context and 1,000 ads", len(asked), "requests"):
        for request in asked:
            online.read(*request)


def served(workspace, rows, replies=20_000):
    settings, rng = FeedbackSettings(attribution_window=0), np.random.default_rng(0)
    ads = rows.select("ad_id", "title", "description", "campaign_id", "advertiser_id", "bid").unique("ad_id")
    contexts = rows.select("timestamp", "query", "user_id", "site")[:replies].to_dicts()
    picked, slots, ctrs = rng.integers(0, ads.height, (replies, 12)), list(range(1, 13)), [0.1] * 12
    with (
        timed("log replies of 12 ads, writing included", replies, "replies"),
        closing(ServedLog(workspace, settings)) as log,
        timed("`record` alone", replies, "replies"),
    ):
        for hit, context in enumerate(contexts):
            log.record(1, str(hit), context["timestamp"], context, ads, picked[hit], slots, ctrs)
    with closing(ServedLog(workspace, settings)) as log:
        for hit, ad in enumerate(ads["ad_id"][picked[:, 0]]):
            log.acknowledge([{"hit_id": str(hit), "ad_id": ad, "type": "impression"}])
    with timed("join them", 12 * replies, "returned ads"):
        assert settle(workspace, settings).shown == replies


def main(location):
    print("| job | size | seconds | a second | CPU µs each | peak GiB so far |\n|" + " --- |" * 6)
    past_the_limit()
    rows = (
        pl.read_parquet(location)
        .sort("timestamp")
        .with_row_index(ROW)
        .with_columns(pl.lit(1.0).alias(WEIGHT))
    )
    with tempfile.TemporaryDirectory() as folder:
        counters(Workspace(folder), rows)
        served(Workspace(folder), rows)


if __name__ == "__main__":
    main(sys.argv[1])
