import os
from pathlib import Path

import pytest
from hypothesis import settings

import clicklift  # noqa: F401  (switches the libraries' telemetry off)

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
