"""The MLflow model registry: every candidate with its verdict, metrics and lineage."""

import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Literal

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from pydantic import BaseModel

from clicklift.errors import ClickliftError, InputError
from clicklift.registry.champion import Version, changes
from clicklift.registry.server import server_of
from clicklift.storage import Workspace, parse_stored

MODEL = "clicklift"
ALIAS = "champion"
_DATABASE, _ENTRY = "registry/mlflow.db", "registry/model.json"
_RECORD = "clicklift.version"

os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # its own 7 wait four minutes for a dead server


class _Entry(BaseModel):
    """The workspace's model on a server, which other workspaces may use too."""

    format: Literal[1] = 1
    name: str


class Registry:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._server = workspace, server_of(workspace)
        if self._server:
            self._client = MlflowClient(self._server, self._server)
            self.name = self._enter()
        else:
            if not workspace.exists(_DATABASE):
                _create_database(workspace)
            self._client, self.name = _connect(workspace.fetch(_DATABASE).as_posix()), MODEL

    def register(self, version: Version, params: Mapping[str, str], metrics: Mapping[str, float]) -> Version:
        """Adds the version, linked to an MLflow run with its config, metrics and data."""
        client, now = self._client, int(time.time() * 1000)
        with self._failing():
            if not (experiment := client.get_experiment_by_name(self.name)):
                raise ClickliftError(
                    f"MLflow has lost {self.name}, which holds the versions of {self._workspace}. "
                    "Restore its database, or name the server that has it."
                )
            run = client.create_run(experiment.experiment_id, run_name=version.run).info.run_id
            client.log_batch(
                run,
                metrics=[Metric(name, value, now, 0) for name, value in metrics.items()],
                params=[Param(name, value) for name, value in params.items()],
            )
            client.log_inputs(run, [DatasetInput(Dataset("log", version.fingerprint, "local", version.log))])
            client.set_terminated(run)
            with nullcontext() if self._server else FileLock(self._workspace.fetch("registry/lock")):
                created = client.create_model_version(
                    self.name,
                    source=self._workspace.uri(version.bundle),
                    run_id=run,
                    tags={
                        "verdict": "approved" if version.approved else "rejected",
                        _RECORD: version.model_dump_json(exclude={"number", "reasons"}),
                    },
                    description="\n".join(version.reasons),
                )
        return _version_of(created)

    def versions(self) -> list[Version]:
        with self._failing():
            found = self._client.search_model_versions(f"name = '{self.name}'")
        return sorted(map(_version_of, found), key=lambda version: version.number)

    def follow_champion(self) -> None:
        """Points the alias at the newest record, again if another was added meanwhile."""
        followed = 0
        while (latest := changes(self._workspace).latest())[0] != followed and latest[1]:
            with self._failing():
                self._client.set_registered_model_alias(self.name, ALIAS, str(latest[1].version.number))
            followed = latest[0]

    def _enter(self) -> str:
        """The name of the workspace's model on the server. Of first runs that race, one gives it."""
        if not self._workspace.exists(_ENTRY):
            name = f"{MODEL}-{secrets.token_hex(4)}"
            with self._failing():
                experiment = _create_model(self._client, name, self._workspace)
                if not self._workspace.create(_ENTRY, _Entry(name=name).model_dump_json().encode()):
                    self._client.delete_registered_model(name)
                    self._client.delete_experiment(experiment)
        return parse_stored(_Entry, self._workspace.read(_ENTRY), _ENTRY).name

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except MlflowException as error:
            raise ClickliftError(f"MLflow at {self._server or _DATABASE} failed: {error.message}") from error


def all_versions(workspace: Workspace) -> list[Version]:
    """Oldest first. Asking does not create a registry."""
    return Registry(workspace).versions() if any(map(workspace.exists, (_DATABASE, _ENTRY))) else []


def find_version(workspace: Workspace, number: int) -> Version:
    for version in all_versions(workspace):
        if version.number == number:
            return version
    raise InputError(f"{workspace} has no version {number}. `clicklift models list` shows those it has.")


def _version_of(found: ModelVersion) -> Version:
    version = parse_stored(Version, found.tags[_RECORD].encode(), f"version {found.version}")
    reasons = (found.description or "").splitlines()
    return version.model_copy(update={"number": int(found.version), "reasons": reasons})


def _connect(database: str) -> MlflowClient:
    # SQLAlchemy reads these two characters as URL syntax.
    uri = "sqlite:///" + database.replace("%", "%25").replace("?", "%3F")
    return MlflowClient(tracking_uri=uri, registry_uri=uri)


def _create_model(client: MlflowClient, name: str, workspace: Workspace) -> str:
    """Gives the id of the experiment that holds its runs."""
    client.create_registered_model(name, description="Click-through-rate bundles made by clicklift")
    return client.create_experiment(name, artifact_location=workspace.uri("registry/artifacts"))


def _create_database(workspace: Workspace) -> None:
    """MLflow's migrations survive neither a race nor a kill, so they run on a private file."""
    with workspace.scratch() as scratch:
        _create_model(_connect((scratch / "mlflow.db").as_posix()), MODEL, workspace)
        workspace.create(_DATABASE, (scratch / "mlflow.db").read_bytes())
