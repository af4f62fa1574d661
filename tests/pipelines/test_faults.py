"""Kills, a full disk and damaged files: the champion keeps serving, and the next run resumes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import polars as pl
import psutil
import pytest

import clicklift
from clicklift.components.events import Event
from clicklift.config import parse_config
from clicklift.errors import ClickliftError
from clicklift.pipelines.runs import train
from clicklift.registry.champion import changes
from clicklift.simulator.settings import DURATION, START
from clicklift.simulator.world import World
from clicklift.storage import Workspace
from commands import cli, preload
from servers import ask, client_of, eventually
from stores import program

STEPS = ["validate", "split", "featurize", "tfidf", "stack", "retrieval", "evaluate", "register", "promote"]
CONFIG = "{signals: [tfidf], gate: {min_delta_llp: -100, slice_tolerance: 100, retrieval_tolerance: 1}}"


@pytest.fixture
def later(tmp_path):
    """A log after the champion's, and a config with which its model is approved."""
    pl.concat(World(600).log(30_000, START + DURATION, timedelta(days=5))).write_parquet(
        tmp_path / "log.parquet"
    )
    (tmp_path / "clicklift.yaml").write_text(CONFIG)
    return tmp_path / "log.parquet", "--config", tmp_path / "clicklift.yaml"


def command(*arguments):
    return [sys.executable, "-m", "clicklift", *map(str, arguments), "--json"]


def test_a_kill_in_each_step_loses_nothing(champion_workspace, later):
    preload()
    killed, reused, drafts, workspace = [], set(), set(), Workspace(champion_workspace)

    def kill_each_step_once(event):
        """As soon as it has begun to write."""
        if event.state == "reused":
            reused.add(event.step)
        if event.state == "started" and event.step not in killed:
            killed.append(event.step)
            deadline = time.monotonic() + 3  # the kill of the step beside it may have taken this one too
            while not {*champion_workspace.glob("scratch/*/draft")} - drafts and time.monotonic() < deadline:
                time.sleep(0.001)
            drafts.update(champion_workspace.glob("scratch/*/draft"))
            for forkserver in psutil.Process().children():
                for step in forkserver.children() if "forkserver" in " ".join(forkserver.cmdline()) else ():
                    step.kill()

    with client_of(champion_workspace) as client:
        request = {
            "context": {"query": "rug", "timestamp": "2025-01-21"},
            "ads": [{"ad_id": "a"}],
            "hit_id": "h",
        }
        before, failures = ask(client, "/predict", **request), []
        while len(failures) <= len(STEPS):
            try:
                outcome = train(str(later[0]), workspace, parse_config(CONFIG), kill_each_step_once)
                break
            except ClickliftError as error:
                failures.append(str(error))
                assert changes(workspace).latest()[0] > 1 or ask(client, "/predict", **request) == before
        assert sorted(killed) == sorted(STEPS)
        assert len(failures) >= len(STEPS) - 4  # two run at once, and a quick one can outrun its kill
        assert all("killed" in failure for failure in failures)
        assert reused == set(STEPS[:6])
        assert outcome.champion > 1
        eventually(lambda: ask(client, "/predict", ads=[])["version"] == outcome.champion)


@pytest.mark.slow
def test_the_whole_command_can_be_killed_in_each_step(champion_workspace, later):
    run = command("run", *later, "--workspace", champion_workspace)
    for step in STEPS:
        old = set(champion_workspace.glob("logs/*"))
        process = subprocess.Popen(run, start_new_session=True, stdout=subprocess.DEVNULL)
        begun = Event(step=step, state="started").model_dump_json()
        eventually(lambda: any(begun in f.read_text() for f in set(champion_workspace.glob("logs/*")) - old))  # noqa: B023
        time.sleep(0.2)
        os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
        assert clicklift.load(champion_workspace).rank({"query": "rug"}) is not None
    assert cli("run", *later, "--workspace", champion_workspace)["champion"] > 1


def test_a_full_disk_is_named_and_the_next_run_resumes(trained, later, tmp_path):
    """In a mount namespace of its own, where `fill_the_disk` can have a small file system."""
    if subprocess.run(
        [program("unshare", "apt install util-linux"), "--map-root-user", "--mount", "true"]
    ).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this system allows no user namespaces")
    (tmp_path / "disk").mkdir()
    inside = [
        "unshare",
        "--map-root-user",
        "--mount",
        sys.executable,
        __file__,
        trained,
        tmp_path / "disk",
        *later,
    ]
    done = subprocess.run(
        inside, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    )
    assert done.returncode == 0, done.stderr[-4000:]


def fill_the_disk(trained, disk, *later):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "small", disk], check=True)
    workspace, filler = shutil.copytree(trained, Path(disk, "workspace")), Path(disk, "filler")

    def scores():
        return clicklift.load(workspace).predict({"query": "rug"}, [{"ad_id": "a", "title": "rug"}])

    before = scores()
    for room in (0, 300_000, 2_500_000):
        filler.write_bytes(b"")
        filler.write_bytes(bytes(shutil.disk_usage(disk).free - room))
        assert "No space left" in cli("run", *later, "--workspace", workspace, status=1)["error"], room
        assert scores() == before
        assert cli("prune", "--workspace", workspace)["kept_versions"] == [1]
    filler.unlink()
    assert cli("run", *later, "--workspace", workspace)["promoted"]
    assert list(workspace.glob("runs/*/validate.reused"))


def test_a_log_that_was_cut_short_is_refused_and_new_data_at_its_path_is_new(champion_workspace, later):
    log, at = later[0], ("--workspace", champion_workspace)
    rows = pl.read_parquet(log)
    rows.head(300).write_parquet(log)
    first = cli("run", *later, *at)
    log.write_bytes(log.read_bytes()[:-100])
    assert "cut short" in cli("run", *later, *at, status=2)["error"]
    rows.tail(300).write_parquet(log)
    assert cli("run", *later, *at)["fingerprint"] != first["fingerprint"]


@pytest.mark.slow
def test_two_first_runs_at_once_leave_one_champion(simulated, tmp_path):
    run = command("run", simulated / "log", "--workspace", tmp_path / "new")
    runs = [subprocess.Popen(run, stdout=subprocess.PIPE) for _ in "ab"]
    outcomes = [json.loads(each.communicate()[0]) for each in runs]
    assert sorted(outcome["promoted"] for outcome in outcomes) == [False, True]
    assert len(cli("models", "list", "--workspace", tmp_path / "new")["history"]) == 1


if __name__ == "__main__":
    fill_the_disk(*sys.argv[1:])
