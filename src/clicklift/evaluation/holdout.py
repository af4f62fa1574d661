"""Scores a holdout with saved bundles, through the same code that serves them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Floats, Ints
from clicklift.counters.definition import Definition
from clicklift.data.conform import reconform
from clicklift.data.fields import HIT, ROW, WEIGHT, Fields
from clicklift.data.log import Log
from clicklift.data.settings import LogSettings
from clicklift.evaluation.evaluate import Holdout
from clicklift.hashing import MISSING, hash_strings
from clicklift.ranking.bulk import CTR, BulkScorer
from clicklift.ranking.bundle import Bundle

_ROWS_AT_ONCE = 250_000
_RARE_QUERY_IMPRESSIONS = 20


def with_counters(window: Log, definition: Definition, joined: Path) -> Iterator[tuple[pl.DataFrame, Floats]]:
    """Batches of the window's rows, and their counter features from the folder that featurize wrote."""
    features = pl.scan_parquet(sorted(joined.iterdir()), glob=False)
    for partition in window.partitions():
        for rows in partition.iter_slices(_ROWS_AT_ONCE):
            found = features.filter(pl.col(ROW).is_between(rows[ROW][0], rows[ROW][-1])).collect()
            assert found[ROW].equals(rows[ROW]), "featurize joins every row of the holdout, in order"
            yield rows, found.select(definition.feature_names).to_numpy(order="fortran").T


def score(bundle: Bundle, window: Log, joined: Path, validated_with: LogSettings) -> Doubles:
    """The bundle's CTR for each row, read as its own config reads it."""
    scores, scorer = [np.zeros(0)], BulkScorer(bundle)
    for rows, counters in with_counters(window, bundle.schema.counters, joined):
        rows = reconform(rows, validated_with, bundle.config, bundle.schema.fields)
        scores.append(scorer.score(rows, counters)[CTR].to_numpy())
    return np.concatenate(scores)


def slice_columns(fields: Fields) -> list[str]:
    """The log's own columns by whose values a model is judged and monitored."""
    return [name for name in ("position", *fields.categorical) if name in fields.all]


def clusters(rows: pl.DataFrame) -> Ints:
    """What the bootstrap resamples: each row's user, or without one its hit."""
    users = hash_strings(rows["user_id"]) if "user_id" in rows.columns else MISSING
    return np.where(users == MISSING, rows[HIT].to_numpy(), users)


def labelled_rows(window: Log, definition: Definition, joined: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """What evaluation reads of each row, and the row's slices."""
    labels, slices = [], []
    for rows, counters in with_counters(window, definition, joined):
        kept = ("timestamp", "hit_id", "ad_id", "clicks", "impressions", HIT, WEIGHT, "predicted_ctr")
        cluster = pl.Series("cluster", clusters(rows))
        labels.append(rows.select(*(name for name in kept if name in rows.columns), cluster))
        seen = dict(zip(definition.feature_names, counters, strict=True))
        derived = {"age of ad": _named(seen["ad.impressions"] == 0, "new", "seen before")}
        if "query.impressions" in seen:
            rare = seen["query.impressions"] < np.log1p(_RARE_QUERY_IMPRESSIONS)
            derived["frequency of query"] = _named(rare, "rare", "common")
        slices.append(rows.select(slice_columns(window.fields), **derived))
    return pl.concat(labels), pl.concat(slices)


def holdout_of(
    labels: pl.DataFrame, slices: pl.DataFrame, candidate: Doubles, reads_text: bool, rival: Doubles | None
) -> Holdout:
    """`rival` is the other of the stacks with and without text."""
    with_text, without_text = (candidate, rival) if reads_text else (rival, candidate)
    return Holdout(
        hit=labels[HIT],
        cluster=labels["cluster"],
        clicks=labels["clicks"],
        weight=labels[WEIGHT],
        candidate=candidate,
        with_text=with_text,
        without_text=None if rival is None else without_text,
        logged=labels.get_column("predicted_ctr", default=None),
        slices=slices.to_dict(),
    )


def _named(chosen: np.ndarray, name: str, otherwise: str) -> pl.Series:
    return pl.Series([otherwise, name]).gather(chosen.astype(np.int64))
