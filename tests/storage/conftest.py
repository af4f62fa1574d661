import uuid

import pytest

from clicklift.storage import Workspace
from stores import BUCKET, s3_server


@pytest.fixture(scope="session")
def s3_environment(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as environment:
        yield environment


@pytest.fixture
def s3(s3_environment, tmp_path, monkeypatch):
    """An empty prefix."""
    for name, value in (s3_environment | {"CLICKLIFT_CACHE": str(tmp_path / "cache")}).items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/team a/{uuid.uuid4().hex}"


@pytest.fixture(params=["folder", "s3"])
def opened(request, tmp_path, monkeypatch):
    """Opens one workspace, each time as another machine would."""
    location = request.getfixturevalue("s3") if request.param == "s3" else tmp_path / "work space"

    def opened():
        monkeypatch.setenv("CLICKLIFT_CACHE", str(tmp_path / uuid.uuid4().hex))
        return Workspace(location)

    return opened
