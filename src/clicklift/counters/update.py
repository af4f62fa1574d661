"""Advances live counters by the rows that have arrived, at a cost that grows with those rows.

An update writes the new values of the keys that it touches as a further layer. A layer is merged into the
one below when it has grown to a quarter of it, so a row is rewritten a logarithmic number of times.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Ints, load_arrays, save_arrays
from clicklift.counters.arrivals import Arrival, arrivals, is_new, with_span
from clicklift.counters.definition import Definition, Entity
from clicklift.counters.features import UNSEEN
from clicklift.counters.fold import OPEN_STEP, Earlier, Fold
from clicklift.counters.keys import row_keys
from clicklift.counters.layers import Counters, Layer, as_layer, find, union, write_merged
from clicklift.counters.live import LiveCounters, live_folder, open_table
from clicklift.counters.packing import PACKED_ENTITIES, online_entities
from clicklift.counters.steps import halvings
from clicklift.counters.table import CounterTable
from clicklift.storage import Workspace

_MERGE_RATIO = 4
_ONE_LAYER_UP_TO = 1_000_000  # what servers map is kept in one layer, which is quickest to read
_CHANGED = "changed"


def new_folder(definition: Definition, kind: str, number: int) -> str:
    """A path for what record `number` is to name. Racing writers get one each."""
    return f"{live_folder(definition)}/{kind}_{number}_{uuid.uuid4().hex[:8]}"


def advance(
    workspace: Workspace, definition: Definition, record: LiveCounters, number: int
) -> tuple[LiveCounters, int]:
    """The record after all arrivals, fit to be record `number`, and how many rows it counted."""
    waiting, logs, batches = arrivals(workspace, definition, record.coverage)
    total, changed = 0, {entity: np.zeros(0, np.int64) for entity in online_entities(definition)}
    for arrival in waiting:
        record, rows = _count(
            workspace, definition, record, arrival, changed, new_folder(definition, "update", number)
        )
        total += rows
    coverage = record.coverage.model_copy(update={"logs": logs, "batches": batches})
    return record.model_copy(update={"coverage": coverage}), total


def changed_keys(workspace: Workspace, update: str, entity: Entity) -> Ints:
    """The keys whose values in the online store an update has put out of date."""
    return load_arrays(workspace.fetch(f"{update}/{_CHANGED}"))[entity.slug]


def fold_rows(
    definition: Definition, partitions: Callable[[], Iterator[pl.DataFrame]], earlier: Earlier | None = None
) -> Fold:
    """Counts rows that need no features. `partitions` is called twice, and gives none that is empty."""
    fold = Fold(definition, partitions(), earlier)
    for rows in partitions():
        for piece in fold.pieces(rows):
            fold.add(rows[piece], row_keys(rows[piece], definition), np.zeros(rows[piece].height, np.bool_))
    return fold


def unused_paths(
    workspace: Workspace, definition: Definition, number: int, records: Sequence[LiveCounters]
) -> list[str]:
    """The generations and updates that these records do not need.

    A folder with a number above `number` belongs to a later writer. The rest include what crashes left.
    """
    folder = live_folder(definition)
    needed = {path for record in records for path in (record.generation, record.update)}
    needed |= {
        path.rpartition("/")[0] for record in records for paths in record.layers.values() for path in paths
    }
    made = [name for name in workspace.names(folder) if name.startswith(("generation_", "update_"))]
    unused = [f"{folder}/{name}" for name in made if int(name.split("_")[1]) <= number]
    return [path for path in unused if path.partition(".")[0] not in needed]


def _count(
    workspace: Workspace,
    definition: Definition,
    record: LiveCounters,
    arrival: Arrival,
    changed: dict[Entity, Ints],
    path: str,
) -> tuple[LiveCounters, int]:
    table, wanted = open_table(workspace, record, definition), is_new(record.coverage, arrival.served)
    times = pl.concat(rows.select("timestamp").filter(wanted) for rows in arrival.partitions())["timestamp"]
    if times.is_empty():
        return record, 0
    open_since = table.watermark - definition.settings.step

    def partitions() -> Iterator[pl.DataFrame]:
        """A late row counts in the newest step."""
        on_time = (
            rows.filter(wanted).with_columns(pl.col("timestamp").clip(open_since))
            for rows in arrival.partitions()
        )
        return (rows for rows in on_time if rows.height)

    last_rows = f"{record.update or record.table}/{OPEN_STEP}"
    open_step = pl.read_parquet(workspace.read(last_rows)) if workspace.exists(last_rows) else None
    fold, layers = fold_rows(definition, partitions, Earlier(table, open_step)), {}
    with workspace.writing(path) as folder:
        for entity, added in zip(definition.entities, fold.finish(), strict=True):
            new = _sum(table.layers[entity], added, halvings(definition.settings))
            kept = _stack(entity, table.layers[entity], new, folder / entity.slug)
            layers[entity.slug] = [*record.layer_paths(entity)[:kept], f"{path}/{entity.slug}"]
            if entity in changed:
                changed[entity] = union([changed[entity], new.keys])
        save_arrays(folder / _CHANGED, {entity.slug: keys for entity, keys in changed.items()})
        fold.save_open_step(folder)
    source = "served" if arrival.served else "logged"
    spans = with_span(getattr(record.coverage, source), (times[0], times[-1]))
    watermark = CounterTable(definition, fold.newest, {}).watermark
    return record.model_copy(
        update={
            "watermark": watermark,
            "newest": fold.newest,
            "coverage": record.coverage.model_copy(update={source: spans}),
            "layers": layers,
            "update": path,
            "stamp": max(watermark, record.stamp + timedelta(seconds=1)),
        }
    ), len(times)


def _sum(layers: Sequence[Layer], added: Counters, rates: Doubles) -> Layer:
    """The new values of the keys that were added to."""
    order = np.argsort(added.keys)
    keys, steps, sums = added.take(order[np.count_nonzero(added.sums, axis=1)[order] > 0])
    old = find(layers, keys)
    known = np.flatnonzero(old.rows != UNSEEN)
    ages = steps[known] - old.steps[old.rows[known]]
    sums[known] += old.sums[old.rows[known]] * np.exp2(-np.outer(ages, np.tile(rates, 3)))
    return as_layer(Counters(keys, steps, sums))


def _stack(entity: Entity, layers: Sequence[Layer], new: Layer, folder: Path) -> int:
    """Writes the new layer merged with those that are not much larger, and says how many are left below."""
    kept, size = len(layers), len(new.keys)
    small = 0 if entity in PACKED_ENTITIES else _ONE_LAYER_UP_TO
    while kept and len(layers[kept - 1].keys) <= max(_MERGE_RATIO * size, small):
        kept -= 1
        size += len(layers[kept].keys)
    write_merged(folder, [*layers[kept:], new])
    return kept
