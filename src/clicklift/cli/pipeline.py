"""`clicklift pipeline`: the same pipelines, on Kubeflow."""

from enum import StrEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from clicklift import DEFAULT_WORKSPACE
from clicklift.cli.options import ConfigFile, Json, UnusedConfig, UnusedWorkspace, WorkspaceDir
from clicklift.cli.output import say, show_json
from clicklift.errors import InputError

if TYPE_CHECKING:
    from clicklift.pipelines.cluster.client import Kubeflow

app = Typer(help="Compile, submit and schedule the pipelines for Kubeflow.", no_args_is_help=True)


class Name(StrEnum):
    training = auto()
    counters = auto()
    monitoring = auto()


_CRON = {Name.training: "30 3 * * *", Name.counters: "10 * * * *", Name.monitoring: "25 * * * *"}

_Pipeline = Annotated[Name, Argument(metavar="PIPELINE", help="training, counters or monitoring.")]
_Log = Annotated[str, Argument(metavar="[LOG]", help="An s3:// file, prefix or glob. Training needs one.")]
_Table = Annotated[str, Option(metavar="TABLE", help="For training, as in `clicklift run`.")]
_Host = Annotated[
    str, Option(metavar="URL", envvar="KF_PIPELINES_ENDPOINT", help="The address of Kubeflow Pipelines.")
]
_ClusterFile = Annotated[
    Path | None, Option(metavar="FILE", help="The images, the namespace and each step's resources.")
]


@app.command("compile")
def compile_all(
    out: Annotated[Path, Option(metavar="DIR", help="Where the YAML files go.")],
    cluster: _ClusterFile = None,
    workspace: UnusedWorkspace = None,
    config: UnusedConfig = None,
    json: Json = False,
) -> None:
    """Write the training, counters and monitoring pipelines. It needs no cluster."""
    from clicklift.pipelines.cluster.graphs import compile_pipeline
    from clicklift.pipelines.cluster.settings import load_cluster

    settings = load_cluster(cluster)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    files = {name.value: compile_pipeline(name.value, settings, out).resolve() for name in Name}
    if json:
        show_json(files)
    else:
        say("\n".join(map(str, files.values())))


@app.command()
def submit(
    pipeline: _Pipeline,
    log: _Log = "",
    clicks: _Table = "",
    ads: _Table = "",
    host: _Host = "",
    cluster: _ClusterFile = None,
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Start one run."""
    arguments = _arguments(pipeline, config, log=log, clicks=clicks, ads=ads)
    run, page = _kubeflow(host, cluster, workspace).submit(pipeline.value, arguments)
    if json:
        show_json({"run": run, "url": page})
    else:
        say(f"Submitted: {page}")


@app.command()
def schedule(
    pipeline: _Pipeline,
    log: _Log = "",
    cron: Annotated[
        str, Option(metavar="FIELDS", help="Five of them.", show_default="daily for training, else hourly")
    ] = "",
    off: Annotated[bool, Option("--off", help="Remove the schedule.")] = False,
    clicks: _Table = "",
    ads: _Table = "",
    host: _Host = "",
    cluster: _ClusterFile = None,
    workspace: WorkspaceDir = DEFAULT_WORKSPACE,
    config: ConfigFile = None,
    json: Json = False,
) -> None:
    """Create a recurring run, in place of the one that the pipeline has for this workspace."""
    kubeflow, cron = _kubeflow(host, cluster, workspace), cron or _CRON[pipeline]
    if off:
        removed = kubeflow.unschedule(pipeline.value)
        return show_json({"removed": removed}) if json else say("Removed." if removed else "There was none.")
    arguments = _arguments(pipeline, config, log=log, clicks=clicks, ads=ads)
    created, page = kubeflow.schedule(pipeline.value, arguments, cron)
    if json:
        return show_json({"recurring_run": created, "cron": cron, "url": page})
    return say(f"Scheduled for '{cron}': {page}")


def _kubeflow(host: str, cluster: Path | None, workspace: str) -> "Kubeflow":
    from clicklift.pipelines.cluster.client import Kubeflow
    from clicklift.pipelines.cluster.settings import load_cluster

    _require_s3(workspace, "the workspace")
    return Kubeflow(host, load_cluster(cluster), workspace.rstrip("/"))


def _arguments(pipeline: Name, config: Path | None, **tables: str) -> dict[str, str]:
    """Without a config, training takes the defaults, and the others take the champion's at each run."""
    from clicklift.components.step import config_argument
    from clicklift.config import load_config

    given, arguments = load_config(config), {name: table for name, table in tables.items() if table}
    if pipeline == Name.training:
        if "log" not in arguments:
            raise InputError("Training needs a LOG, such as s3://bucket/log/.")
    elif set(arguments) - {"log"}:
        raise InputError("Only training takes --clicks and --ads.")
    elif arguments and not given:
        raise InputError("Give --config, which says how LOG is read and whether it was sampled.")
    for name, table in arguments.items():
        _require_s3(table, "LOG" if name == "log" else f"--{name}")
    return arguments | ({"config": config_argument(given)} if given else {})


def _require_s3(places: str, what: str) -> None:
    from clicklift.storage import is_remote

    for place in places.splitlines() or [""]:
        if not is_remote(place) or "@" in place.split("/")[2] or "{{$" in place:
            raise InputError(f"Pods cannot see this machine's files. Give {what} as s3://bucket/prefix.")
