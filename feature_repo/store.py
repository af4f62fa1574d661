"""Opens Feast on a folder."""

from pathlib import Path

import yaml
from feast import FeatureStore, RepoConfig

_SETTINGS = Path(__file__).with_name("feature_store.yaml")


def open_store(folder: Path, **overrides: object) -> FeatureStore:
    """The store of `feature_store.yaml`, with its paths under `folder` and some top-level keys replaced."""
    folder = folder.resolve()
    settings = yaml.safe_load(_SETTINGS.read_text()) | overrides
    return FeatureStore(str(folder), RepoConfig(**settings, repo_path=folder))
