"""Feast's entities, views and feature services for a counter definition. Paths are relative to the store."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import feast
from feast import FeatureService, FeatureView, Field, FileSource, ValueType
from feast.data_format import ParquetFormat
from feast.types import Bytes, Float32, Int64

from clicklift.counters.definition import Definition, Entity
from clicklift.counters.packing import online_entities

TIMESTAMP = "event_timestamp"
STEP = "step"
PACKED = "packed"
TABLE = "data/table"

_FOREVER = timedelta(0)  # an idle counter decays when it is read, so none expires


def join_key(entity: Entity) -> str:
    return f"{entity.slug}_key"


def history_path(entity: Entity) -> str:
    return f"data/history/{entity.slug}.parquet"


@dataclass(frozen=True)
class Views:
    entities: dict[Entity, feast.Entity]
    history: dict[Entity, FeatureView]
    """A row for a key and step, stamped with the time at which the step becomes visible."""
    online: dict[Entity, FeatureView]
    """A key's newest counters as one value, from a counter table."""
    training: FeatureService

    @classmethod
    def of(cls, definition: Definition) -> Self:
        entities = {
            entity: feast.Entity(
                name=entity.slug,
                join_keys=[join_key(entity)],
                value_type=ValueType.INT64,
                description=" × ".join(entity.columns) or "all traffic",
            )
            for entity in definition.entities
        }
        sums = [Field(name=name, dtype=Float32) for name in definition.sum_names]
        history = {
            entity: FeatureView(
                name=f"{entity.slug}_counters",
                entities=[entities[entity]],
                schema=[Field(name=join_key(entity), dtype=Int64), Field(name=STEP, dtype=Int64), *sums],
                source=FileSource(
                    name=f"{entity.slug}_history",
                    path=history_path(entity),
                    file_format=ParquetFormat(),
                    timestamp_field=TIMESTAMP,
                ),
                ttl=_FOREVER,
                online=False,
            )
            for entity in definition.entities
        }
        table = FileSource(name="counter_table", path=TABLE, timestamp_field=TIMESTAMP)
        online = {
            entity: FeatureView(
                name=f"{entity.slug}_live",
                entities=[entities[entity]],
                schema=[Field(name=join_key(entity), dtype=Int64), Field(name=PACKED, dtype=Bytes)],
                source=table,
                ttl=_FOREVER,
            )
            for entity in online_entities(definition)
        }
        return cls(entities, history, online, FeatureService(name="training", features=[*history.values()]))

    @property
    def objects(self) -> list[feast.Entity | FeatureView | FeatureService]:
        """All that `FeatureStore.apply` registers."""
        return [*self.entities.values(), *self.history.values(), *self.online.values(), self.training]
