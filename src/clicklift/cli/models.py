"""`clicklift models`: the registry."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from clicklift import DEFAULT_WORKSPACE
from clicklift.cli.options import Json, UnusedConfig, WorkspaceDir
from clicklift.cli.output import figure, say, show_json, show_table
from clicklift.cli.training import show_version, version_document

if TYPE_CHECKING:
    from clicklift.registry.champion import Change

app = Typer(help="List and show versions, promote one by hand, or roll back.", no_args_is_help=True)

Reason = Annotated[str, Option(help="Why; it is kept in the history.")]


@app.command("list")
def list_(
    workspace: WorkspaceDir = DEFAULT_WORKSPACE, config: UnusedConfig = None, json: Json = False
) -> None:
    """Every version with its verdict, and the history of champions."""
    from clicklift.registry.champion import changes
    from clicklift.registry.versions import all_versions
    from clicklift.storage import Workspace

    store = Workspace(workspace)
    versions, history = all_versions(store), changes(store).history()
    champion = history[-1].version.number if history else None
    if json:
        listed = [version_document(version, store) for version in versions]
        show_json({"champion": champion, "versions": listed, "history": list(map(_document, history))})
        return
    if not versions:
        say(f"{store} has no models. Train one with `clicklift run LOG`.")
        return
    show_table(
        ("version", "created (UTC)", "verdict", "llp", "Δllp", "text lift", "signals"),
        (
            (
                f"{version.number}{' champion' * (version.number == champion)}",
                f"{version.created:%Y-%m-%d %H:%M}",
                "approved" if version.approved else "rejected",
                figure(version.llp, ".4f"),
                figure(version.delta_llp, "+.2f", "%"),
                figure(version.text_lift, "+.2f", "%"),
                ", ".join(version.signals),
            )
            for version in versions
        ),
    )
    if history:
        say()
        show_table(
            ("when (UTC)", "action", "champion", "who", "why"),
            ((f"{c.when:%Y-%m-%d %H:%M}", c.action, c.version.number, c.who, c.why) for c in history),
        )


@app.command()
def show(
    version: Annotated[int | None, Argument(help="The champion by default.")] = None,
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """One version's verdict, figures and lineage."""
    from clicklift.registry.champion import champion
    from clicklift.registry.versions import find_version
    from clicklift.storage import Workspace

    store = Workspace(workspace)
    found = champion(store) if version is None else find_version(store, version)
    if json:
        show_json(version_document(found, store))
        return
    say(f"Version {found.number}, {'approved' if found.approved else 'rejected'} by the gate", "bold")
    show_version(found, found.reasons, store)
    say(f"  Smallest gain in llp that its holdout could detect: {figure(found.detectable_gain, '.4f')}")
    say(f"  Trained on {found.log} (fingerprint {found.fingerprint}) in run {found.run}")
    say(f"  Bundle: {store.fetch(found.bundle)}")


@app.command()
def promote(
    version: int,
    reason: Reason = "By hand.",
    force: Annotated[bool, Option("--force", help="Even if the gate rejected it.")] = False,
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Make a version champion. After a rollback, this also lets runs promote again."""
    from clicklift.components.promotion import promote_by_hand
    from clicklift.storage import Workspace

    _report(promote_by_hand(Workspace(workspace), version, reason, force), json)


@app.command()
def rollback(
    reason: Reason = "By hand.",
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Return to the previous champion. Runs then promote nothing until a person does."""
    from clicklift.components.promotion import roll_back
    from clicklift.storage import Workspace

    _report(roll_back(Workspace(workspace), reason), json)


def _report(change: "Change", as_json: bool) -> None:
    if as_json:
        show_json(_document(change))
        return
    say(f"Version {change.version.number} is the champion.", "bold green")
    if change.action == "rollback":
        say("Runs will promote nothing until a person uses `clicklift models promote`.")


def _document(change: "Change") -> dict[str, Any]:
    return change.model_dump(mode="json", exclude={"format"}) | {"version": change.version.number}
