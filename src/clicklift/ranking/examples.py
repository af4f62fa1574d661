"""The rows that a stack learns from, and what is known of each feature beforehand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Doubles
from clicklift.counters.definition import POSITION, Definition
from clicklift.data.fields import HIT, ROW, WEIGHT
from clicklift.data.log import Log
from clicklift.data.sampling import SAMPLE_WEIGHT
from clicklift.data.split import Split
from clicklift.ranking.features import Features, Schema
from clicklift.signals.protocol import Signal

_DISPERSION = 0.2  # the variance of the logit that no feature explains


class Role(NamedTuple):
    """How a stack may use a feature."""

    direction: int = 0  # 1 where a larger value may only raise the CTR, and -1 where it may only lower it
    linear: bool = True  # whether it gets a linear term beside the trees


@dataclass(frozen=True)
class Examples:
    """The stack's rows in time order. Sampling is already in `clicks` and `weight`."""

    schema: Schema
    features: Features
    clicks: Doubles
    weight: Doubles
    impressions: Doubles  # as logged: above 1 only in aggregated rows
    stopping: NDArray[np.bool_]  # the newest rows
    drifted: NDArray[np.bool_] | None = None  # the rows since traffic changed, if it has

    @classmethod
    def read(
        cls, log: Log, split: Split, definition: Definition, counters: Path, scored: Sequence[pl.DataFrame]
    ) -> Self:
        """With every feature: the rows' own, the joined `counters` and each signal's `scored`."""
        fields, window = log.fields, split.stack_window(log)
        rows = pl.concat(
            split.sampler.partitions(window, [HIT, "impressions", *fields.categorical, *fields.numeric])
        )
        schema = Schema.fit(rows, fields, definition)
        parts = [schema.encode(part, {}).values() for part in split.sampler.partitions(window, fields.all)]
        features = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        joined = pl.scan_parquet(sorted(counters.iterdir()), glob=False).filter(pl.col(ROW) <= rows[ROW][-1])
        for columns in (joined.collect(), *scored):
            aligned = rows.select(ROW).join(columns, on=ROW, how="left", maintain_order="left").drop(ROW)
            features |= {column.name: column.to_numpy() for column in aligned}
        return cls(
            schema,
            features,
            clicks=(rows["clicks"] * rows[SAMPLE_WEIGHT]).to_numpy(),
            weight=(rows[WEIGHT] * rows[SAMPLE_WEIGHT]).to_numpy(),
            impressions=rows["impressions"].cast(pl.Float64).to_numpy(),
            stopping=split.stops(rows),
            drifted=(rows["timestamp"] >= split.drift_from).to_numpy() if split.drift_from else None,
        )

    def head(self, count: int, stopping_share: float) -> Self:
        """The oldest rows, with stopping rows of their own."""
        return type(self)(
            self.schema,
            {name: column[:count] for name, column in self.features.items()},
            self.clicks[:count],
            self.weight[:count],
            self.impressions[:count],
            stopping=np.arange(count) >= count * (1 - stopping_share),
        )

    @cached_property
    def base_ctr(self) -> float:
        return float(np.clip(self.clicks.sum() / self.weight.sum(), 1e-9, 1 - 1e-9))

    @cached_property
    def ctr(self) -> Doubles:
        return self.clicks / self.weight

    @cached_property
    def evidence(self) -> Doubles:
        """How many independent impressions each row is worth.

        A row's impressions share all that the features miss, so a million of them say little more than a
        thousand. Counted in full, one row would outweigh any regularization.
        """
        spread = _DISPERSION * self.base_ctr * (1 - self.base_ctr)
        return self.weight / (1 + spread * (self.impressions - 1))


def feature_roles(schema: Schema, signals: Mapping[str, Signal]) -> dict[str, Role]:
    """What a stack with these signals reads.

    A lift or a similarity may only raise the CTR. The log has only ads that were shown, so nothing else
    keeps an irrelevant ad from a high score. Left out are the position's counter, which only sets what the
    others expect, and the volumes of categories, which grow with time and so tell early rows from late ones.
    """
    roles = dict.fromkeys(schema.plain_names, Role())
    roles |= dict.fromkeys([*schema.categories, *schema.calendar], Role(linear=False))
    definition = schema.counters
    categories = {entity.name for entity in definition.entities if {*entity.columns} & {*schema.categories}}
    for name in definition.feature_names[definition.entity_rows]:
        entity, _, kind = name.rpartition(".")
        if entity == POSITION.name:
            continue
        if not kind.endswith(("impressions", "trend")):
            roles[name] = Role(1)
        elif entity not in categories:
            roles[name] = Role(linear=kind == "impressions")
    if signals:
        roles |= dict.fromkeys(schema.title_names, Role())
    for signal in signals.values():
        roles |= signal_roles(signal)
    return roles


def signal_roles(signal: Signal) -> dict[str, Role]:
    """Every column is a similarity or a score, except a Kullback-Leibler distance."""
    return {name: Role(-1 if name.endswith(".kl") else 1) for name in signal.columns}
