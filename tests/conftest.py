import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

import clicklift  # noqa: F401  (switches the libraries' telemetry off)
from commands import cli

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def datasets():
    """The folder of public data sets. Tests that need it are skipped without it, except in CI."""
    folder = os.environ.get("CLICKLIFT_DATASETS")
    if not folder:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("set CLICKLIFT_DATASETS to run this test")
    return Path(folder)


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """Gives a folder that `build` has filled, built once for all of pytest's workers. Only read it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def built(name, build):
        with FileLock(root / f"{name}.lock"):
            if not (root / f"{name}.done").exists():
                shutil.rmtree(root / name, ignore_errors=True)
                build(root / name)
                (root / f"{name}.done").touch()
        return root / name

    return built


@pytest.fixture(scope="session")
def simulated(once):
    """A small simulation: `log/` and `ads.parquet`."""
    return once("simulated", lambda out: cli("simulate", "--rows", 60_000, "--ads", 600, "--out", out))


@pytest.fixture(scope="session")
def trained(once, simulated):
    """A workspace whose champion, version 1, was trained on `simulated`."""
    return once("trained", lambda out: cli("run", simulated / "log", "--workspace", out))


@pytest.fixture
def champion_workspace(trained, tmp_path):
    """A copy of `trained` to change, under a path that has broken tools before."""
    return shutil.copytree(trained, tmp_path / "my python3 work$pace")
