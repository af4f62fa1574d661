"""Whole commands on large simulated logs, beside their peers.

    pip install catboost 'feast[duckdb]'
    CLICKLIFT_DATASETS=DIR python benchmarks/speed.py FOLDER [mind 2M catboost 10M predict 100M join]

Logs have 300,000 ads and up to 5 million users, and stay in FOLDER; `100M` needs 30 GB there. Every run has a
new workspace. Times are of whole processes with their imports, after numba has filled its cache. Memory is
the peak of the sum of their resident sets, which counts shared pages more than once.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import polars as pl
import psutil

from clicklift.data.log import Log
from clicklift.data.split import Split
from clicklift.evaluation.metrics import llp

HERE, CLICKLIFT = Path(__file__).parent, (sys.executable, "-m", "clicklift")
SIZES = {"2M": 2_000_000, "10M": 10_000_000, "100M": 100_000_000}


def measure(label, *command):
    """Prints the seconds and the memory, and gives the seconds and the standard output."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.25)
        seconds, output = time.perf_counter() - started, process.stdout.read()
    assert process.returncode == 0, output
    print(f"{label}: {seconds:,.0f} s, {peak / 2**30:.1f} GiB", flush=True)
    return seconds, output


def simulated(folder, size):
    if not (folder / size).exists():
        world = ("--ads", 300_000, "--users", 5_000_000, "--seed", 7)
        measure(
            f"simulate {size}", *CLICKLIFT, "simulate", "--rows", SIZES[size], *world, "--out", folder / size
        )
    return folder / size / "log"


def run(folder, name, *arguments):
    shutil.rmtree(workspace := folder / f"{name} workspace", ignore_errors=True)
    outcome = json.loads(
        measure(f"run {name}", *CLICKLIFT, "run", *arguments, "--workspace", workspace, "--json")[1]
    )
    print(f"  llp {outcome['llp']:.4f}, {'promoted' if outcome['promoted'] else outcome['reasons']}")


def trained(folder, size):
    if not (folder / f"{size} workspace").exists():
        run(folder, size, simulated(folder, size))
    return folder / f"{size} workspace"


def mind(folder):
    if not (folder / "mind").exists():
        source = Path(os.environ["CLICKLIFT_DATASETS"], "mind")
        measure("import mind", *CLICKLIFT, "import", "mind", source, "--out", folder / "mind")
    run(folder, "mind", folder / "mind" / "log", "--config", folder / "mind" / "clicklift.yaml")


def catboost(folder):
    """Only its fit is timed, on the validated rows before the holdout."""
    from catboost import CatBoostClassifier, Pool
    from peers import BAG_OF_WORDS, spaced_words

    (steps,) = trained(folder, "2M").glob("runs/*")
    log = Log.open(steps / "validate" / "log")
    split, fields = Split.model_validate_json((steps / "split" / "split.json").read_bytes()), log.fields
    texts, ids = [*fields.context_text, *fields.ad_text], [*fields.ad_ids, *fields.categorical]

    def table(window):
        rows = pl.concat(window.partitions())
        frame = rows.select(
            *(spaced_words(rows[name]) for name in texts), pl.col(ids).fill_null(""), *fields.numeric
        )
        return Pool(frame.to_pandas(), rows["clicks"].to_numpy(), cat_features=ids, text_features=texts)

    # As in `peers.py`, it gets no user id. Its default for texts would add naive Bayes to the bag of words.
    model = CatBoostClassifier(500, verbose=False, allow_writing_files=False, **BAG_OF_WORDS)
    training, holdout, started = table(split.training(log)), table(split.holdout(log)), time.perf_counter()
    model.fit(training)
    print(f"CatBoost's fit on 2M: {time.perf_counter() - started:,.0f} s")
    clicks = pl.Series(holdout.get_label()).cast(pl.Float64).to_numpy()
    print(f"  llp {llp(model.predict_proba(holdout)[:, 1], clicks, clicks * 0 + 1):.4f}")


def predict(folder):
    log, workspace, ours, theirs = (
        simulated(folder, "10M"),
        trained(folder, "10M"),
        folder / "ours.parquet",
        folder / "theirs",
    )
    shutil.rmtree(theirs, ignore_errors=True)
    seconds, _ = measure("predict 10M", *CLICKLIFT, "predict", log, "--out", ours, "--workspace", workspace)
    plain, _ = measure("plain predict 10M", sys.executable, HERE / "plain_predict.py", workspace, log, theirs)
    first, second = (pl.read_parquet(each, columns=["predicted_ctr"]).to_series() for each in (ours, theirs))
    gap = (second / first - 1).abs().mean()
    assert gap < 1e-3, gap  # single precision moves a few rows across a split
    print(f"  {len(first) / seconds:,.0f} rows/s, {plain / seconds:.1f}× the plain one; mean gap {gap:.0e}")


def main(folder, *parts):
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    for part in parts or ("mind", "2M", "catboost", "10M", "predict", "100M", "join"):
        if part in SIZES:
            run(folder, part, simulated(folder, part))
        elif part == "join":
            subprocess.run([sys.executable, HERE / "join.py"], check=True)
        else:
            {"mind": mind, "catboost": catboost, "predict": predict}[part](folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
