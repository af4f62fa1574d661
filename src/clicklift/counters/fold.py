"""Folds a log into counters, a partition at a time."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Doubles, Ints
from clicklift.counters.accumulator import Accumulator
from clicklift.counters.definition import EPOCH, POSITION, TRAFFIC, Definition, Entity
from clicklift.counters.keys import Keys, column_keys, entity_keys
from clicklift.counters.steps import halvings, own_steps, visible_steps
from clicklift.counters.table import Counters, write_table
from clicklift.data.fields import WEIGHT


def baseline_columns(definition: Definition) -> list[str]:
    """What `Fold` reads in its first pass over the log."""
    return ["timestamp", "clicks", WEIGHT, *(POSITION.columns if POSITION in definition.entities else ())]


def microseconds(rows: pl.DataFrame) -> Ints:
    return rows["timestamp"].dt.epoch("us").to_numpy()


class Fold:
    """The counters of all the rows added so far.

    A row's expected clicks are its weight times a baseline CTR: its position's or, without one, all
    traffic's, at the shortest half-life and through the end of the row's own step. Lifts are thus free of
    position bias and of shifts in the overall CTR. The position's own lift is against all traffic.
    """

    def __init__(self, definition: Definition, partitions: Iterable[pl.DataFrame]) -> None:
        """Reads the baselines ahead from the rows that `add` will get, as a step can span partitions."""
        self._definition, self._newest = definition, EPOCH
        self._baselines = _baselines(definition, partitions)
        rates = halvings(definition.settings)
        self._accumulators = {entity: Accumulator(rates) for entity in definition.entities}

    def add(self, rows: pl.DataFrame, keys: Keys, wanted: NDArray[np.bool_]) -> list[Counters]:
        """Counts the next rows, and returns for each entity the counter rows that the wanted ones can see."""
        settings, times = self._definition.settings, microseconds(rows)
        steps, visible = own_steps(times, settings), visible_steps(times, settings)
        by_traffic = by_position = self._baseline(TRAFFIC, keys, steps)
        if POSITION in self._baselines:
            by_position = self._baseline(POSITION, keys, steps).fill_null(by_traffic)
        overall, placed = _amounts(rows, by_traffic), _amounts(rows, by_position)
        self._newest = rows["timestamp"][-1]
        return [
            accumulator.add(
                entity_keys(entity, keys, rows.height),
                steps,
                visible,
                overall if entity in self._baselines else placed,
                wanted,
            )
            for entity, accumulator in self._accumulators.items()
        ]

    def save(self, folder: Path) -> None:
        """Writes the final state, its last step included, as a counter table. That ends the fold."""
        write_table(folder, self._definition, self._newest, self._finished())

    def _finished(self) -> Iterator[Counters]:
        for entity in self._definition.entities:
            accumulator = self._accumulators.pop(entity)
            accumulator.finish()
            counters = accumulator.counters
            del accumulator  # frees its index before the sort needs memory
            yield counters

    def _baseline(self, entity: Entity, keys: Keys, steps: Ints) -> pl.Series:
        known = self._baselines[entity].filter(pl.col("step").is_between(steps[0], steps[-1]))
        rows = pl.DataFrame({"key": entity_keys(entity, keys, len(steps)), "step": steps})
        return rows.join(known, on=["key", "step"], how="left", maintain_order="left")["ctr"]


def _amounts(rows: pl.DataFrame, baseline: pl.Series | float) -> Doubles:
    expected = (rows[WEIGHT] * baseline).fill_null(0.0)
    return np.column_stack([rows["clicks"].to_numpy(), rows[WEIGHT].to_numpy(), expected.to_numpy()])


def _baselines(definition: Definition, partitions: Iterable[pl.DataFrame]) -> dict[Entity, pl.DataFrame]:
    """The CTR of all traffic, and of each position, at the end of each step in which it has rows."""
    shortest = halvings(definition.settings)[:1]
    entities = [entity for entity in (TRAFFIC, POSITION) if entity in definition.entities]
    accumulators = {entity: Accumulator(shortest, every_step=True) for entity in entities}
    histories: dict[Entity, list[pl.DataFrame]] = {entity: [] for entity in entities}
    for rows in partitions:
        steps = own_steps(microseconds(rows), definition.settings)
        amounts, nothing = _amounts(rows, 0.0), np.zeros(rows.height, np.bool_)
        for entity, accumulator in accumulators.items():
            keys = entity_keys(entity, {name: column_keys(rows[name]) for name in entity.columns}, len(steps))
            histories[entity].append(_ctrs(accumulator.add(keys, steps, steps - 1, amounts, nothing)))
    return {
        entity: pl.concat([*histories[entity], _ctrs(accumulator.finish())])
        for entity, accumulator in accumulators.items()
    }


def _ctrs(history: Counters) -> pl.DataFrame:
    ctr = history.sums[:, 0].astype(np.float64) / history.sums[:, 1]
    return pl.DataFrame({"key": history.keys.copy(), "step": history.steps.copy(), "ctr": ctr})
