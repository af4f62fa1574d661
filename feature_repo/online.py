"""Live counters in Feast's online store: seeding, updating and rebuilding them, and reading them.

Every change is a numbered record, so of racing writers one wins and the others start again from its result.
"""

import asyncio
import io
import logging
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
from feast import FeatureStore

from clicklift.arrays import Floats, Ints
from clicklift.counters.arrivals import is_included
from clicklift.counters.definition import Definition, Entity
from clicklift.counters.fold import counted_columns
from clicklift.counters.keys import Keys
from clicklift.counters.layers import Layer
from clicklift.counters.live import Coverage, LiveCounters, current_record, live_records, open_table
from clicklift.counters.packing import PACKED_ENTITIES, unpack
from clicklift.counters.table import CounterTable
from clicklift.counters.update import advance, changed_keys, fold_rows, new_folder, unused_paths
from clicklift.data.log import Log
from clicklift.data.settings import Period
from clicklift.errors import InputError
from clicklift.feature_repo.engine import feast_keys, write_online
from clicklift.feature_repo.store import REDIS_VARIABLE, chosen_online_store, open_live_store
from clicklift.feature_repo.views import PACKED, TABLE, Views
from clicklift.hashing import MISSING
from clicklift.storage import Workspace, is_remote

_RETRY_SECONDS = 1
_READ_SECONDS, _WRITE_SECONDS = 0.1, 60

_log = logging.getLogger(__name__)


def seed(workspace: Workspace, state_path: str) -> bool:
    """Makes a run's final state live, with all that has arrived since, and says whether it did.

    Live counters that have this seed already, or a newer one, are only brought up to date.
    """
    folder = workspace.fetch(state_path)
    state, seeded = CounterTable.load(folder), False

    def change(previous: LiveCounters | None, number: int) -> LiveCounters:
        nonlocal seeded
        excluded = [*state.excluded, *(previous.coverage.excluded if previous else ())]
        if previous and (previous.state == state_path or previous.coverage.seeded_until > state.newest):
            seeded = False
            return _updated(workspace, state.definition, previous, excluded, number)[0]
        seeded = True
        return _generation(workspace, folder, state_path, excluded, number)

    _commit(workspace, state.definition, change)
    return seeded


def update(workspace: Workspace, definition: Definition, excluded: Sequence[Period] = ()) -> int:
    """Counts the given logs and settled batches that are new to live counters. Returns the rows counted."""
    rows = 0

    def change(previous: LiveCounters | None, number: int) -> LiveCounters:
        nonlocal rows
        previous = previous or current_record(workspace, definition)[1]
        if _is_frozen(workspace, previous):
            raise InputError(
                "Counters on S3 can only be updated in Redis, since SQLite cannot be shared. "
                f"Set {REDIS_VARIABLE} to its host:port, and run `clicklift counters rebuild`."
            )
        record, rows = _updated(workspace, definition, previous, excluded, number)
        return record

    _commit(workspace, definition, change)
    return rows


def rebuild(
    workspace: Workspace, definition: Definition, log: Log, state_path: str, excluded: Sequence[Period]
) -> None:
    """Counts the log and all that has arrived after it anew, without these times, in place of that state."""

    def partitions() -> Iterator[pl.DataFrame]:
        parts = (rows.filter(is_included(excluded)) for rows in log.partitions(counted_columns(definition)))
        return (rows for rows in parts if rows.height)

    if next(partitions(), None) is None:
        raise InputError(
            "`exclude` covers every row that the champion was trained on; train a new one instead"
        )
    with workspace.scratch() as folder:
        fold_rows(definition, partitions).save(folder)
        _commit(
            workspace,
            definition,
            lambda _, number: _generation(workspace, folder, state_path, excluded, number),
        )


def _commit(
    workspace: Workspace, definition: Definition, change: Callable[[LiveCounters | None, int], LiveCounters]
) -> None:
    """What a record names is whole before it does. What the previous one names stays, for its readers."""
    records = live_records(workspace, definition)
    while True:
        number, previous = records.latest()
        try:
            record = change(previous, number + 1)
            if record == previous:
                return
            if records.append(record, after=number):
                break
        except OSError:
            if records.latest()[0] == number:  # else the winner has deleted what this writer was using
                raise
    with suppress(FileNotFoundError):  # a later writer has done this
        _send(workspace, definition, record)
        for path in unused_paths(workspace, definition, number + 1, [record, previous or record]):
            if record.store == "redis" and "/generation_" in path:
                with _store(
                    workspace.fetch(path), record.model_copy(update={"project": _project(path)})
                ) as old:
                    views = Views.of(definition)
                    old.provider.teardown_infra(
                        old.project, [*views.online.values()], [*views.entities.values()]
                    )
            workspace.delete(path)


