"""The ending of a run that the monitor submitted, to the trigger's record."""

from clicklift.components.step import location
from clicklift.monitoring.results import Decision
from clicklift.monitoring.trigger import record_ending
from clicklift.registry.champion import OUTCOME, Outcome
from clicklift.storage import Workspace, parse_stored


def record(workspace: str, run: str, trigger: int) -> None:
    """A run that left no outcome has failed."""
    store, path = Workspace(location(workspace)), f"runs/{run}/promote/{OUTCOME}"
    outcome = parse_stored(Outcome, store.read(path), path) if store.exists(path) else None
    record_ending(store, Decision(start=True, reason="", number=trigger), outcome)
