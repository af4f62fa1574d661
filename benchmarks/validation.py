"""Validates a simulated log, and copies its rows as `predict` does, with clicklift and with plain pandas.

    python benchmarks/validation.py [--folder DIR]

Each case runs in a new process, and its time includes the imports. DIR keeps the inputs (1 GB) between runs.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import clicklift  # noqa: F401  (switches the libraries' telemetry off)

TEXTS = (
    "hit_id",
    "query",
    "user_id",
    "site",
    "ad_id",
    "title",
    "description",
    "campaign_id",
    "advertiser_id",
)
CASES = [  # job, input, rows, whether pandas does it too
    ("validate", "small.parquet", 100_000, True),
    ("validate", "medium.parquet", 2_000_000, True),
    ("validate", "sim/log", 10_000_000, False),
    ("validate", "shuffled.parquet", 2_000_000, False),
    ("validate", "medium.csv", 1_000_000, False),
    ("copy", "medium.parquet", 2_000_000, True),
    ("copy", "medium.csv", 1_000_000, True),
]


def prepare(folder):
    import polars as pl

    simulate = ["simulate", "--rows", "10000000", "--ads", "300000", "--seed", "1", "--out", folder / "sim"]
    subprocess.run([sys.executable, "-m", "clicklift", *simulate], check=True, stdout=sys.stderr)
    rows = pl.read_parquet(folder / "sim" / "log", n_rows=2_000_000)
    rows[:100_000].write_parquet(folder / "small.parquet")
    rows.write_parquet(folder / "medium.parquet")
    rows.sample(fraction=1, shuffle=True, seed=0).write_parquet(folder / "shuffled.parquet")
    rows[:1_000_000].write_csv(folder / "medium.csv")


def clicklift_validate(source, out):
    from clicklift.data.settings import LogSettings
    from clicklift.data.validation import validate_log

    summary = validate_log(str(source), LogSettings(), out, out)
    return summary.rows_used, summary.clicks


def pandas_validate(source, out):
    """The same expectations on the whole log in memory, which takes the rows' types on trust."""
    import great_expectations as gx
    import pandas as pd

    rows, gxe = pd.read_parquet(source), gx.expectations
    checks = [gxe.ExpectColumnValuesToNotBeNull(column=name) for name in ("timestamp", "ad_id", "clicks")]
    checks += [
        gxe.ExpectColumnValuesToBeBetween(column=n, min_value=0) for n in ("clicks", "position", "bid")
    ]
    checks += [gxe.ExpectColumnValueLengthsToBeBetween(column=name, max_value=32_768) for name in TEXTS]
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("log").add_dataframe_asset("rows")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": rows})
    assert batch.validate(gx.ExpectationSuite("log", expectations=checks)).success
    rows = rows[~rows["is_bot"]].sort_values("clicks", ascending=False, kind="stable")
    rows = rows.drop_duplicates(["hit_id", "ad_id", "position"]).sort_values(
        ["timestamp", "hit_id", "position"]
    )
    rows["depth"] = rows.groupby("hit_id")["ad_id"].transform("size")
    rows.to_parquet(out / "log.parquet", compression="lz4")
    return len(rows), int(rows["clicks"].sum())


def clicklift_copy(source, out):
    from clicklift.data.conform import fields_of, read_rows
    from clicklift.data.export import write_rows
    from clicklift.data.settings import LogSettings

    batches = read_rows(str(source), LogSettings(), fields_of((*TEXTS, "position"), LogSettings()))
    return write_rows((rows for rows, _ in batches), out / source.name)


def pandas_copy(source, out):
    import pandas as pd

    if source.suffix == ".csv":
        rows = pd.read_csv(source, dtype=dict.fromkeys(TEXTS, str))
        rows.to_csv(out / source.name, index=False)
    else:
        rows = pd.read_parquet(source)
        rows.to_parquet(out / source.name)
    return len(rows)


def measure(function, source):
    """The answer, the seconds, the CPU seconds and the peak GiB of a process."""
    with tempfile.TemporaryDirectory(dir=source.parent) as out:
        command = [sys.executable, __file__, "--call", function, source, out]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
            answer = child.stdout.read()
            usage = os.wait4(child.pid, 0)[2]
        seconds = time.perf_counter() - start
        return json.loads(answer), seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20


def compare(folder):
    print(
        "| job | input | rows | seconds | rows/s | CPU seconds | peak GiB | pandas, seconds | pandas, GiB |"
    )
    print("| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    for job, name, rows, has_peer in CASES:
        answer, seconds, cpu, memory = measure(f"clicklift_{job}", folder / name)
        peer = "– | –"
        if has_peer:
            expected, peer_seconds, _, peer_memory = measure(f"pandas_{job}", folder / name)
            assert answer == expected, (answer, expected)
            peer = f"{peer_seconds:.1f} | {peer_memory:.1f}"
        speed = f"{seconds:.1f} | {round(rows / seconds, -3):,.0f} | {cpu:.1f} | {memory:.1f}"
        print(f"| {job} | {name} | {rows:,} | {speed} | {peer} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--call", nargs="+", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.call:
        function, *paths = given.call
        print(json.dumps(globals()[function](*map(Path, paths))))
        return
    with tempfile.TemporaryDirectory() as temporary:
        folder = given.folder or Path(temporary)
        if not (folder / "medium.csv").exists():  # in another process, whose memory no case inherits
            subprocess.run(
                [sys.executable, __file__, "--call", "prepare", folder], check=True, stdout=sys.stderr
            )
        compare(folder)


if __name__ == "__main__":
    main()
