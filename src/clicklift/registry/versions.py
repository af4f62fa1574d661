"""The MLflow model registry: every candidate with its verdict, metrics and lineage."""

import time
from collections.abc import Mapping

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, Metric, Param
from mlflow.entities.model_registry import ModelVersion

from clicklift.errors import InputError
from clicklift.registry.champion import Version, changes
from clicklift.storage import Workspace, parse_stored

MODEL = "clicklift"
ALIAS = "champion"
_DATABASE = "registry/mlflow.db"
_RECORD = "clicklift.version"


class Registry:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        if not workspace.exists(_DATABASE):
            _create_database(workspace)
        self._client = _connect(workspace.fetch(_DATABASE).as_posix())

    def register(self, version: Version, params: Mapping[str, str], metrics: Mapping[str, float]) -> Version:
        """Adds the version, linked to an MLflow run with its config, metrics and data."""
        client, now = self._client, int(time.time() * 1000)
        experiment = client.get_experiment_by_name(MODEL)
        assert experiment is not None
        run = client.create_run(experiment.experiment_id, run_name=version.run).info.run_id
        client.log_batch(
            run,
            metrics=[Metric(name, value, now, 0) for name, value in metrics.items()],
            params=[Param(name, value) for name, value in params.items()],
        )
        client.log_inputs(run, [DatasetInput(Dataset("log", version.fingerprint, "local", version.log))])
        client.set_terminated(run)
        with _lock(self._workspace):
            created = client.create_model_version(
                MODEL,
                source=self._workspace.fetch(version.bundle).as_uri(),
                run_id=run,
                tags={
                    "verdict": "approved" if version.approved else "rejected",
                    _RECORD: version.model_dump_json(exclude={"number", "reasons"}),
                },
                description="\n".join(version.reasons),
            )
        return _version_of(created)

    def versions(self) -> list[Version]:
        found = self._client.search_model_versions(f"name = '{MODEL}'")
        return sorted(map(_version_of, found), key=lambda version: version.number)

    def follow_champion(self) -> None:
        """Points the alias at the newest record, again if another was added meanwhile."""
        followed = 0
        while (latest := changes(self._workspace).latest())[0] != followed and latest[1]:
            self._client.set_registered_model_alias(MODEL, ALIAS, str(latest[1].version.number))
            followed = latest[0]


def all_versions(workspace: Workspace) -> list[Version]:
    """Oldest first. Asking does not create a registry."""
    return Registry(workspace).versions() if workspace.exists(_DATABASE) else []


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


def _lock(workspace: Workspace) -> FileLock:
    return FileLock(workspace.fetch("registry/lock"))


def _create_database(workspace: Workspace) -> None:
    """MLflow's migrations survive neither a race nor a kill, so they run on a private file."""
    with workspace.scratch() as scratch:
        client = _connect((scratch / "mlflow.db").as_posix())
        client.create_experiment(MODEL, artifact_location=workspace.fetch("registry/artifacts").as_uri())
        client.create_registered_model(MODEL, description="Click-through-rate bundles made by clicklift")
        workspace.create(_DATABASE, (scratch / "mlflow.db").read_bytes())
