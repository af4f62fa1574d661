"""`clicklift prune`."""

from typing import Annotated

from typer import Option

from clicklift import DEFAULT_WORKSPACE
from clicklift.cli.options import Json, UnusedConfig, WorkspaceDir
from clicklift.cli.output import say, show_json
from clicklift.errors import InputError


def prune(
    older_than: Annotated[
        str, Option(metavar="AGE", help="As in 12h, 7d or 2w. Make it longer than a run takes.")
    ] = "7d",
    rollbacks: Annotated[int, Option(min=1, help="How many earlier champions are kept.")] = 5,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would be deleted.")] = False,
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Delete the rows and models of old runs, except what serving and rollbacks need."""
    from pydantic import TypeAdapter, ValidationError

    from clicklift.components import pruning
    from clicklift.settings import Duration
    from clicklift.storage import Workspace

    try:
        age = TypeAdapter(Duration).validate_python(older_than)
    except ValidationError as error:
        raise InputError(f"--older-than {older_than!r} is no age; write it as 12h, 7d or 2w.") from error
    pruned = pruning.prune(Workspace(workspace), abs(age), rollbacks, dry_run)
    if json:
        show_json({"deleted": pruned.paths, "kept_versions": pruned.kept, "dry_run": dry_run})
        return
    for path in pruned.paths if dry_run else ():
        say(path)
    say(f"{'Would delete' if dry_run else 'Deleted'} {len(pruned.paths):,} runs and steps.")
    say(f"Versions that can still be served: {', '.join(map(str, pruned.kept)) or 'none'}")
