"""`clicklift demo`: the whole loop on a simulated log."""

from typing import Annotated

from typer import Option

from clicklift.cli.options import Json, UnusedConfig


def demo(
    workspace: Annotated[
        str | None, Option(metavar="DIR", help="A new folder.", show_default="one under ./clicklift-demo")
    ] = None,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Train, serve and monitor a model on simulated traffic, and retrain it when that drifts."""
    from clicklift.cli.tour import Tour

    Tour(workspace, json).run()
