"""Deleting what old runs left, except what serving, a rollback or a pending promotion needs."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from clicklift.components.step import FINISHED, REUSED, Output, started_at
from clicklift.registry.champion import Version, changes, lineage
from clicklift.registry.versions import all_versions
from clicklift.storage import Workspace, parse_stored


class Pruned(NamedTuple):
    paths: list[str]
    kept: list[int]
    """The versions that can still be promoted or returned to."""


def prune(workspace: Workspace, age: timedelta, rollbacks: int, dry_run: bool = False) -> Pruned:
    """Every version keeps its entry in the registry and its report."""
    cutoff, versions = datetime.now(UTC) - age, all_versions(workspace)
    old = [run for run in workspace.names("runs") if (started := started_at(run)) and started < cutoff]
    needed = {version.evaluation for version in versions}
    for version in _needed(workspace, versions, cutoff, rollbacks):
        needed |= _outputs(version)
    for run in set(workspace.names("runs")).difference(old):
        notes = (name for name in workspace.names(f"runs/{run}") if name.endswith(REUSED))
        needed |= {workspace.read(f"runs/{run}/{name}").decode() for name in notes}

    paths = []
    for run in old:
        outputs = [f"runs/{run}/{name}" for name in workspace.names(f"runs/{run}")]
        paths += [path for path in outputs if path not in needed] if needed & {*outputs} else [f"runs/{run}"]
    if not dry_run:
        for path in paths:
            workspace.delete(path)
        _forget_deleted(workspace)
        workspace.clear_leftovers(cutoff)
    gone = {*paths}
    whole = (
        version.number
        for version in versions
        if all(workspace.exists(p) and not gone & {p, p.rpartition("/")[0]} for p in _outputs(version))
    )
    return Pruned(paths, list(whole))


def _needed(
    workspace: Workspace, versions: list[Version], cutoff: datetime, rollbacks: int
) -> Iterator[Version]:
    history = changes(workspace).history()
    yield from (standing := lineage(history))[-1 - rollbacks :]
    # The monitor may have yet to judge what a version served until lately.
    yield from (was.version for was, then in pairwise(history) if then.when >= cutoff)
    newest = standing[-1].number if standing else 0
    yield from [version for version in versions if version.approved and version.number > newest][-1:]


def _outputs(version: Version) -> set[str]:
    """The folders of the steps that it names."""
    return {"/".join(path.split("/")[:3]) for path in (version.rows, version.bundle, version.counters)}


def _forget_deleted(workspace: Workspace) -> None:
    for record in (f"{FINISHED}/{name}" for name in workspace.names(FINISHED)):
        with suppress(FileNotFoundError):  # a run has just done so
            if not workspace.exists(parse_stored(Output, workspace.read(record), record).path):
                workspace.delete(record)
