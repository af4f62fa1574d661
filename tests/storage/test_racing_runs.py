"""Two whole runs on the embedded stores. tests/cluster/test_containers.py has the race on the real ones."""

import json
import shutil
import subprocess
import sys

import pytest

from commands import cli


@pytest.mark.slow
def test_of_two_runs_that_race_to_promote_exactly_one_wins(champion_workspace, simulated):
    for live in ("champion", "registry", "counters", "catalogue"):  # the steps stay, and are reused
        shutil.rmtree(champion_workspace / live)
    at = ("--workspace", champion_workspace)
    command = [sys.executable, "-m", "clicklift", "run", simulated / "log", *at, "--json"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in "ab"]
    loser, winner = sorted(
        (json.loads(run.communicate()[0]) for run in runs), key=lambda each: each["promoted"]
    )
    assert (loser["promoted"], winner["promoted"]) == (False, True)
    assert {loser["version"], winner["version"]} == {1, 2}
    assert [change["version"] for change in cli("models", "list", *at)["history"]] == [winner["version"]]
