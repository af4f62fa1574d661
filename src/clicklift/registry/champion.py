"""Which version is champion, with a history of who made it so, when and why.

These records are the truth, since MLflow's aliases have neither compare-and-set nor a history.
"""

import getpass
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel, Field

from clicklift.errors import InputError
from clicklift.storage import Records, Workspace

# What a version's evaluation folder holds.
REPORT, EVALUATION, PREDICTIONS = "report.html", "evaluation.json", "predictions.parquet"
OUTCOME = "outcome.json"


class Version(BaseModel):
    """A registered candidate. Paths are relative to the workspace."""

    format: Literal[1] = 1
    number: int = 0  # MLflow gives it
    run: str
    created: datetime
    log: str
    fingerprint: str
    rows: str
    bundle: str
    counters: str
    ads: str = ""  # a Parquet file of the log's ads, as each was last seen
    evaluation: str
    signals: list[str]
    approved: bool
    reasons: list[str] = []
    llp: float | None
    delta_llp: float | None
    text_lift: float | None
    detectable_gain: float | None
    base_ctr: float | None


class Outcome(BaseModel):
    """How a training run ended."""

    format: Literal[1] = 1
    version: Version
    promoted: bool
    reasons: list[str]
    champion: int | None


class Change(BaseModel):
    """One change of champion."""

    format: Literal[1] = 1
    action: Literal["promote", "rollback"]
    version: Version
    who: str = Field(default_factory=getpass.getuser)
    when: datetime = Field(default_factory=lambda: datetime.now(UTC))
    why: str


def changes(workspace: Workspace) -> Records[Change]:
    return Records(workspace, "champion", Change)


def champion(workspace: Workspace) -> Version:
    _, latest = changes(workspace).latest()
    if latest is None:
        raise InputError(
            f"{workspace} has no champion. Train one with `clicklift run LOG`, see why a candidate was "
            "rejected with `clicklift models list`, or name another workspace with --workspace."
        )
    return latest.version


def lineage(history: list[Change]) -> list[Version]:
    """The champions that have not been rolled back, oldest first; a rollback returns to the last but one."""
    standing: list[Version] = []
    for change in history:
        if change.action == "rollback":
            standing.pop()
        elif not standing or standing[-1].number != change.version.number:
            standing.append(change.version)
    return standing
