"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clicklift import WORKSPACE_VARIABLE

Log = Annotated[str, Argument(help="A file, folder or glob: Parquet, CSV, TSV or JSON Lines.", metavar="LOG")]
WorkspaceDir = Annotated[
    str,
    Option(
        "--workspace", metavar="DIR", envvar=WORKSPACE_VARIABLE, help="Where models and their data are kept."
    ),
]
ConfigFile = Annotated[
    Path | None,
    Option("--config", metavar="FILE", help="The config.", show_default="./clicklift.yaml, if there is one"),
]
Json = Annotated[bool, Option("--json", help="Print one JSON document on standard output.")]

# Every command takes both options, so that a script can pass the same ones to each.
UnusedConfig = Annotated[Path | None, Option("--config", hidden=True)]
UnusedWorkspace = Annotated[str | None, Option("--workspace", hidden=True)]
