"""Changing the champion, for the pipeline and for a person."""

from clicklift.counters.live import live_records
from clicklift.errors import ClickliftError, InputError
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import Change, changes, lineage
from clicklift.registry.server import server_of
from clicklift.storage import Workspace

# Feast and MLflow take seconds to import, which a rejected run need not spend.


def make_champion(workspace: Workspace, change: Change, after: int) -> bool:
    """Records the change if record `after` is still the newest, and says whether it did."""
    from clicklift.catalogue.store import Pairing
    from clicklift.feature_repo.online import seed

    server_of(workspace)  # a missing one is refused before anything changes
    if not all(map(workspace.exists, (change.version.bundle, change.version.counters))):
        raise InputError(
            f"Version {change.version.number} has been pruned. Train it again, or choose another."
        )
    bundle = Bundle.load(workspace.fetch(change.version.bundle))
    try:
        Pairing.live(workspace, change.version).open(workspace, bundle)
    except OSError:
        if changes(workspace).latest()[0] == after:  # else a race's winner has tidied this catalogue away
            raise
        return False
    # A champion must have counters from its first moment, and a race's loser must not change live ones.
    if live_records(workspace, bundle.schema.counters).latest()[1] is None:
        seed(workspace, change.version.counters)
    if not changes(workspace).append(change, after):
        return False
    follow_up(workspace, change)
    return True


def follow_up(workspace: Workspace, change: Change) -> None:
    """What comes after the record of a change. Doing it again does no harm."""
    from clicklift.catalogue.store import tidy
    from clicklift.feature_repo.online import seed
    from clicklift.registry.versions import Registry

    seed(workspace, change.version.counters)
    tidy(workspace)
    Registry(workspace).follow_champion()  # last, since serving does not depend on MLflow being up


def promote_by_hand(workspace: Workspace, number: int, why: str, force: bool = False) -> Change:
    """Also lifts the hold that a rollback puts on automatic promotion."""
    from clicklift.registry.versions import find_version

    after, _ = changes(workspace).latest()
    version = find_version(workspace, number)
    if not (version.approved or force):
        raise InputError(
            f"The gate rejected version {number}. {' '.join(version.reasons)} "
            "Add --force to promote it anyway."
        )
    return _apply(workspace, Change(action="promote", version=version, why=why), after)


def roll_back(workspace: Workspace, why: str) -> Change:
    """Returns to the champion before this one."""
    history = changes(workspace).history()
    standing = lineage(history)
    if len(standing) < 2:
        raise InputError(
            "There is no earlier champion to return to. `clicklift models list` shows the history."
        )
    return _apply(workspace, Change(action="rollback", version=standing[-2], why=why), len(history))


def _apply(workspace: Workspace, change: Change, after: int) -> Change:
    if not make_champion(workspace, change, after):
        raise ClickliftError("The champion changed meanwhile. See `clicklift models list`, and try again.")
    return change
