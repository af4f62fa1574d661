"""The served log, from `record` and `acknowledge` to the joined files."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from clicklift.errors import ClickliftError, InputError
from clicklift.feedback import joined, served
from clicklift.feedback.inbox import INBOX
from clicklift.feedback.joined import retained, settle, settled
from clicklift.feedback.labels import Counts
from clicklift.feedback.served import ServedLog, Unavailable
from clicklift.feedback.settings import FeedbackSettings
from clicklift.serving.feedback import FEEDBACK, MAX_EVENTS
from clicklift.storage import Workspace

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
CATALOGUE = pl.DataFrame({"ad_id": list("abcd"), "title": ["A", "B", "C", None], "bid": [1, 2, 3, 4]})
DEFAULTS, AT_ONCE = FeedbackSettings(), FeedbackSettings(attribution_window=0)


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture
def log(workspace):
    with closing(ServedLog(workspace, DEFAULTS)) as log:
        yield log


def serve(log, hit, at=NOON, **context):
    """Returns ads c, a and b."""
    log.record(7, hit, at, context, CATALOGUE, np.array([2, 0, 1]), [1, 2, 3], [0.3, 0.2, 0.1])


def send(log, hit, *events, **more):
    """Events are written as 'impression a'."""
    body = [{"hit_id": hit, "type": text.split()[0], "ad_id": text.split()[1], **more} for text in events]
    return log.acknowledge(FEEDBACK.validate_python({"events": body})["events"]).result(10)


def rows_of(workspace):
    files = [workspace.fetch(batch.path) for batch in settled(workspace) if batch.path]
    return pl.concat(map(pl.read_parquet, files), how="diagonal")


def tomorrow():
    return datetime.now(UTC) + timedelta(days=1)


def test_shown_ads_become_rows_of_a_log(workspace, log):
    serve(log, "h", query="red shoes", age=30, site=None, position=9)
    assert send(log, "h", "impression c", "click c") == 2
    send(log, "h", "impression a", position=5)
    assert settle(workspace, AT_ONCE) == Counts(returned=3, shown=2, not_shown=1, clicks=1)
    shared = {"timestamp": NOON, "hit_id": "h", "version": 7, "query": "red shoes", "age": 30, "_weight": 1}
    assert rows_of(workspace).to_dicts() == [
        shared | {"ad_id": "c", "title": "C", "bid": 3, "position": 1, "predicted_ctr": 0.3, "clicks": 1},
        shared | {"ad_id": "a", "title": "A", "bid": 1, "position": 5, "predicted_ctr": 0.2, "clicks": 0},
    ]
    assert rows_of(workspace).select("age", "bid").dtypes == [pl.Float64, pl.Float64]
    assert (settled(workspace)[0].first, settled(workspace)[0].last) == (NOON, NOON)


def test_replies_of_both_endpoints_and_of_two_configs_keep_their_own_ads(workspace, log):
    serve(log, "rank", version="app 2")
    log.record(8, "predict", NOON, {}, pl.DataFrame({"ad_id": ["x"], "size": ["big"]}), None, [None], [0.5])
    log.record(8, "none", NOON, {}, CATALOGUE.clear(), None, [], [])
    serve(log, "rank again")
    log.close()
    settle(workspace, FeedbackSettings(attribution_window=0, shown="all"))
    rows = rows_of(workspace)
    assert rows["ad_id"].str.join().item() == "cabxcab"
    assert rows.select("hit_id", "size", "position", "_version").row(3) == ("predict", "big", None, 8)
    assert rows["version"][0] == "app 2"


def test_repeated_late_early_and_orphan_events_are_counted(workspace, log):
    serve(log, "h")
    send(log, "h", "click a", "click a")
    send(log, "h", "impression a", "impression a", "impression b", "click c", "click d")
    send(log, "h", "click b", timestamp=NOON + 31 * MINUTE)
    send(log, "unknown", "click a")
    assert settle(workspace, DEFAULTS, tomorrow()) == Counts(
        returned=3, shown=2, not_shown=1, clicks=1, repeated=2, early=1, late=1, orphan=2,
        clicks_without_impression=1,
    )  # fmt: skip
    send(log, "h", "click b")
    assert settle(workspace, DEFAULTS) == Counts(late=1)
    assert rows_of(workspace).select("ad_id", "clicks").rows() == [("a", 1), ("b", 0)]


def test_a_reply_waits_for_its_window_and_an_event_for_its_reply(workspace, log):
    serve(log, "first")
    serve(log, "second", NOON + 20 * MINUTE)
    for hit in ("first", "second", "third"):
        send(log, hit, "impression a")
    assert settle(workspace, DEFAULTS) == Counts()  # they arrived just now, whatever their timestamps say
    assert settle(workspace, DEFAULTS, NOON + 30 * MINUTE).shown == 1
    serve(log, "third", NOON + 21 * MINUTE)
    send(log, "second", "click a")
    assert settle(workspace, DEFAULTS, NOON + 60 * MINUTE).early == 1
    assert rows_of(workspace).select("hit_id", "clicks").rows() == [("first", 0), ("second", 1), ("third", 0)]
    assert settle(workspace, DEFAULTS, tomorrow()) == Counts()
    assert len(settled(workspace)) == 2


def test_a_reply_from_the_future_is_set_aside(workspace, log):
    soon = datetime.now(UTC) + 50 * MINUTE
    for hit, at in {"past": NOON, "soon": soon, "wrong": NOON.replace(year=2099)}.items():
        serve(log, hit, at)
        send(log, hit, "impression a", "click a")
    assert settle(workspace, AT_ONCE) == Counts(returned=9, shown=2, not_shown=4, future=3, clicks=2)
    assert rows_of(workspace)["hit_id"].to_list() == ["past", "soon"]
    assert settled(workspace)[0].last == soon


def test_the_copies_of_an_ad_in_one_reply_are_told_apart_by_position(workspace, log):
    for hit, slots in {"both": [1, 2], "second": [2], "first": [1]}.items():
        log.record(7, hit, NOON, {}, CATALOGUE, np.array([0, 0]), [1, 2], [0.3, 0.2])
        for slot in slots:
            send(log, hit, "impression a", position=slot)
        send(log, hit, "click a", position=2 if hit == "both" else None)
    send(log, "unknown", "click a")
    settle(workspace, AT_ONCE)
    assert rows_of(workspace).select("hit_id", "position", "predicted_ctr", "clicks").rows() == [
        ("both", 1, 0.3, 0), ("both", 2, 0.2, 1), ("second", 2, 0.2, 1), ("first", 1, 0.3, 1),
    ]  # fmt: skip


def test_replies_that_reuse_a_hit_id_are_hits_of_their_own(workspace, log):
    for hits in (["h", "h", "other"], ["h"]):
        for hit in hits:
            serve(log, hit)
            send(log, hit, "impression a", "impression b")
        settle(workspace, AT_ONCE)
    hits = rows_of(workspace).group_by("hit_id", maintain_order=True).len()
    assert hits["hit_id"].str.replace(r"\d+", "").to_list() == ["h", "h#", "other", "h#"]
    assert hits["len"].to_list() == [2] * 4


def test_a_retried_request_is_shown_once(workspace, log):
    serve(log, "h")
    serve(log, "h")
    send(log, "h", "impression a", "click a")
    assert settle(workspace, AT_ONCE) == Counts(returned=6, shown=1, not_shown=5, clicks=1)


def test_only_clicks_are_refused_and_not_lost(workspace, log):
    serve(log, "h")
    send(log, "h", "click a")
    with pytest.raises(InputError, match=r"no impression event.*feedback\.shown: all"):
        settle(workspace, AT_ONCE)
    assert settled(workspace) == []
    every = FeedbackSettings(attribution_window=0, shown="all")
    assert settle(workspace, every) == Counts(returned=3, shown=3, clicks=1)


def test_feedback_that_stops_leaves_a_batch_without_rows(workspace, log):
    serve(log, "h")
    send(log, "h", "impression a")
    settle(workspace, AT_ONCE)
    serve(log, "later")
    send(log, "later", "click a")
    assert "1 of 1 clicks have no impression" in settle(workspace, AT_ONCE).warning
    assert (settled(workspace)[1].path, settled(workspace)[1].counts.returned) == (None, 3)


def test_retention_deletes_rows_and_keeps_the_counts(workspace, log, monkeypatch):
    serve(log, "h")
    send(log, "h", "impression a")
    settle(workspace, AT_ONCE)

    class InTwoDays(datetime):
        @classmethod
        def now(cls, tz):
            return datetime.now(tz) + timedelta(days=2)

    monkeypatch.setattr(joined, "datetime", InTwoDays)
    settle(workspace, FeedbackSettings(retention="3d"))
    assert settled(workspace)[0].path
    settle(workspace, FeedbackSettings(retention="1d"))
    assert [(batch.path, batch.counts.shown) for batch in settled(workspace)] == [(None, 1)]
    assert workspace.names(joined.LOG) == []


def test_a_server_applies_retention_where_no_join_runs(workspace, monkeypatch):
    monkeypatch.setattr(served, "_EXPIRY_SECONDS", 0.01)
    old, new = (f"{(time.time() - days * 86400) * 1e6:017.0f}-1-a.events.v1.parquet" for days in (3, 1))
    for name in (old, new):
        workspace.create(f"{INBOX}/{name}", b"")
    with closing(ServedLog(workspace, FeedbackSettings(retention="2d"))):
        for _ in range(1000):
            if old in workspace.names(INBOX):
                time.sleep(0.01)
    assert workspace.names(INBOX) == [new]


def test_the_records_of_old_batches_are_not_read(workspace, log, tmp_path):
    for hit in "12":
        serve(log, hit)
        send(log, hit, "impression a")
        settle(workspace, AT_ONCE)
    workspace.delete(settled(workspace)[0].path)
    (tmp_path / "served/batches/00000001.json").write_text("damaged")
    assert [batch.number for batch in (*settled(workspace, after=1), *retained(workspace))] == [2, 2]


def traffic(workspace, hits):
    """Two workers, each getting the events for the other's replies."""
    with closing(ServedLog(workspace, DEFAULTS)) as one, closing(ServedLog(workspace, DEFAULTS)) as two:
        for hit in range(hits):
            serve(one, str(hit))
            send(two, str(hit), "impression a", "impression b", "click b")
            one, two = two, one


