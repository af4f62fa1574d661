"""What earlier steps leave in their folders for later ones."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from clicklift.components.step import Artifact, Step, path_of
from clicklift.data.fields import MANIFEST
from clicklift.data.log import Log
from clicklift.data.split import Split
from clicklift.registry.champion import Version
from clicklift.signals.protocol import Diagnostics

FINGERPRINT = "fingerprint.txt"
SPLIT = "split.json"
FIT = "fit.json"
CANDIDATE = "candidate.json"
ADS = "ads.parquet"
VARIANTS = "variants"


class Fit(BaseModel):
    """What the stack step knows beside the bundles."""

    diagnostics: Diagnostics
    importance: dict[str, float]
    first_scores: list[float]
    """LightGBM's own CTRs for the holdout's first rows, which the saved bundle has to give again."""


class Candidate(BaseModel):
    """A judged candidate, and the champion's record that it was judged against (0 for none)."""

    format: Literal[1] = 1
    version: Version
    against: int
    metrics: dict[str, float]


def log_of(step: Step, rows: Artifact, since: datetime | None = None) -> Log:
    """With `since`, a pod downloads only the partitions of that window."""
    if since is None:
        return Log.open(step.folder(rows) / "log")
    path = f"{path_of(rows)}/log"
    log = Log.open(step.workspace.fetch(f"{path}/{MANIFEST}").parent)
    for partition in log.files:
        if partition.last >= since:
            step.workspace.fetch(f"{path}/{partition.file}")
    return log.window(since)


def split_of(step: Step, cuts: Artifact) -> Split:
    return Split.model_validate_json((step.folder(cuts) / SPLIT).read_bytes())


def candidate_of(step: Step, artifact: Artifact) -> Candidate:
    return Candidate.model_validate_json((step.folder(artifact) / CANDIDATE).read_bytes())
