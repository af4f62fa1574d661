"""The counters pipeline, to be run hourly: feedback and new rows go in, and the live counters advance."""

from kfp import dsl

from clicklift.components.counters import join_feedback, update_counters
from clicklift.components.work.counters import Update, champions_config
from clicklift.config import Config
from clicklift.errors import InputError
from clicklift.pipelines.local import Progress, run_locally
from clicklift.registry.champion import OUTCOME
from clicklift.storage import Workspace

_SHARED = ("clicklift.feature_repo", "feast")


@dsl.pipeline(name="clicklift-counters")
def counters(workspace: str, log: str = "", config: str = "", run: str = "") -> None:
    """Joins the served log, and folds its new rows into the champion's counters.

    Args:
        workspace: Where the champion, the served log and the counters are kept.
        log: A file, folder or glob of a labelled log, whose new rows are folded in too.
        config: The text of a clicklift.yaml. The champion's holds if it is empty.
        run: The name of the run's folder in the workspace. One is made up if it is empty.
    """
    update_counters(
        joined=join_feedback(workspace=workspace, config=config, run=run).outputs["joined"], log=log
    )


def refresh(log: str | None, workspace: Workspace, config: Config | None, progress: Progress) -> Update:
    """Runs the pipeline here. Without a config, the champion's holds."""
    champions = champions_config(workspace)
    if log and config is None and champions.negative_rate < 1:
        raise InputError(
            f"The champion's log kept {champions.negative_rate:.0%} of its non-clicks, and counters need to "
            "know whether this one did. Give --config, with the negative_rate of this log."
        )
    run = run_locally(counters, workspace, config or champions, progress, preload=_SHARED, log=log or "")
    return Update.model_validate_json(workspace.read(f"runs/{run}/counters/{OUTCOME}"))