def assert_joined_once(workspace, hits):
    assert sum((batch.counts for batch in settled(workspace)), Counts()) == Counts(
        returned=3 * hits, shown=2 * hits, not_shown=hits, clicks=hits
    )
    rows = pl.read_parquet(workspace.fetch(joined.LOG))
    assert rows.height == rows.n_unique(["hit_id", "ad_id"]) == 2 * hits
    assert workspace.names(INBOX) == []


def test_racing_joiners_and_a_backlog_join_each_reply_once(workspace, monkeypatch):
    monkeypatch.setattr(joined, "_ROWS_AT_ONCE", 20)
    traffic(workspace, 12)
    with ThreadPoolExecutor(3) as pool:
        counts = list(pool.map(lambda _: settle(workspace, AT_ONCE), range(3)))
    assert sum(counts, Counts()).shown == 24
    assert len(settled(workspace)) > 2
    assert_joined_once(workspace, 12)


@pytest.mark.parametrize("writes", range(12))
def test_a_joiner_that_dies_at_any_write_is_finished_by_the_next(workspace, writes):
    dying, left = Workspace(str(workspace)), iter(range(writes))

    def mortal(write):
        def wrapped(*arguments):
            if next(left, None) is None:
                raise KeyboardInterrupt
            return write(*arguments)

        return wrapped

    dying.create, dying.delete = mortal(dying.create), mortal(dying.delete)
    traffic(workspace, 3)
    with pytest.raises(KeyboardInterrupt):
        settle(dying, AT_ONCE)
    settle(workspace, AT_ONCE)
    assert_joined_once(workspace, 3)


