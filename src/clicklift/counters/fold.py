"""Folds a log into counters, a partition at a time."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Doubles, Ints
from clicklift.counters.accumulator import Accumulator
from clicklift.counters.definition import EPOCH, POSITION, TRAFFIC, Definition, Entity
from clicklift.counters.keys import Keys, column_keys, entity_keys
from clicklift.counters.layers import Counters, lookup, union
from clicklift.counters.steps import halvings, own_steps, visible_steps
from clicklift.counters.table import CounterTable, write_table
from clicklift.data.fields import WEIGHT
from clicklift.data.log import microseconds
from clicklift.data.settings import Period

OPEN_STEP = "open_step.parquet"
"""Beside a table: the keys, weights and baselines of its last step's rows, for a fold that resumes."""

_ROWS_AT_ONCE = 500_000  # a joined row takes about 100 bytes for each entity
_OVERALL, _PLACED = "_overall", "_placed"


class Earlier(NamedTuple):
    """What a fold resumes from. No row of that fold may be in a step before the table's last."""

    table: CounterTable
    open_step: pl.DataFrame | None


def baseline_columns(definition: Definition) -> list[str]:
    """What `Fold` reads in its first pass over the log."""
    return ["timestamp", "clicks", WEIGHT, *(POSITION.columns if POSITION in definition.entities else ())]


def counted_columns(definition: Definition) -> list[str]:
    """What it reads in the second."""
    return ["timestamp", "clicks", WEIGHT, *definition.key_columns]


class Fold:
    """The counters of all the rows added so far.

    A row's expected clicks are its weight times a baseline CTR: its position's or, without one, all
    traffic's, at the shortest half-life and through the end of the row's own step. Lifts are thus free of
    position bias and of shifts in the overall CTR. The position's own lift is against all traffic.

    A fold that resumes holds only what has to be added to the earlier table. That includes a correction
    to the expected clicks of the table's last step, whose baselines change with each further row in it.
    """

    def __init__(
        self, definition: Definition, partitions: Iterable[pl.DataFrame], earlier: Earlier | None = None
    ) -> None:
        """Reads the baselines ahead from the rows that `add` will get, as a step can span partitions."""
        settings = definition.settings
        self._definition = definition
        self.newest: datetime = earlier.table.newest if earlier else EPOCH
        self._baselines = _baselines(definition, partitions, earlier.table if earlier else None)
        self._accumulators = {
            entity: Accumulator(halvings(settings), settings.max_keys) for entity in definition.entities
        }
        self._step, self._open_step = 0, list[pl.DataFrame]()
        if earlier and earlier.open_step is not None:
            self._correct(earlier.open_step, earlier.table.last_step)

    def pieces(self, rows: pl.DataFrame) -> Iterator[slice]:
        """Cuts the next rows for `add`, which must get each piece before the next is asked for."""
        visible, start = visible_steps(microseconds(rows), self._definition.settings), 0
        while start < rows.height:
            end = min(start + _ROWS_AT_ONCE, rows.height)
            full = start + min(accumulator.room for accumulator in self._accumulators.values())
            if full < end:
                end = min(end, int(np.searchsorted(visible, visible[full], "right")))
            yield slice(start, end)
            start = end

    def add(self, rows: pl.DataFrame, keys: Keys, wanted: NDArray[np.bool_]) -> list[Counters]:
        """Counts the next rows, and returns for each entity the counter rows that the wanted ones can see."""
        settings, times = self._definition.settings, microseconds(rows)
        steps = own_steps(times, settings)
        overall, placed = self._place(keys, steps, rows[WEIGHT])
        self.newest = max(self.newest, rows["timestamp"][-1])
        amounts = _amounts(rows, overall), _amounts(rows, placed)
        return self._count(keys, steps, visible_steps(times, settings), *amounts, wanted)

    def finish(self) -> Iterator[Counters]:
        """Each entity's counters, the last step included. That ends the fold."""
        for entity in self._definition.entities:
            accumulator = self._accumulators.pop(entity)
            accumulator.finish()
            counters = accumulator.counters
            del accumulator  # frees its index before a sort needs memory
            yield counters

    def save_open_step(self, folder: Path) -> None:
        rows = pl.concat(self._open_step, how="diagonal")
        rows.write_parquet(folder / OPEN_STEP, compression="lz4", statistics=False)

    def save(self, folder: Path, excluded: Sequence[Period] = ()) -> None:
        """Ends the fold, and writes it as a counter table."""
        write_table(folder, self._definition, self.newest, self.finish(), excluded)
        self.save_open_step(folder)

    def _correct(self, rows: pl.DataFrame, step: int) -> None:
        keys = {column: rows[column].to_numpy() for column in self._definition.key_columns}
        steps, nothing = np.full(rows.height, step), np.zeros(rows.height)
        changes = (
            np.column_stack([nothing, nothing, rows[WEIGHT].to_numpy() * (new - rows[old].to_numpy())])
            for new, old in zip(self._place(keys, steps, rows[WEIGHT]), (_OVERALL, _PLACED), strict=True)
        )
        self._count(keys, steps, steps - 1, next(changes), next(changes), nothing.astype(np.bool_))

    def _place(self, keys: Keys, steps: Ints, weights: pl.Series) -> tuple[Doubles, Doubles]:
        """The rows' baselines by all traffic and by position. Keeps those of the newest step."""
        overall = placed = self._baseline(TRAFFIC, keys, steps).fill_null(0.0)
        if POSITION in self._baselines:
            placed = self._baseline(POSITION, keys, steps).fill_null(overall)
        if steps[-1] != self._step:
            self._step, self._open_step = int(steps[-1]), []
        rows = pl.DataFrame({**keys, WEIGHT: weights, _OVERALL: overall, _PLACED: placed})
        self._open_step.append(rows.filter(steps == self._step))
        return overall.to_numpy(), placed.to_numpy()

    def _count(
        self,
        keys: Keys,
        steps: Ints,
        visible: Ints,
        overall: Doubles,
        placed: Doubles,
        wanted: NDArray[np.bool_],
    ) -> list[Counters]:
        def count(entity: Entity) -> Counters:
            amounts = overall if entity in self._baselines else placed
            own = entity_keys(entity, keys, len(steps))
            return self._accumulators[entity].add(own, steps, visible, amounts, wanted)

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            return list(pool.map(count, self._accumulators))

    def _baseline(self, entity: Entity, keys: Keys, steps: Ints) -> pl.Series:
        known = self._baselines[entity].filter(pl.col("step").is_between(steps[0], steps[-1]))
        rows = pl.DataFrame({"key": entity_keys(entity, keys, len(steps)), "step": steps})
        return rows.join(known, on=["key", "step"], how="left", maintain_order="left")["ctr"]


