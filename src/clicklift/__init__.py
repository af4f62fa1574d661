"""clicklift turns an ad click log into a served, monitored click-through-rate model."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clicklift.champion import Champion

DEFAULT_WORKSPACE = ".clicklift"
WORKSPACE_VARIABLE = "CLICKLIFT_WORKSPACE"

# The libraries read these when they are imported, so they are set before any other module of ours runs.
os.environ.update(
    BENTOML_DO_NOT_TRACK="true",
    DO_NOT_TRACK="1",
    GX_ANALYTICS_ENABLED="false",
    HF_HUB_DISABLE_TELEMETRY="1",
    MLFLOW_DISABLE_TELEMETRY="true",
)


def load(workspace: str | os.PathLike[str] = DEFAULT_WORKSPACE) -> "Champion":
    """The workspace's champion, ready to score."""
    from clicklift.champion import Champion  # importing clicklift alone stays instant
    from clicklift.storage import Workspace

    return Champion(Workspace(workspace))