def test_an_acknowledged_click_and_its_reply_survive_kill_9(workspace):
    script = """
import datetime, os, signal, sys, polars as pl
from clicklift.feedback.served import FeedbackSettings, ServedLog, Workspace
log = ServedLog(Workspace(sys.argv[1]), FeedbackSettings())
log.record(1, "h", datetime.datetime.now(datetime.UTC), {}, pl.DataFrame({"ad_id": ["a"]}), None, [1], [0.1])
log.acknowledge([{"hit_id": "h", "ad_id": "a", "type": kind} for kind in ("impression", "click")]).result()
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", script, str(workspace)]).returncode == -signal.SIGKILL
    assert settle(workspace, AT_ONCE) == Counts(returned=1, shown=1, clicks=1)


def test_memory_is_bounded(workspace):
    with closing(ServedLog(workspace, FeedbackSettings(buffer_mb=0.01))) as log:
        for hit in range(100):
            serve(log, str(hit), query="x" * 2000)
        with pytest.raises(Unavailable):
            send(log, "h", *["click a"] * 100)
    assert log.counts.replies_written + log.counts.replies_dropped == 100
    assert log.counts.replies_dropped > 90
    assert log.counts.events_refused == 100


def test_a_failed_write_is_not_acknowledged_and_the_writer_goes_on(workspace, log, tmp_path):
    (tmp_path / "served").write_text("in the way")
    with pytest.raises(Unavailable):
        send(log, "h", "impression a")
    (tmp_path / "served").unlink()
    assert send(log, "h", "impression a") == 1
    assert (log.counts.write_failures, log.counts.events_written) == (1, 1)


def test_a_later_releases_file_is_refused(workspace):
    workspace.create(f"{INBOX}/00000000000000001-1-a.events.v2.parquet", b"")
    with pytest.raises(ClickliftError, match="later release"):
        settle(workspace, DEFAULTS)


@pytest.mark.parametrize(
    "change",
    [{"type": "view"}, {"ad_id": " "}, {"hit_id": None}, {"position": -1}, {"timestamp": "soon"}, {"x": 1},
     {"timestamp": "0001-01-01T00:00:00+14:00"}],
)  # fmt: skip
def test_a_wrong_event_is_refused(change):
    event = {"hit_id": 7, "ad_id": "007", "type": "click"}
    assert FEEDBACK.validate_python({"events": [event]})["events"] == [event | {"hit_id": "7"}]
    with pytest.raises(ValidationError):
        FEEDBACK.validate_python({"events": [event | change]})


def test_too_many_events_are_refused():
    with pytest.raises(ValidationError, match="at most"):
        FEEDBACK.validate_python({"events": [{"hit_id": 1, "ad_id": 1, "type": "click"}] * (MAX_EVENTS + 1)})
