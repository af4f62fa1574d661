"""`POST /rank` over HTTP, against the same service on SciPy, plain torch and LightGBM's predict.

    python benchmarks/rank.py FOLDER [--rows 2000000] [--ads 300000] [--seconds 120]

The first run simulates a log in FOLDER, trains the default model and loads the catalogue. Each service has
one worker, and they take turns. No query is sent twice to one service. Latency at half load is counted from
the moment at which a request was due, in a Poisson stream, so waiting behind others is included.
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import httpx
import numpy as np
import polars as pl

from clicklift.serving.launch import SERVICE, serving
from clicklift.simulator.settings import DURATION, START
from clicklift.simulator.world import World
from clicklift.storage import Workspace

ROUNDS, ROUND_SECONDS, CONNECTIONS = 5, 2, 4
NAMES = {
    "clicklift": "clicklift",
    "plain": "SciPy, plain torch, LightGBM",
    "faiss": "the same with our Faiss index",
    "unlogged": "clicklift without the served log",
}


def prepare(folder, rows, ads):
    def clicklift(*arguments):
        started = time.monotonic()
        subprocess.run(
            [sys.executable, "-m", "clicklift", *map(str, arguments)], check=True, stdout=sys.stderr
        )
        print(f"{arguments[0]} took {time.monotonic() - started:.0f} s", file=sys.stderr)

    at = ("--workspace", folder / "workspace")
    if not (folder / "simulated").exists():
        clicklift("simulate", "--rows", rows, "--ads", ads, "--out", folder / "simulated")
    if not (folder / "workspace" / "catalogue" / "loads").exists():
        clicklift("run", folder / "simulated" / "log", *at)
        clicklift("ads", "load", folder / "simulated" / "ads.parquet", *at)


def bodies_of(world):
    contexts = world.contexts(150_000, START + DURATION, timedelta(hours=1)).drop("hit_id")
    distinct = contexts.unique("query", maintain_order=True).sample(fraction=1, shuffle=True, seed=0)
    return [
        json.dumps({"context": context, "k": 12}).encode() for context in distinct.cast(pl.String).to_dicts()
    ]


async def post(connection, body):
    """A bare client, which leaves the other core to the server."""
    reader, writer = connection
    writer.write(b"POST /rank HTTP/1.1\r\nhost: local\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body))
    head = await reader.readuntil(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200"), head
    await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))


async def drive(url, bodies, seconds, rate=None, connections=CONNECTIONS):
    """The latency of each request: back to back, or due at this many a second."""
    started, latencies, idle = time.perf_counter(), [], asyncio.Queue()
    for _ in range(connections):
        idle.put_nowait(await asyncio.open_connection("127.0.0.1", httpx.URL(url).port))

    async def one(connection, due):
        await post(connection, next(bodies))
        latencies.append(time.perf_counter() - due)
        idle.put_nowait(connection)

    due, rng = time.perf_counter(), np.random.default_rng(0)
    async with asyncio.TaskGroup() as tasks:
        while due < started + seconds:
            if rate:
                due += rng.exponential(1 / rate)
                while time.perf_counter() < due:  # a sleep would be late by a millisecond
                    await asyncio.sleep(0 if due - time.perf_counter() < 0.002 else 0.001)
            connection = await idle.get()
            due = due if rate else time.perf_counter()
            tasks.create_task(one(connection, due))
    while not idle.empty():
        idle.get_nowait()[1].close()
    return latencies, time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for name, default in (("rows", 2_000_000), ("ads", 300_000), ("seconds", 120)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    prepare(arguments.folder, arguments.rows, arguments.ads)
    bodies = bodies_of(World.load(arguments.folder / "simulated"))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parent.resolve()), *sys.path])
    with ExitStack() as stack:
        servers = {}
        for name in NAMES:
            os.environ["RIVAL"] = name
            service = SERVICE if name == "clicklift" else "rank_rivals:Clicklift"
            servers[name] = stack.enter_context(
                serving(Workspace(arguments.folder / "workspace"), service=service)
            )
        shown = {}
        for name, server in servers.items():
            server.wait_until_ready()
            with httpx.Client(trust_env=False) as client:
                replies = [
                    client.post(f"{server.url}/rank", content=body).json()["ads"] for body in bodies[:100]
                ]
            shown[name] = {(i, ad["ad_id"]) for i, ads in enumerate(replies) for ad in ads}
        queues, rates = {name: iter(bodies[100:]) for name in NAMES}, {name: [] for name in NAMES}
        for _ in range(ROUNDS):
            for name, server in servers.items():
                latencies, seconds = asyncio.run(drive(server.url, queues[name], ROUND_SECONDS))
                rates[name].append(len(latencies) / seconds)
        ours = np.median(rates["clicklift"])
        print("| service | requests/s | range | clicklift's ratio | ads shared with clicklift's |")
        print("| --- | --- | --- | --- | --- |")
        for name, label in NAMES.items():
            rate, spread = np.median(rates[name]), f"{min(rates[name]):.0f} to {max(rates[name]):.0f}"
            shared = len(shown[name] & shown["clicklift"]) / len(shown["clicklift"])
            print(f"| {label} | {rate:.0f} | {spread} | {ours / rate:.2f}× | {shared:.1%} |")
        url = servers["clicklift"].url
        latencies, _ = asyncio.run(
            drive(url, queues["clicklift"], arguments.seconds, ours / 2, connections=32)
        )
        p50, p99, p999 = np.quantile(latencies, [0.5, 0.99, 0.999]) * 1000
        print(f"\nAt {ours / 2:.0f} requests/s for {arguments.seconds} s:", end=" ")
        print(f"median {p50:.1f} ms, p99 {p99:.1f} ms, p99.9 {p999:.1f} ms")
        lines = [
            line for line in httpx.get(f"{url}/metrics", trust_env=False).text.splitlines() if "/rank" in line
        ]
        sums, counts = (
            {
                line.split('stage="')[1].split('"')[0]: float(line.split()[-1])
                for line in lines
                if f"seconds_{kind}" in line
            }
            for kind in ("sum", "count")
        )
        print(
            "Mean ms in each stage:",
            ", ".join(f"{name} {1000 * sums[name] / counts[name]:.2f}" for name in sums),
        )


if __name__ == "__main__":
    main()
