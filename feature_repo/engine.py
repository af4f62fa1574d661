"""A Feast compute engine that materializes a counter table into any online store."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from feast import FeatureView, RepoConfig
from feast.infra.common.materialization_job import (
    MaterializationJob,
    MaterializationJobStatus,
    MaterializationTask,
)
from feast.infra.compute_engines.local.compute import LocalComputeEngine
from feast.infra.compute_engines.local.job import LocalMaterializationJob
from feast.infra.online_stores.online_store import OnlineStore
from feast.infra.registry.base_registry import BaseRegistry
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value
from feast.repo_config import FeastConfigBaseModel

from clicklift.arrays import Ints
from clicklift.counters.definition import Entity
from clicklift.counters.packing import online_entities, pack
from clicklift.counters.table import CounterTable
from clicklift.feature_repo.views import PACKED, TABLE, join_key


def feast_keys(entity: Entity, keys: Iterable[int]) -> list[EntityKey]:
    names = [join_key(entity)]
    messages = []
    for key in keys:
        messages.append(message := EntityKey(join_keys=names))
        message.entity_values.add(int64_val=key)
    return messages


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Millions of short-lived messages hold no cycles, but would start many scans of the whole heap."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def write_online(
    store: OnlineStore,
    config: RepoConfig,
    view: FeatureView,
    table: CounterTable,
    keys: Ints,
    stamp: datetime,
) -> None:
    """Writes the table's values for these keys of the view's entity."""
    entity = _entity_of(view, table)
    for part, values in pack(table, entity, keys):
        rows: list[Any] = [
            (key, {PACKED: Value(bytes_val=value)}, stamp, None)
            for key, value in zip(feast_keys(entity, part), values, strict=True)
        ]
        store.online_write_batch(config, view, rows, None)


def _entity_of(view: FeatureView, table: CounterTable) -> Entity:
    return next(entity for entity in online_entities(table.definition) if entity.slug in view.entities)


class CounterTableEngineConfig(FeastConfigBaseModel):
    type: Literal["clicklift.feature_repo.engine.CounterTableEngine"] = (
        "clicklift.feature_repo.engine.CounterTableEngine"
    )


class CounterTableEngine(LocalComputeEngine):
    """Streams the table in chunks. It has one row a key already, so nothing is loaded whole or grouped."""

    def _materialize_one(  # type: ignore[override]
        self, registry: BaseRegistry, task: MaterializationTask, **kwargs: Any
    ) -> MaterializationJob:
        """Every value is stamped with the table's watermark, and written if that is in the task's range."""
        view = task.feature_view
        table = CounterTable.load(Path(self.repo_config.repo_path or "", TABLE))
        watermark, (layer,) = table.watermark, table.layers[_entity_of(view, table)]
        if task.start_time <= watermark <= task.end_time:
            write_online(self.online_store, self.repo_config, view, table, layer.keys, watermark)
        return LocalMaterializationJob(f"{view.name}-{watermark}", MaterializationJobStatus.SUCCEEDED)
