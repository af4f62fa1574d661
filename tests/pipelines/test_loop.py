"""Serve, feedback, drift, alert, retraining, promotion, swap: the whole loop on a live server."""

from datetime import timedelta

import pytest

from clicklift.simulator.settings import DURATION, START, Drift
from clicklift.simulator.traffic import play
from clicklift.simulator.world import World
from commands import cli
from servers import ask, client_of, eventually

END, HOURS = START + DURATION, timedelta(hours=6)


def test_drift_that_counters_cannot_follow_is_found_and_trained_away(tmp_path):
    at = ("--workspace", tmp_path / "workspace")
    (tmp_path / "config.yaml").write_text("feedback: {attribution_window: 0}")
    cli("simulate", "--rows", 300_000, "--ads", 1_000, "--seed", 5, "--out", tmp_path)
    assert cli("run", tmp_path / "log", "--config", tmp_path / "config.yaml", *at)["promoted"]
    world = World.load(tmp_path).with_drift(Drift(start=END + HOURS, vocabulary=1))

    with client_of(tmp_path / "workspace") as client:
        play(client, world, 5_000, END, HOURS)
        assert cli("monitor", *at)["status"] == "ok"

        play(client, world, 12_000, END + HOURS, HOURS / 2)
        cli("counters", "update", *at)
        log = next((tmp_path / "workspace" / "logs").glob("serve-*"))
        eventually(lambda: "counters up to 2025-01-20 09:00" in log.read_text())
        with_fresh_counters = play(client, world, 12_000, END + 1.5 * HOURS, HOURS / 2)
        assert with_fresh_counters.predicted / with_fresh_counters.true < 0.9

        drifted = cli("monitor", *at)
        assert (drifted["status"], drifted["trigger"]["cause"]) == ("alert", "drift")
        assert drifted["trigger"]["outcome"]["promoted"], drifted["trigger"]["outcome"]["reasons"]

        eventually(lambda: ask(client, "/predict", ads=[])["version"] == 2)
        after = play(client, world, 5_000, END + 2 * HOURS, HOURS)
        assert after.predicted / after.true == pytest.approx(1, abs=0.1)
        mended = cli("monitor", *at)
        assert (mended["status"], mended["trigger"]["start"]) == ("ok", False)
        assert "clicklift_monitor_" in client.get("/metrics").text
