"""A server under load while its champion, catalogue and stores change."""

import threading
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest

import clicklift
from commands import cli
from servers import ask, client_of, eventually

TOKEN = "a secret"


@pytest.fixture
def client(champion_workspace, monkeypatch):
    monkeypatch.setenv("CLICKLIFT_API_TOKEN", TOKEN)
    with client_of(champion_workspace) as client:
        client.headers["Authorization"] = f"Bearer {TOKEN}"
        yield client


@contextmanager
def under_load(client, context):
    """Gives the replies to requests that go on for the whole block."""
    replies, stop = [], threading.Event()

    def keep_asking():
        while not stop.wait(0.01):
            try:
                replies.append(ask(client, "/rank", context=context))
            except BaseException as error:
                replies.append({"error": error})

    (thread := threading.Thread(target=keep_asking)).start()
    try:
        yield replies
    finally:
        stop.set()
        thread.join()


def test_no_request_fails_and_no_reply_mixes_versions(client, champion_workspace, simulated, tmp_path):
    at = ("--workspace", champion_workspace)
    ads = pl.read_parquet(simulated / "ads.parquet")
    context = {"query": ads["title"][0], "timestamp": "2025-01-20T12:00:00Z"}
    assert client.post("/rank", json={}, headers={"Authorization": "Bearer wrong"}).status_code == 401
    (config := tmp_path / "config.yaml").write_text("{signals: [tfidf], ad: {categorical: [category]}}")
    cli("run", simulated / "log", "--config", config, *at)
    ads.with_columns(pl.col("bid").reverse()).write_csv(tmp_path / "ads.csv")
    expected = {}

    def metric(name):
        return float(client.get("/metrics").text.split(f"\n{name} ")[1].split()[0])

    def settle(replies):
        state = cli("models", "show", *at)["version"], cli("ads", "show", *at)["catalogue"]
        expected[state] = clicklift.load(champion_workspace).rank(context)
        eventually(lambda: replies and (replies[-1].get("version"), replies[-1].get("catalogue")) == state)

    with under_load(client, context) as replies:
        settle(replies)
        cli("models", "promote", 2, "--force", *at)
        settle(replies)
        cli("ads", "load", tmp_path / "ads.csv", *at)
        settle(replies)
        cli("models", "rollback", *at)
        settle(replies)
        ask(client, "/predict", ads=[{"ad_id": "a", "category": "only version 2 declared this"}])

        # A bundle that is damaged after its promotion has been checked.
        trees = Path(cli("models", "show", 2, *at)["bundle"], "stack", "lightgbm.txt")
        trees.write_text("damaged")
        assert "damaged" in cli("models", "promote", 2, "--force", *at, status=1)["error"]
        records = champion_workspace / "champion"
        (records / "00000004.json").hardlink_to(records / "00000002.json")
        eventually(lambda: metric("clicklift_swap_failed") == 1)
        assert ask(client, "/rank", context=context)["version"] == 1
        cli("models", "rollback", *at)
        eventually(lambda: metric("clicklift_swap_failed") == 0)

    assert len(expected) == 4
    assert not [reply for reply in replies if "error" in reply]
    assert all(reply["ads"] == expected[reply["version"], reply["catalogue"]] for reply in replies)

    for database in champion_workspace.rglob("online.db"):
        database.write_bytes(b"no longer a database" * 1000)
    reply = ask(client, "/rank", context=context)
    assert reply["degraded"]
    assert reply["ads"]
    assert metric("clicklift_degraded_requests_total") == 1