def _amounts(rows: pl.DataFrame, baseline: Doubles | float) -> Doubles:
    weights = rows[WEIGHT].to_numpy()
    return np.column_stack([rows["clicks"].to_numpy(), weights, weights * baseline])


def _baselines(
    definition: Definition, partitions: Iterable[pl.DataFrame], earlier: CounterTable | None
) -> dict[Entity, pl.DataFrame]:
    """The CTR of all traffic, and of each position, at the end of each step in which it has rows."""
    rates = halvings(definition.settings)
    entities = [entity for entity in (TRAFFIC, POSITION) if entity in definition.entities]
    accumulators = {entity: Accumulator(rates[:1], every_step=True) for entity in entities}
    histories: dict[Entity, list[pl.DataFrame]] = {entity: [] for entity in entities}

    def count(entity: Entity, keys: Ints, steps: Ints, amounts: Doubles) -> None:
        if len(keys):
            history = accumulators[entity].add(keys, steps, steps - 1, amounts, np.zeros(len(keys), np.bool_))
            histories[entity].append(_ctrs(history))

    for entity, layers in earlier.layers.items() if earlier else ():
        if entity in entities:  # each earlier counter stands in for the rows that made it
            known = lookup(layers, union([layer.keys for layer in layers]))
            keys, steps, sums = known.take(np.argsort(known.steps))
            count(entity, keys, steps, sums[:, :: len(rates)].astype(np.float64, order="C"))
    for rows in partitions:
        steps, amounts = own_steps(microseconds(rows), definition.settings), _amounts(rows, 0.0)
        for entity in entities:
            columns = {name: column_keys(rows[name]) for name in entity.columns}
            count(entity, entity_keys(entity, columns, len(steps)), steps, amounts)
    return {
        entity: pl.concat([*histories[entity], _ctrs(accumulator.finish())])
        for entity, accumulator in accumulators.items()
    }


def _ctrs(history: Counters) -> pl.DataFrame:
    ctr = history.sums[:, 0].astype(np.float64) / history.sums[:, 1]
    return pl.DataFrame({"key": history.keys.copy(), "step": history.steps.copy(), "ctr": ctr})
