"""Live counters in Feast's online store: seeding them at a promotion, and reading them for a request."""

import io
import os
import shutil
import uuid
from contextlib import redirect_stdout
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np

from clicklift.arrays import Floats, Ints
from clicklift.counters.definition import Definition, Entity
from clicklift.counters.keys import Keys
from clicklift.counters.live import LiveCounters, current_record, live_folder, live_records, open_table
from clicklift.counters.packing import unpack
from clicklift.counters.table import CounterTable
from clicklift.feature_repo.engine import feast_keys
from clicklift.feature_repo.store import open_store
from clicklift.feature_repo.views import PACKED, TABLE, Views
from clicklift.hashing import MISSING
from clicklift.storage import Workspace


def seed(workspace: Workspace, state_path: str) -> bool:
    """Makes a run's final state live, unless live counters reach as far, and says whether it did.

    The new generation is whole before a record names it. The previous one stays for servers that read it.
    """
    state = CounterTable.load(workspace.fetch(state_path))
    records, generations = live_records(workspace, state.definition), live_folder(state.definition)
    while True:
        number, previous = records.latest()
        if previous and previous.newest >= state.newest:
            return False
        name = f"generation_{number + 1}_{uuid.uuid4().hex[:8]}"  # racing promotions get a folder each
        record = LiveCounters(
            generation=f"{generations}/{name}",
            project=f"clicklift_{state.definition.digest}_{name}",
            table=f"{generations}/{name}/{TABLE}",
            watermark=state.watermark,
            newest=state.newest,
        )
        with workspace.writing(record.generation) as folder:
            shutil.copytree(workspace.fetch(state_path), folder / TABLE, copy_function=os.link)
            _materialize(folder, record, state.definition)
        if records.append(record, after=number):
            break
        workspace.delete(record.generation)
    kept = {record.generation, previous.generation if previous else None}
    for name in workspace.names(generations):
        # One with a higher number belongs to a later promotion. The rest include what crashes left.
        is_older = name.startswith("generation_") and int(name.split("_")[1]) <= number + 1
        if is_older and f"{generations}/{name}" not in kept:
            workspace.delete(f"{generations}/{name}")
    return True


def _materialize(folder: Path, record: LiveCounters, definition: Definition) -> None:
    store, views = open_store(folder, project=record.project), Views.of(definition)
    store.apply([*views.objects])
    if views.online:
        with redirect_stdout(io.StringIO()):  # Feast prints its progress, and `--json` owns standard output
            store.materialize(
                record.watermark, record.watermark, [view.name for view in views.online.values()]
            )


class OnlineCounters:
    """The counters that were live when it was made. Open another when `is_current` turns false."""

    def __init__(self, workspace: Workspace, definition: Definition) -> None:
        self.number, self._record = current_record(workspace, definition)
        self._records = live_records(workspace, definition)
        self._table = open_table(workspace, self._record, definition)
        self._store = open_store(workspace.fetch(self._record.generation), project=self._record.project)
        self._views = Views.of(definition).online
        for entity in self._views:  # connects now, so that it outlasts the deletion of its generation
            self._read(entity, [MISSING])

    @property
    def watermark(self) -> datetime:
        return self._record.watermark

    def is_current(self) -> bool:
        return self._records.latest()[0] == self.number

    def features(self, keys: Keys, timestamps_us: Ints) -> Floats:
        """An array of (features, pairs). The store is asked once for each key that is not `MISSING`."""
        counters = dict(self._table.counters)
        for entity in self._views:
            column = keys[entity.columns[0]]
            distinct = column[:1] if (column == column[:1]).all() else np.unique(column)
            values = self._read(entity, [key for key in distinct.tolist() if key != MISSING])
            counters |= unpack(self._table.definition, entity, values)
        return replace(self._table, counters=counters).features(keys, timestamps_us)

    def read(self, keys: Keys, timestamps_us: Ints) -> tuple[Floats, bool]:
        """The features, and whether the store failed, so that queries and users got their priors."""
        try:
            return self.features(keys, timestamps_us), False
        except Exception:
            counters = dict(self._table.counters)
            for entity in self._views:
                counters |= unpack(self._table.definition, entity, [])
            return replace(self._table, counters=counters).features(keys, timestamps_us), True

    def _read(self, entity: Entity, keys: list[int]) -> list[bytes]:
        """Asks the provider, as `get_online_features` resolves its views anew for each request."""
        if not keys:
            return []
        rows = self._store.provider.online_read(
            self._store.config, self._views[entity], feast_keys(entity, keys), [PACKED]
        )
        return [values[PACKED].bytes_val for _, values in rows if values]
