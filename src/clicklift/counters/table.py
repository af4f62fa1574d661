"""Every counter as of one watermark, memory-mapped."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel

from clicklift.arrays import Floats, Ints
from clicklift.counters.definition import EPOCH, Definition, Entity
from clicklift.counters.features import derive_features
from clicklift.counters.keys import Keys, entity_keys
from clicklift.counters.layers import Counters, Layer, find, write_layer
from clicklift.counters.steps import visible_steps
from clicklift.data.settings import Period
from clicklift.storage import parse_stored

_MANIFEST = "table.json"


class _Manifest(BaseModel):
    format: Literal[1] = 1
    definition: Definition
    newest: datetime
    excluded: tuple[Period, ...] = ()


@dataclass(frozen=True)
class CounterTable:
    definition: Definition
    newest: datetime
    """The time of the newest row counted."""
    layers: Mapping[Entity, Sequence[Layer]]
    excluded: tuple[Period, ...] = ()
    """The times that its log was read without, which rows that arrive later must not bring back."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = parse_stored(_Manifest, (folder / _MANIFEST).read_bytes(), str(folder / _MANIFEST))
        layers = {entity: [Layer.load(folder / entity.slug)] for entity in manifest.definition.entities}
        return cls(manifest.definition, manifest.newest, layers, manifest.excluded)

    @cached_property
    def last_step(self) -> int:
        return (self.newest - EPOCH) // self.definition.settings.step + 1

    @property
    def watermark(self) -> datetime:
        """The end of the last step counted."""
        return EPOCH + self.last_step * self.definition.settings.step

    def features(
        self, keys: Keys, timestamps_us: Ints, others: Mapping[Entity, Sequence[Layer]] | None = None
    ) -> Floats:
        """An array of (features, pairs). Decay stops one step past the watermark.

        `others` are the counters of entities that were read from elsewhere.
        """
        now = np.minimum(visible_steps(timestamps_us, self.definition.settings), self.last_step + 1)
        layers = {**self.layers, **others} if others else self.layers
        found = (find(layers[each], entity_keys(each, keys, len(now))) for each in self.definition.entities)
        return derive_features(self.definition, found, now)


def write_table(
    folder: Path,
    definition: Definition,
    newest: datetime,
    counters: Iterable[Counters],
    excluded: Sequence[Period],
) -> None:
    """Stores each entity's counters, which have one row a key in any order."""
    for entity, each in zip(definition.entities, counters, strict=True):
        write_layer(folder / entity.slug, each)
    manifest = _Manifest(definition=definition, newest=newest, excluded=tuple(excluded))
    (folder / _MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
