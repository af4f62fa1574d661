"""The training pipeline as a function that runs it here and returns how it ended."""

from clicklift.config import Config
from clicklift.pipelines.local import Progress, run_locally
from clicklift.pipelines.training import training
from clicklift.registry.champion import OUTCOME, Outcome
from clicklift.registry.server import server_of
from clicklift.storage import Workspace

SHARED_LIBRARIES = (
    "clicklift.feature_repo",
    "feast",
    "mlflow.store.tracking.sqlalchemy_store",
    "sklearn.utils.validation",
)


def train(
    log: str, workspace: Workspace, config: Config, progress: Progress, clicks: str = "", ads: str = ""
) -> Outcome:
    server_of(workspace)  # a missing one is refused now, not after the training
    run = run_locally(
        training, workspace, config, progress, preload=SHARED_LIBRARIES, log=log, clicks=clicks, ads=ads
    )
    return Outcome.model_validate_json(workspace.read(f"runs/{run}/promote/{OUTCOME}"))
