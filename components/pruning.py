"""Deleting what old runs left, except what serving, a rollback or a pending promotion needs."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from clicklift.components.step import FINISHED, REUSED, Output, started_at
from clicklift.errors import ClickliftError
from clicklift.registry.champion import Version, changes, lineage
from clicklift.registry.versions import all_versions
from clicklift.storage import Workspace, parse_stored


class Pruned(NamedTuple):
    paths: list[str]
    kept: list[int]
    """The versions that can still be promoted or returned to."""


def prune(workspace: Workspace, age: timedelta, rollbacks: int, dry_run: bool = False) -> Pruned:
    """Every version keeps its entry in the registry and its report."""
    cutoff, history = datetime.now(UTC) - age, changes(workspace)
    if not dry_run:
        workspace.clear_leftovers(cutoff)  # first, since the disk may be full
    after, versions = history.latest()[0], all_versions(workspace)
    paths = _unneeded(workspace, versions, cutoff, rollbacks)
    if not dry_run:
        _forget(workspace, {*paths})
        # No run can begin to reuse them now, but one may have done so meanwhile.
        paths = _unneeded(workspace, versions, cutoff, rollbacks)
        for path in paths:
            if history.latest()[0] != after:
                raise ClickliftError("The champion changed meanwhile, so pruning stopped. Run it again.")
            workspace.delete(path)
    gone = {*paths}
    whole = (
        version.number
        for version in versions
        if all(workspace.exists(path) and not _is_within(path, gone) for path in _outputs(version))
    )
    return Pruned(paths, list(whole))


def _unneeded(workspace: Workspace, versions: list[Version], cutoff: datetime, rollbacks: int) -> list[str]:
    """Old runs, or those of their steps that nothing needs."""
    runs = workspace.names("runs")
    old = [run for run in runs if (started := started_at(run)) and started < cutoff]
    needed = {version.evaluation for version in versions}
    for version in _needed(workspace, versions, cutoff, rollbacks):
        needed |= _outputs(version)
    for run in set(runs).difference(old):
        notes = (name for name in workspace.names(f"runs/{run}") if name.endswith(REUSED))
        needed |= {workspace.read(f"runs/{run}/{name}").decode() for name in notes}
    paths = []
    for run in old:
        outputs = [f"runs/{run}/{name}" for name in workspace.names(f"runs/{run}")]
        paths += [path for path in outputs if path not in needed] if needed & {*outputs} else [f"runs/{run}"]
    return paths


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


def _is_within(step: str, paths: set[str]) -> bool:
    return step in paths or step.rpartition("/")[0] in paths


def _forget(workspace: Workspace, paths: set[str]) -> None:
    """Deletes the records by which runs find these outputs."""
    for record in (f"{FINISHED}/{name}" for name in workspace.names(FINISHED)):
        with suppress(FileNotFoundError):  # a run has just done so
            if _is_within(parse_stored(Output, workspace.read(record), record).path, paths):
                workspace.delete(record)
