"""Live counters: seeding, updates, rebuilding and reading."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from itertools import count, pairwise

import numpy as np
import polars as pl
import pytest
import redis

from clicklift.counters.arrivals import give_log
from clicklift.counters.definition import TRAFFIC, USER, Definition
from clicklift.counters.keys import row_keys
from clicklift.counters.live import current_record, live_folder, live_table
from clicklift.counters.settings import CounterSettings
from clicklift.counters.update import fold_rows
from clicklift.data.fields import WEIGHT
from clicklift.data.log import microseconds
from clicklift.data.settings import LogSettings, Period
from clicklift.errors import InputError
from clicklift.feature_repo import online
from clicklift.feature_repo.online import OnlineCounters, rebuild, seed, update
from clicklift.feedback.joined import settle
from clicklift.feedback.served import ServedLog
from clicklift.feedback.settings import FeedbackSettings
from clicklift.storage import Workspace
from counted import DEFINITION, FIELDS, HOUR, START, brute_force, log_of, random_rows, read

ROWS = random_rows(900).with_columns(pl.col("clicks").clip(0, 1), pl.lit(1.0).alias(WEIGHT), impressions=1)
NUMBERS = count()


def hours(start, end):
    return ROWS.filter(
        pl.col("timestamp").is_between(START + start * HOUR, START + end * HOUR, closed="left")
    )


@pytest.fixture
def workspace(tmp_path):
    """Seeded in the middle of a step."""
    workspace = Workspace(tmp_path)
    assert seed(workspace, state_of(workspace, hours(0, 6.5)))
    return workspace


def state_of(workspace, rows, definition=DEFINITION, excluded=()):
    with workspace.writing(path := f"states/{next(NUMBERS)}") as folder:
        fold_rows(definition, lambda: iter([rows])).save(folder, excluded)
    return path


def give(workspace, rows):
    with workspace.scratch() as folder:
        return give_log(
            workspace, log_of(folder, rows, 100), current_record(workspace, DEFINITION)[1].coverage
        )


def serve(workspace, rows):
    settings = FeedbackSettings(attribution_window=0, shown="all")
    with closing(ServedLog(workspace, settings)) as log:
        ads = rows.select("ad_id", "Ad topic")
        for i, row in enumerate(rows.iter_rows(named=True)):
            context = {name: row[name] for name in FIELDS.context}
            log.record(
                1, row["hit_id"], row["timestamp"], context, ads, np.array([i]), [row["position"]], [0.1]
            )
        log.acknowledge(rows.filter(clicks=1).select("hit_id", "ad_id", type=pl.lit("click")).to_dicts())
    settle(workspace, settings)


def assert_holds(workspace, rows, definition=DEFINITION):
    """The table and the online store both give what one sum over these rows does."""
    table = live_table(workspace, definition)
    at, asked = table.watermark + HOUR / 2, ROWS[::3]
    offline = read(table, asked, at, definition)
    expected = brute_force(rows, asked.with_columns(timestamp=at), definition)
    np.testing.assert_allclose(offline, expected, rtol=1e-5, atol=1e-5)
    counters = OnlineCounters(workspace, definition)
    np.testing.assert_array_equal(read(counters, asked, at, definition), offline)
    np.testing.assert_array_equal(read(counters, asked[5], at, definition), offline[:, 5:6])


def test_updates_that_cut_steps_anywhere_equal_a_full_fold(workspace):
    assert_holds(workspace, hours(0, 6.5))
    reader, depths = OnlineCounters(workspace, DEFINITION), []
    for number, (start, end) in enumerate(pairwise([6.5, 6.6, 6.9, 7.2, 9.5, 9.6, 12])):
        (serve if number % 2 else give)(workspace, hours(start, end))
        assert update(workspace, DEFINITION) == hours(start, end).height
        assert_holds(workspace, hours(0, end))
        depths.append(len(live_table(workspace, DEFINITION).layers[USER]))
    assert not reader.is_current()
    assert depths[0] == 2 and min(depths) == 1  # noqa: PT018  (a small update is a layer, and a large one merges)
    assert len(live_table(workspace, DEFINITION).layers[TRAFFIC]) == 1
    assert (
        sum(
            name.startswith("update") and "." not in name for name in workspace.names(live_folder(DEFINITION))
        )
        <= 3
    )


def test_nothing_counts_twice(workspace):
    assert give(workspace, hours(3, 8)) == hours(6.5, 8).height
    give(workspace, hours(7, 9))  # overlaps one that has not been counted yet
    assert update(workspace, DEFINITION) == hours(6.5, 9).height
    number = current_record(workspace, DEFINITION)[0]
    assert (give(workspace, hours(0, 9)), update(workspace, DEFINITION)) == (0, 0)
    assert current_record(workspace, DEFINITION)[0] == number
    serve(workspace, hours(5, 10))
    assert update(workspace, DEFINITION) == hours(9, 10).height
    assert give(workspace, hours(0, 11)) == hours(10, 11).height
    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(lambda _: update(workspace, DEFINITION), range(3))) == hours(10, 11).height
    assert_holds(workspace, hours(0, 11))


@pytest.mark.parametrize("arrive", [give, serve])
def test_late_rows_enter_the_newest_step_and_those_from_the_future_none(workspace, arrive):
    arrive(workspace, hours(9, 10))
    update(workspace, DEFINITION)
    arrive(
        workspace, pl.concat([hours(7, 8), ROWS[-1].with_columns(timestamp=datetime(2200, 1, 1, tzinfo=UTC))])
    )
    assert update(workspace, DEFINITION) == hours(7, 8).height
    assert_holds(
        workspace,
        pl.concat([hours(0, 6.5), hours(9, 10), hours(7, 8).with_columns(timestamp=START + 9 * HOUR)]),
    )


def test_a_seed_older_than_the_live_counters_catches_up(workspace):
    give(workspace, hours(6, 9))
    serve(workspace, hours(9, 12))
    update(workspace, DEFINITION)
    mended = hours(0, 8).with_columns(clicks=1 - pl.col("clicks"))
    newer = state_of(workspace, mended)
    assert seed(workspace, newer)
    assert not seed(workspace, newer)
    assert not seed(workspace, state_of(workspace, hours(0, 2)))  # as a rollback does
    assert_holds(workspace, pl.concat([mended, hours(8, 12)]))


def test_another_definition_catches_up_and_so_does_the_first_on_its_return(workspace):
    other = Definition.of(FIELDS, CounterSettings(half_lives=("1h",)))
    serve(workspace, hours(6.5, 9))
    assert seed(workspace, state_of(workspace, hours(0, 7), other))
    assert_holds(workspace, hours(0, 9), other)
    assert not seed(workspace, current_record(workspace, DEFINITION)[1].state)
    assert_holds(workspace, hours(0, 9))


def test_keys_from_other_source_columns_have_counters_of_their_own(workspace):
    def mapped(**columns):
        return Definition.of(FIELDS, DEFINITION.settings, LogSettings(columns=columns))

    assert mapped(clicks="label", ad_id="ad_id") == DEFINITION
    creatives = hours(0, 9).with_columns(ad_id="creative " + pl.col("ad_id"))
    assert seed(workspace, state_of(workspace, creatives, mapped(ad_id="creative_id")))
    seed(workspace, current_record(workspace, DEFINITION)[1].state)  # as a rollback does
    assert_holds(workspace, hours(0, 6.5))


def test_rebuilding_leaves_out_excluded_times_and_they_stay_out(workspace, tmp_path):
    serve(workspace, hours(6.5, 10))
    update(workspace, DEFINITION)
    excluded = [
        Period(**{"from": START + 5 * HOUR, "to": START + 8 * HOUR}),
        Period(**{"from": START + 11 * HOUR}),
    ]
    state = current_record(workspace, DEFINITION)[1].state
    rebuild(workspace, DEFINITION, log_of(tmp_path / "log", hours(0, 6.5), 100), state, excluded)
    serve(workspace, hours(10, 12))
    assert not seed(workspace, state)
    assert_holds(workspace, pl.concat([hours(0, 5), hours(8, 11)]))


def test_a_seeds_excluded_times_are_not_brought_back(workspace):
    serve(workspace, hours(6.5, 10))
    excluded = [Period(**{"from": START + 7 * HOUR, "to": START + 9 * HOUR})]
    seed(workspace, state_of(workspace, hours(0, 7), excluded=excluded))
    assert_holds(workspace, pl.concat([hours(0, 7), hours(9, 10)]))


def test_an_update_that_dies_before_the_online_store_is_finished_by_the_next(workspace, monkeypatch):
    def die(*arguments):
        raise KeyboardInterrupt

    give(workspace, hours(6.5, 8))
    with monkeypatch.context() as patch:
        patch.setattr(online, "write_online", die)
        with pytest.raises(KeyboardInterrupt):
            update(workspace, DEFINITION)
    assert update(workspace, DEFINITION) == 0
    assert_holds(workspace, hours(0, 8))


def test_queries_and_users_get_priors_while_the_store_is_down(workspace, monkeypatch):
    monkeypatch.setattr(online, "_RETRY_SECONDS", 0)
    counters, request = (
        OnlineCounters(workspace, DEFINITION),
        (row_keys(ROWS, DEFINITION), microseconds(ROWS)),
    )
    healthy, degraded = counters.read(*request)
    assert not degraded
    record = current_record(workspace, DEFINITION)[1]
    with closing(sqlite3.connect(workspace.fetch(f"{record.generation}/data/online.db"))) as store:
        store.execute(f"ALTER TABLE {record.project}_query_live RENAME TO away")
        for reader in (counters, OnlineCounters(workspace, DEFINITION)):
            features, degraded = reader.read(*request)
            lost = np.array([name.startswith("query") for name in DEFINITION.feature_names])
            assert degraded
            assert healthy[lost].any()
            np.testing.assert_array_equal(features, healthy * ~lost[:, None])
        store.execute(f"ALTER TABLE away RENAME TO {record.project}_query_live")
    assert not counters.read(*request)[1]


@pytest.fixture
def redis_server(tmp_path, monkeypatch):
    if not shutil.which("redis-server"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("install it: apt-get install redis-server")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        assert any("Ready to accept" in line for line in process.stdout)
        monkeypatch.setenv("CLICKLIFT_REDIS", f"127.0.0.1:{port}")
        yield process, redis.Redis("127.0.0.1", port)
        process.kill()


def test_redis_holds_the_same_counters_and_a_hung_one_delays_one_request(
    redis_server, workspace, monkeypatch
):
    process, client = redis_server
    for start, end in pairwise([6.5, 6.6, 6.7, 9]):
        give(workspace, hours(start, end))
        update(workspace, DEFINITION)
    assert_holds(workspace, hours(0, 9))
    keys = client.dbsize()
    for end in (7, 8):
        seed(workspace, state_of(workspace, hours(0, end)))
    assert_holds(workspace, hours(0, 9))
    assert client.dbsize() == 2 * keys > 0  # the previous generation stays for its readers

    counters, request = (
        OnlineCounters(workspace, DEFINITION),
        (row_keys(ROWS, DEFINITION), microseconds(ROWS)),
    )
    process.send_signal(signal.SIGSTOP)
    assert counters.read(*request)[1]
    process.send_signal(signal.SIGCONT)
    assert counters.read(*request)[1]  # the store is not asked again at once
    time.sleep(online._RETRY_SECONDS)
    assert not counters.read(*request)[1]
    monkeypatch.delenv("CLICKLIFT_REDIS")
    with pytest.raises(InputError, match="Set CLICKLIFT_REDIS"):
        OnlineCounters(workspace, DEFINITION)
