"""The demo, installed outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(origin, tmp_path):
    """The dependencies are this environment's; clicklift is the last commit's."""
    pip, source = (sys.executable, "-m", "pip"), f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run("git", "clone", ROOT, tmp_path / "clone")
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, tmp_path / "clone")
        (source,) = tmp_path.glob("*.whl")
    run(*pip, "install", "--no-deps", "--target", tmp_path / "site", source)
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    assert str(tmp_path) in run(
        sys.executable, "-c", "import clicklift.serving as s; print(s.__file__)", **options
    )
    shown = json.loads(run(tmp_path / "site/bin/clicklift", "demo", "--json", **options))
    assert shown["run"]["promoted"]
    assert len(shown["rank"]["ads"]) == 4
    assert [shown[part]["status"] for part in ("steady", "drifted", "retrained")] == ["ok", "alert", "ok"]
