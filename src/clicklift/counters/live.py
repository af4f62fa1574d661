"""Which counters are live: for each definition, numbered records that name their layers and their rows."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from clicklift.counters.definition import EPOCH, Definition, Entity
from clicklift.counters.layers import Layer
from clicklift.counters.table import CounterTable
from clicklift.data.settings import Period
from clicklift.errors import ClickliftError
from clicklift.registry.champion import champion
from clicklift.storage import Records, Workspace, parse_stored

Span = tuple[datetime, datetime]
"""A first and a last time, both included."""


class Coverage(BaseModel):
    """The rows that live counters hold, so that none is counted twice."""

    seeded_until: datetime = EPOCH
    """The seed stands for all traffic up to this time."""
    logs: int = 0
    batches: int = 0
    """How many given logs, and how many batches of the served log, have been seen."""
    logged: list[Span] = []
    served: list[Span] = []
    """The times that were counted from each."""
    excluded: list[Period] = []


class LiveCounters(BaseModel):
    """Paths are relative to the workspace."""

    format: Literal[1] = 1
    generation: str
    """The folder that one seeding made."""
    project: str
    """The generation's Feast project, which keeps its keys apart in a shared online store."""
    store: Literal["sqlite", "redis"] = "sqlite"
    table: str
    """The generation's copy of its seed."""
    state: str = ""
    """The run's counters that it stands for."""
    watermark: datetime
    newest: datetime
    coverage: Coverage = Coverage()
    layers: dict[str, list[str]] = {}
    """By an entity's slug, its layers once an update has changed them."""
    update: str | None = None
    """The folder of the last update."""
    stamp: datetime = EPOCH
    """The time on its values in the online store, which keeps the latest. No two updates share one."""

    def layer_paths(self, entity: Entity) -> list[str]:
        return self.layers.get(entity.slug, [f"{self.table}/{entity.slug}"])


class _Schema(BaseModel):
    counters: Definition


def champions_counters(workspace: Workspace) -> Definition:
    """Without loading the model."""
    path = f"{champion(workspace).bundle}/schema.json"
    return parse_stored(_Schema, workspace.read(path), path).counters


def live_folder(definition: Definition) -> str:
    return f"counters/{definition.digest}"


def live_records(workspace: Workspace, definition: Definition) -> Records[LiveCounters]:
    return Records(workspace, live_folder(definition), LiveCounters)


def current_record(workspace: Workspace, definition: Definition) -> tuple[int, LiveCounters]:
    """The newest record and its number."""
    number, record = live_records(workspace, definition).latest()
    if record is None:
        raise ClickliftError(
            f"{workspace} has no live counters in {live_folder(definition)}; promoting a model makes them"
        )
    return number, record


def open_table(
    workspace: Workspace, record: LiveCounters, definition: Definition, without: Collection[Entity] = ()
) -> CounterTable:
    """The record's table, read with this definition's delay and prior rather than those of its maker."""
    layers = {
        entity: [Layer.load(workspace.fetch(path)) for path in record.layer_paths(entity)]
        for entity in definition.entities
        if entity not in without
    }
    return CounterTable(definition, record.newest, layers)


def live_table(workspace: Workspace, definition: Definition) -> CounterTable:
    return open_table(workspace, current_record(workspace, definition)[1], definition)
