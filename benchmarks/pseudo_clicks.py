"""The AUROC of signals alone on Home Depot's pseudo-clicks, for queries that they have never seen.

    CLICKLIFT_DATASETS=FOLDER python benchmarks/pseudo_clicks.py [--vectors FILE] [SIGNAL ...]

Relevant pairs are clicks and random pairs are non-clicks, 7% positive. Random pairs are easy to tell, so read
every figure beside that of `trigram`, which learns nothing. Settings are the defaults. Times are CPU times.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import polars as pl

from clicklift.data.fields import WEIGHT
from clicklift.data.pairs import Pairs
from clicklift.evaluation.metrics import auc
from clicklift.importers.pseudo_clicks import HOLDOUT_FROM
from clicklift.signals import signal_type
from clicklift.signals.protocol import score_pairs
from logs import home_depot_log, validated


def main(names, vectors, folder):
    log = validated(*home_depot_log(Path(os.environ["CLICKLIFT_DATASETS"]), folder), folder / "validated")
    training, holdout = log.window(end=HOLDOUT_FROM), pl.concat(log.window(HOLDOUT_FROM).partitions())
    assert not set(holdout["query"]) & set(pl.concat(training.partitions(["query"]))["query"])
    print(f"{training.totals.rows:,} rows to learn from, {holdout.height:,} held out\n")
    print(f"| signal | AUROC | fitting, s |\n{'| --- ' * 3}|")
    for name in names:
        kind, start = signal_type(name), time.process_time()
        given = {"file": vectors} if "file" in kind.settings_type.model_fields else {}
        signal = kind.fit(training, kind.settings_type(**given), seed=0)
        seconds = time.process_time() - start
        scores = score_pairs(signal, Pairs.of(holdout, log.fields))[0]
        print(
            f"| `{name}` | {auc(scores, holdout['clicks'], holdout[WEIGHT]):.4f} | {seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("signals", nargs="*", default=["trigram", "word_vectors", "dssm", "deep_word_match"])
    parser.add_argument("--vectors", type=Path, help="a GloVe or word2vec text file; else they are learned")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.signals, arguments.vectors, Path(scratch))
