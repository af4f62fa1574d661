"""Which counters are live: for each definition, numbered records that name a generation and its table."""

from dataclasses import replace
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from clicklift.counters.definition import Definition
from clicklift.counters.table import CounterTable
from clicklift.errors import ClickliftError
from clicklift.storage import Records, Workspace


class LiveCounters(BaseModel):
    format: Literal[1] = 1
    generation: str
    """The workspace folder that one seeding made."""
    project: str
    """The generation's Feast project, which keeps its keys apart in a shared online store."""
    table: str
    """The workspace folder of the counter table."""
    watermark: datetime
    newest: datetime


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


def open_table(workspace: Workspace, record: LiveCounters, definition: Definition) -> CounterTable:
    """The record's table, read with this definition's delay and prior rather than those of its maker."""
    return replace(CounterTable.load(workspace.fetch(record.table)), definition=definition)


def live_table(workspace: Workspace, definition: Definition) -> CounterTable:
    return open_table(workspace, current_record(workspace, definition)[1], definition)
