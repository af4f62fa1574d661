"""Scores one model with clicklift's tree kernel, LightGBM and lleaves, each on one core.

    python benchmarks/trees.py [--lleaves PYTHON]

lleaves needs an older llvmlite than numba does, so PYTHON is the interpreter of an environment of its own:
`pip install lleaves "llvmlite<0.44"`. The rows are random. In a request, a third of the columns are constant.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

COLUMNS, CATEGORICAL = 45, [0, 20, 21]


def seconds(score, rows):
    """The median CPU time of a call, over half a second of calls."""
    score(rows)
    times = []
    while sum(times) < 0.5:
        start = time.process_time()
        score(rows)
        times.append(time.process_time() - start)
    return float(np.median(times))


def make_rows(rng, count):
    rows = rng.normal(size=(count, COLUMNS)).astype(np.float32)
    rows[:, CATEGORICAL] = rng.integers(0, 20, (count, len(CATEGORICAL)))
    rows[:, 1::4] = np.where(rng.random(rows[:, 1::4].shape) < 0.1, np.nan, rows[:, 1::4])
    return rows


def time_lleaves(folder):
    """Runs in lleaves' environment. Float64 rows are what it takes without a copy."""
    import lleaves

    model = lleaves.Model(folder / "model.txt")
    model.compile(raw_score=True)
    score = partial(model.predict, n_jobs=1)
    times = {}
    for name, expected in np.load(folder / "scores.npz").items():
        rows = np.load(folder / "rows.npz")[name].astype(np.float64)
        np.testing.assert_allclose(score(rows), expected, atol=1e-9)
        times[name] = seconds(score, rows)
    print(json.dumps(times))


def main(arguments):
    import lightgbm

    from clicklift.ranking.trees import Forest

    rng = np.random.default_rng(0)
    rows = make_rows(rng, 50_000)
    logits = np.sin(2 * np.nan_to_num(rows)) @ rng.normal(0, 0.3, COLUMNS) - 2
    clicks = rng.random(len(rows)) < 1 / (1 + np.exp(-logits))
    data = lightgbm.Dataset(rows, clicks, categorical_feature=CATEGORICAL)
    parameters = {"objective": "binary", "num_leaves": arguments.leaves, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(parameters, data, arguments.trees)
    forest = Forest.from_lightgbm(booster)
    reference = partial(booster.predict, raw_score=True, num_threads=1)

    cases = {f"{count:,} rows": make_rows(rng, count) for count in (1, 1000, arguments.rows)}
    request = cases["a request of 1,000"] = make_rows(rng, 1000)
    request[:, : COLUMNS // 3] = request[0, : COLUMNS // 3]
    scores = {name: reference(rows) for name, rows in cases.items()}

    compiled = {}
    if arguments.lleaves:
        with tempfile.TemporaryDirectory() as folder:
            booster.save_model(Path(folder) / "model.txt")
            np.savez(Path(folder) / "rows.npz", **cases)
            np.savez(Path(folder) / "scores.npz", **scores)
            compiled = json.loads(subprocess.check_output([arguments.lleaves, __file__, "--child", folder]))

    print(f"{arguments.trees} trees of {arguments.leaves} leaves, {COLUMNS} columns; CPU ms a call")
    header = ["rows", "clicklift", "LightGBM", *["lleaves"] * bool(compiled)]
    print("\n|", " | ".join(header), "|\n|", " --- |" * len(header))
    for name, rows in cases.items():
        columns = np.ascontiguousarray(rows.T)
        np.testing.assert_array_equal(forest.raw_scores(columns), scores[name])
        ours = seconds(forest.raw_scores, columns)
        peers = [seconds(reference, rows), *([compiled[name]] if compiled else [])]
        print(f"| {name} | {ours * 1e3:,.3f} |", *(f"{t * 1e3:,.3f} ({t / ours:.1f}×) |" for t in peers))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        time_lleaves(Path(sys.argv[2]))
    else:
        parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
        parser.add_argument("--lleaves", metavar="PYTHON")
        parser.add_argument("--trees", type=int, default=300)
        parser.add_argument("--leaves", type=int, default=31)
        parser.add_argument("--rows", type=int, default=100_000, help="the largest batch")
        main(parser.parse_args())
