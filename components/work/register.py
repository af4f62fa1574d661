"""A judged candidate to a version in MLflow."""

import json
from pathlib import Path

from clicklift.components.step import Artifact, code_version, job_of, running
from clicklift.components.work.inputs import CANDIDATE, candidate_of
from clicklift.registry.versions import Registry


def register(verdict: Artifact, version: Artifact) -> None:
    with running("register", job_of(verdict)) as step:

        def build(folder: Path) -> str:
            candidate = candidate_of(step, verdict)
            params = {name: json.dumps(value) for name, value in step.config.model_dump(mode="json").items()}
            params["code_version"] = code_version()
            candidate.version = Registry(step.workspace).register(
                candidate.version, params, candidate.metrics
            )
            (folder / CANDIDATE).write_text(candidate.model_dump_json(indent=2), encoding="utf-8")
            return f"version {candidate.version.number}"

        # A retry of this task does not register the candidate again.
        step.produce(version, build, decided_by=[step.job.run])
