"""From counters and fitted signals to bundles: with text and without, and which one is the candidate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.config import Config
from clicklift.counters.definition import POSITION, Definition
from clicklift.data.fields import ROW, WEIGHT
from clicklift.data.log import Log
from clicklift.data.sampling import SAMPLE_WEIGHT
from clicklift.data.split import Split
from clicklift.ranking.boosting import Examples, Fitted, fit_stack
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Schema
from clicklift.signals.protocol import Signal


@dataclass(frozen=True)
class Variant:
    bundle: Bundle
    fitted: Fitted


def stack_examples(
    log: Log, split: Split, definition: Definition, counters: Path, scored: Sequence[pl.DataFrame]
) -> Examples:
    """The stack's rows with every feature: their own, the joined `counters` and each signal's `scored`."""
    fields, window = log.fields, split.stack_window(log)
    rows = pl.concat(split.sampler.partitions(window, [*fields.categorical, *fields.numeric]))
    schema = Schema.fit(rows, fields, definition)
    parts = [schema.encode(part, {}).values() for part in split.sampler.partitions(window, fields.all)]
    features = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    joined = pl.scan_parquet(sorted(counters.iterdir()), glob=False).filter(pl.col(ROW) <= rows[ROW][-1])
    for columns in (joined.collect(), *scored):
        aligned = rows.select(ROW).join(columns, on=ROW, how="left", maintain_order="left").drop(ROW)
        features |= {column.name: column.to_numpy() for column in aligned}
    return Examples(
        schema,
        features,
        clicks=(rows["clicks"] * rows[SAMPLE_WEIGHT]).to_numpy(),
        weight=(rows[WEIGHT] * rows[SAMPLE_WEIGHT]).to_numpy(),
        stopping=(rows["timestamp"] >= split.stopping_from).to_numpy(),
    )


def feature_names(schema: Schema, signals: Mapping[str, Signal]) -> list[str]:
    """What the trees read. A position's counter only sets what the other counters expect."""
    counted = schema.counters.feature_names[schema.counters.entity_rows]
    return [
        *schema.plain_names,
        *(name for name in counted if not name.startswith(f"{POSITION.name}.")),
        *(name for signal in signals.values() for name in signal.columns),
    ]


def train_variants(
    examples: Examples, signals: dict[str, Signal], config: Config, training: Log, fingerprint: str
) -> list[Variant]:
    """The stacks with and without the signals, the better one on the stopping rows first."""

    def fit(used: Mapping[str, Signal]) -> Fitted:
        return fit_stack(examples, feature_names(examples.schema, used), config.stack, config.seed)

    fitted = fit({})
    bundle = Bundle(config, examples.schema, {}, fitted.stack, None, fingerprint, training.last_time())
    variants = [Variant(bundle, fitted)]
    if signals:
        fitted = fit(signals)
        cheap = {name: signal for name, signal in signals.items() if not signal.costly}
        first_stack = None if len(cheap) == len(signals) else fit(cheap).stack if cheap else bundle.stack
        variants.append(
            Variant(replace(bundle, signals=signals, stack=fitted.stack, first_stack=first_stack), fitted)
        )
    return sorted(variants, key=lambda variant: variant.fitted.loss)
