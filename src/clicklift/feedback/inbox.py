"""The files that servers write and the joiner takes: replies and events, named by when they arrived."""

import io
import re
import time
import uuid
from datetime import timedelta
from itertools import takewhile
from typing import Literal, NamedTuple

import polars as pl

from clicklift.errors import ClickliftError
from clicklift.storage import Workspace

INBOX = "served/inbox"
RECEIVED = "_received"
"""When the server got the request, by its own clock. `timestamp` is the caller's, where it gives one."""
VERSION = "_version"

_TIME = pl.Datetime("us", "UTC")
_SHARED = {"timestamp": _TIME, RECEIVED: _TIME, "hit_id": pl.String(), "ad_id": pl.String()}
REPLIES = pl.Schema(_SHARED | {"position": pl.Float64(), "predicted_ctr": pl.Float64(), VERSION: pl.Int64()})
"""One row is one returned ad. The context's and the ad's columns follow these."""
EVENTS = pl.Schema(_SHARED | {"position": pl.Float64(), "type": pl.String()})

Kind = Literal["replies", "events"]
_NAME = re.compile(r"(\d{17})-(\d+)-\w+\.(replies|events)\.v1\.parquet")


class Entry(NamedTuple):
    name: str
    first_us: int
    """When its first row was received."""
    rows: int
    kind: str


def deliver(workspace: Workspace, kind: Kind, rows: pl.DataFrame) -> None:
    """Returns once the rows are safe from a crash."""
    first = rows[RECEIVED].to_physical().to_numpy().min()
    name = f"{first:017d}-{rows.height}-{uuid.uuid4().hex}.{kind}.v1.parquet"
    workspace.create(f"{INBOX}/{name}", to_parquet(rows))


def entries(workspace: Workspace) -> list[Entry]:
    """What waits to be joined, oldest first."""
    found = []
    for name in workspace.names(INBOX):
        if match := _NAME.fullmatch(name):
            found.append(Entry(name, int(match[1]), int(match[2]), match[3]))
        elif name.endswith(".parquet"):
            raise ClickliftError(f"{INBOX}/{name} was written by a later release; upgrade clicklift")
    return found


def expire(workspace: Workspace, retention: timedelta) -> None:
    """Deletes the files that no join has taken in all this time."""
    oldest = f"{(time.time() - retention.total_seconds()) * 1e6:017.0f}"
    for name in takewhile(lambda name: name < oldest, workspace.names(INBOX)):
        if _NAME.fullmatch(name):
            workspace.delete(f"{INBOX}/{name}")


def to_parquet(rows: pl.DataFrame) -> bytes:
    content = io.BytesIO()
    rows.write_parquet(content, compression="lz4", statistics=False)
    return content.getvalue()


def read_parquet(workspace: Workspace, path: str, columns: list[str] | None = None) -> pl.DataFrame:
    try:
        return pl.read_parquet(workspace.read(path), columns=columns)
    except pl.exceptions.PolarsError as error:
        raise ClickliftError(f"{path} in {workspace} is damaged; restore it or delete it") from error
