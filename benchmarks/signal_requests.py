"""Times each signal's share of a request: encoding one context, and scoring 1,000 of a catalogue's ads.

    python benchmarks/signal_requests.py [--ads M] [SIGNAL ...]

The log and the catalogue are simulated. Every request has another context and other ads, drawn at random, so
the ads are not in the CPU's nearest caches. Times are medians of CPU time.
"""

import argparse
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.signals import signal_type
from clicklift.simulator.settings import DURATION, START
from clicklift.simulator.world import World
from logs import simulated_log

CANDIDATES, REQUESTS = 1000, 500


def timed(function, *arguments):
    start = time.thread_time()
    return function(*arguments), time.thread_time() - start


def main(names, ads, folder):
    world, rng = World(ads, seed=0), np.random.default_rng(0)
    log, catalogue = simulated_log(world, 100_000, folder), world.catalogue()
    contexts = world.contexts(REQUESTS, START + DURATION, timedelta(hours=1)).with_columns(depth=pl.lit(3.0))
    print(f"{catalogue.height:,} ads\n")
    print(f"| signal | context, µs | {CANDIDATES:,} ads, µs | catalogue, s | bytes an ad |\n{'| --- ' * 5}|")
    for name in names:
        kind = signal_type(name)
        signal = kind.fit(log, kind.settings_type(), seed=0)
        signal.encode_ads(catalogue.head(100))  # compiles
        encoded, encoding = timed(signal.encode_ads, catalogue)
        times, first = [], np.zeros(CANDIDATES, np.int64)
        for context in contexts.iter_slices(1):
            chosen = rng.integers(catalogue.height, size=CANDIDATES)
            arrays, for_context = timed(signal.encode_contexts, context)
            scores, for_ads = timed(signal.score, arrays, encoded, first, chosen)
            times.append((for_context, for_ads))
        afresh = signal.score(arrays, signal.encode_ads(catalogue[chosen]), first, np.arange(CANDIDATES))
        np.testing.assert_array_equal(scores, afresh)
        for_context, for_ads = 1e6 * np.median(times, axis=0)
        size = sum(array.nbytes for array in encoded.values()) / catalogue.height
        print(f"| `{name}` | {for_context:.0f} | {for_ads:.0f} | {encoding:.1f} | {size:,.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "signals", nargs="*", default=["dssm", "tfidf", "bm25", "trigram", "linear", "word_vectors"]
    )
    parser.add_argument("--ads", type=int, default=300_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.signals, arguments.ads, Path(scratch))