def _updated(
    workspace: Workspace,
    definition: Definition,
    record: LiveCounters,
    excluded: Sequence[Period],
    number: int,
) -> tuple[LiveCounters, int]:
    if _is_frozen(workspace, record):
        return record, 0
    _send(workspace, definition, record)  # in case its writer died first
    periods = list(dict.fromkeys([*record.coverage.excluded, *excluded]))
    coverage = record.coverage.model_copy(update={"excluded": periods})
    return advance(workspace, definition, record.model_copy(update={"coverage": coverage}), number)


def _generation(
    workspace: Workspace, state: Path, state_path: str, excluded: Sequence[Period], number: int
) -> LiveCounters:
    table = CounterTable.load(state)
    path, views = new_folder(table.definition, "generation", number), Views.of(table.definition)
    record = LiveCounters(
        generation=path,
        project=_project(path),
        store=chosen_online_store(),
        table=f"{path}/{TABLE}",
        state=state_path,
        watermark=table.watermark,
        newest=table.newest,
        coverage=Coverage(seeded_until=table.newest),
        stamp=table.watermark,
    )
    with workspace.writing(path) as folder, _store(folder, record) as store:
        shutil.copytree(state, folder / TABLE, copy_function=os.link)
        store.apply([*views.objects])
        if views.online:
            with redirect_stdout(
                io.StringIO()
            ):  # Feast prints its progress, and `--json` owns standard output
                store.materialize(record.stamp, record.stamp, [view.name for view in views.online.values()])
    record, _ = _updated(workspace, table.definition, record, excluded, number)
    _send(workspace, table.definition, record)
    return record


def _send(workspace: Workspace, definition: Definition, record: LiveCounters) -> None:
    """Writes what the last update changed to the online store, unless that has been done."""
    if record.update and not workspace.exists(f"{record.update}.sent"):
        table = open_table(workspace, record, definition)
        with _store(workspace.fetch(record.generation), record) as store:
            for entity, view in Views.of(definition).online.items():
                keys = changed_keys(workspace, record.update, entity)
                write_online(store.provider.online_store, store.config, view, table, keys, record.stamp)
        workspace.create(f"{record.update}.sent", b"")


def _is_frozen(workspace: Workspace, record: LiveCounters) -> bool:
    """On S3, each reader has a copy of its own of a SQLite store."""
    return record.store == "sqlite" and is_remote(str(workspace))


def _project(generation: str) -> str:
    return generation.replace("counters", "clicklift").replace("/", "_")


@contextmanager
def _store(folder: Path, record: LiveCounters) -> Iterator[FeatureStore]:
    store = open_live_store(folder, record.project, record.store, _WRITE_SECONDS)
    try:
        yield store
    finally:
        asyncio.run(store.close())


class OnlineCounters:
    """The counters that were live when it was made. Open another when `is_current` turns false."""

    def __init__(self, workspace: Workspace, definition: Definition) -> None:
        self.number, self._record = current_record(workspace, definition)
        self._records = live_records(workspace, definition)
        self._table = open_table(workspace, self._record, definition, without=PACKED_ENTITIES)
        folder = workspace.fetch(self._record.generation)
        self._store = open_live_store(folder, self._record.project, self._record.store, _READ_SECONDS)
        self._views, self._retry_at = Views.of(definition).online, 0.0
        for entity in self._views:  # connects now, so that it outlasts the deletion of its generation
            self._ask(entity, [MISSING])

    @property
    def watermark(self) -> datetime:
        return self._record.watermark

    def is_current(self) -> bool:
        return self._records.latest()[0] == self.number

    def features(self, keys: Keys, timestamps_us: Ints) -> Floats:
        """An array of (features, pairs)."""
        return self.read(keys, timestamps_us)[0]

    def read(self, keys: Keys, timestamps_us: Ints) -> tuple[Floats, bool]:
        """The features, and whether the store is down, so that queries and users got their priors."""
        layers: dict[Entity, list[Layer]] = {}
        degraded = False
        for entity in self._views:
            column = keys[entity.columns[0]]
            distinct = column[:1] if (column == column[:1]).all() else np.unique(column)
            values = self._ask(entity, [key for key in distinct.tolist() if key != MISSING])
            degraded |= values is None
            layers |= unpack(self._table.definition, entity, values or [])
        return self._table.features(keys, timestamps_us, layers), degraded

    def _ask(self, entity: Entity, keys: list[int]) -> list[bytes] | None:
        """None if the store is down. It is then left alone for a while, so that requests do not queue."""
        if not keys:
            return []
        if time.monotonic() < self._retry_at:
            return None
        try:  # through the provider, as `get_online_features` resolves its views anew for each request
            rows = self._store.provider.online_read(
                self._store.config, self._views[entity], feast_keys(entity, keys), [PACKED]
            )
        except Exception as error:  # each store has errors of its own
            _log.warning("The online store is down, so queries and users get priors: %s", error)
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return None
        return [values[PACKED].bytes_val for _, values in rows if values]
