"""Opens Feast on a folder."""

import os
from pathlib import Path
from typing import Literal

import yaml
from feast import FeatureStore, RepoConfig

from clicklift.errors import InputError

REDIS_VARIABLE = "CLICKLIFT_REDIS"
"""Feast's connection string, as in `redis:6379,password=secret,ssl=true`."""

OnlineStore = Literal["sqlite", "redis"]

_SETTINGS = Path(__file__).with_name("feature_store.yaml")


def open_store(folder: Path, **overrides: object) -> FeatureStore:
    """The store of `feature_store.yaml`, with its paths under `folder` and some top-level keys replaced."""
    folder = folder.resolve()
    settings = yaml.safe_load(_SETTINGS.read_text()) | overrides
    return FeatureStore(str(folder), RepoConfig(**settings, repo_path=folder))


def chosen_online_store() -> OnlineStore:
    return "redis" if os.environ.get(REDIS_VARIABLE) else "sqlite"


def open_live_store(folder: Path, project: str, kind: OnlineStore, timeout: float) -> FeatureStore:
    """`timeout` is in seconds, for each call to Redis."""
    if kind == "sqlite":
        return open_store(folder, project=project)
    if not (address := os.environ.get(REDIS_VARIABLE)):
        raise InputError(
            f"The live counters are in Redis. Set {REDIS_VARIABLE} to its host:port, or move them into the "
            "workspace with `clicklift counters rebuild`."
        )
    first, *options = address.split(",")
    # No retries: the client's own would hold a request for seconds. The user's options come last, and win.
    ours = [f"socket_timeout={timeout}", f"socket_connect_timeout={timeout}", "retry=null"]
    connection = ",".join([first, *ours, *options])
    return open_store(
        folder, project=project, online_store={"type": "redis", "connection_string": connection}
    )
