"""Runs and recurring runs, through KFP's own client."""

import io
import json
import os
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kfp import Client
from kfp.client import ServiceAccountTokenVolumeCredentials
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from clicklift.errors import ClickliftError, InputError
from clicklift.hashing import digest
from clicklift.pipelines.cluster.graphs import compile_pipeline
from clicklift.pipelines.cluster.settings import Cluster

HOST_VARIABLE, TOKEN_VARIABLE = "KF_PIPELINES_ENDPOINT", "CLICKLIFT_KFP_TOKEN"
_TOKEN_FILE_VARIABLE = "KF_PIPELINES_SA_TOKEN_PATH"
_EXPERIMENT = "clicklift"


class Kubeflow:
    """One workspace's runs. The host is always named, since KFP would take kubectl's current cluster."""

    def __init__(self, host: str, cluster: Cluster, workspace: str) -> None:
        if not host.startswith(("http://", "https://")) or "@" in urlsplit(host).netloc:
            raise InputError(
                f"Give --host or {HOST_VARIABLE} as the http(s) address of Kubeflow Pipelines. "
                f"A token goes in {TOKEN_VARIABLE}."
            )
        self._host, self._cluster, self._workspace = host.rstrip("/"), cluster, workspace

    def submit(self, pipeline: str, arguments: Mapping[str, object]) -> tuple[str, str]:
        """The run's id and its page."""
        with self._connected() as client, self._job(client, pipeline, arguments) as job:
            run = client.run_pipeline(**job).run_id
        return run, f"{self._host}/#/runs/details/{run}"

    def schedule(self, pipeline: str, arguments: Mapping[str, object], cron: str) -> tuple[str, str]:
        """Replaces the pipeline's schedule, and gives the new one's id and its page."""
        if not re.fullmatch(r"([\w*/,?-]+\s+){4}[\w*/,?-]+", cron.strip()):
            raise InputError(f"--cron takes five fields, as in '30 3 * * *'; {cron!r} does not fit.")
        with self._connected() as client, self._job(client, pipeline, arguments) as job:
            earlier = self._schedules(client, pipeline)
            # KFP's first field is the second. Runs do not overlap, and missed ones are not made up.
            created = client.create_recurring_run(
                **job, cron_expression=f"0 {cron.strip()}", max_concurrency=1, no_catchup=True
            ).recurring_run_id
            for each in earlier:
                client.delete_recurring_run(each)
        return created, f"{self._host}/#/recurringrun/details/{created}"

    def unschedule(self, pipeline: str) -> int:
        """Gives the number of schedules that there were."""
        with self._connected() as client:
            return len([client.delete_recurring_run(each) for each in self._schedules(client, pipeline)])

    def _name(self, pipeline: str) -> str:
        return f"clicklift-{pipeline}-{digest(self._workspace)[:8]}"

    def _schedules(self, client: Client, pipeline: str) -> list[str]:
        named = {"operation": "EQUALS", "key": "display_name", "stringValue": self._name(pipeline)}
        found = client.list_recurring_runs(
            page_size=100, namespace=self._cluster.namespace, filter=json.dumps({"predicates": [named]})
        )
        return [each.recurring_run_id for each in found.recurring_runs or ()]

    @contextmanager
    def _job(
        self, client: Client, pipeline: str, arguments: Mapping[str, object]
    ) -> Iterator[dict[str, Any]]:
        with tempfile.TemporaryDirectory() as folder:
            yield {
                "pipeline_package_path": str(compile_pipeline(pipeline, self._cluster, Path(folder))),
                "experiment_id": client.create_experiment(_EXPERIMENT).experiment_id,
                "job_name": self._name(pipeline),
                "params": {"workspace": self._workspace, **arguments},
                "service_account": self._cluster.service_account,
            }

    @contextmanager
    def _connected(self) -> Iterator[Client]:
        token_file = os.environ.get(_TOKEN_FILE_VARIABLE)
        try:
            with redirect_stdout(io.StringIO()), warnings.catch_warnings():  # it prints links
                warnings.simplefilter("ignore", FutureWarning)
                yield Client(
                    self._host,
                    namespace=self._cluster.namespace,
                    existing_token=os.environ.get(TOKEN_VARIABLE),
                    credentials=ServiceAccountTokenVolumeCredentials(token_file) if token_file else None,
                )
        except ApiException as error:
            remedy = f" Check {TOKEN_VARIABLE} and the namespace." if error.status in (401, 403) else ""
            said = f"{error.status} {error.reason}: {str(error.body or '')[:500]}"
            raise ClickliftError(f"Kubeflow at {self._host} answered {said}{remedy}") from error
        except HTTPError as error:
            raise ClickliftError(f"Kubeflow at {self._host} cannot be reached: {error}") from error
