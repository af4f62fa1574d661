"""The commands that use the champion: `predict` and `serve`."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from clicklift import DEFAULT_WORKSPACE, load
from clicklift.cli.options import ConfigFile, Json, WorkspaceDir
from clicklift.cli.output import say, show_json, warn
from clicklift.errors import InputError


def predict(
    rows: Annotated[str, Argument(help="Rows in the log's form; labels are not needed.", metavar="ROWS")],
    out: Annotated[Path, Option(metavar="FILE", help="A .parquet, .csv, .tsv or .jsonl file.")],
    signals: Annotated[bool, Option("--signals", help="Add each signal's columns.")] = False,
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Write the rows in their order, with the champion's predicted_ctr."""
    import polars as pl

    from clicklift.config import load_config
    from clicklift.data.conform import read_rows
    from clicklift.data.export import write_rows
    from clicklift.data.sources import source_files

    champion, given = load(workspace), load_config(config)
    if out.resolve() in {file.resolve() for file in source_files(rows)}:
        raise InputError(f"{out} is one of the input files. Name another with --out.")
    settings = champion.bundle.config.read_as(given)
    unknown: set[str] = set()

    def scored() -> Iterator[pl.DataFrame]:
        for source, typed in read_rows(rows, settings, champion.bundle.schema.fields):
            unknown.update(champion.unknown_columns(source, settings))
            scores = champion.score(typed, signals)
            kept = source.rename({name: f"logged_{name}" for name in scores.columns}, strict=False)
            yield kept.hstack(scores)

    count = write_rows(scored(), out)
    if unknown:
        warn(f"The model also reads {', '.join(sorted(unknown))}. These count as unknown here.")
    if json:
        show_json(
            {"version": champion.version, "rows": count, "out": out.resolve(), "unknown": sorted(unknown)}
        )
    else:
        say(f"Scored {count:,} rows with version {champion.version}: {out}")


def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 3000,
    host: Annotated[str, Option(help="Beyond loopback, CLICKLIFT_API_TOKEN has to be set.")] = "127.0.0.1",
    workers: Annotated[int, Option(min=1, help="Processes; each uses one core.")] = 1,
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Serve the champion over HTTP, following promotions and rollbacks."""
    from clicklift.config import load_config
    from clicklift.serving.launch import serving
    from clicklift.storage import Workspace

    load_config(config)
    with suppress(KeyboardInterrupt), serving(Workspace(workspace), host, port, workers) as server:
        server.wait_until_ready()
        if json:
            show_json({"url": server.url, "log": server.log_file})
        else:
            say(f"Serving on {server.url}. The log is {server.log_file}. Ctrl+C stops it.")
        server.wait()
