"""Clicks made from relevance judgements: relevant pairs are clicked, and random ones are not."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np
import polars as pl

from clicklift.arrays import Ints
from clicklift.errors import InputError
from clicklift.importers.source import MADE_UP_DURATION, MADE_UP_START, made_up_times

HOLDOUT_FROM = MADE_UP_START + MADE_UP_DURATION - timedelta(days=2)
"""A seventh of the queries come at or after this time."""

_BATCH_ROWS = 500_000
_REDRAWS = 200


def pseudo_clicks(
    queries: pl.DataFrame,
    documents: pl.DataFrame,
    relevant: pl.DataFrame,
    positive_rate: float = 0.07,
    seed: int = 0,
) -> Iterator[pl.DataFrame]:
    """A log in time-ordered partitions, with a hit for each relevant pair.

    `queries` has `query_id` and `query`; `documents` has `ad_id` and any other columns of the log, such as
    `title`; `relevant` has `query_id` and `ad_id`, and its pairs with an unknown id are left out.

    A hit holds its relevant document and about 1 / `positive_rate` - 1 random ones that are not known to be
    relevant, in random order. All hits of a query's text share one made-up time, so any split in time leaves
    the later queries unseen.
    """
    if not 0.002 <= positive_rate <= 0.5:
        raise InputError(f"the positive rate must be from 0.002 to 0.5, not {positive_rate}")
    if seed < 0:
        raise InputError(f"the seed must be at least 0, not {seed}")
    rng = np.random.default_rng(seed)
    documents = documents.unique("ad_id", keep="first", maintain_order=True)
    pairs = (
        relevant.join(queries.select("query_id", "query").drop_nulls(), on="query_id")
        .join(documents.select("ad_id").with_row_index("document"), on="ad_id")
        .select("query", "document")
        .unique()
    )
    if pairs.is_empty():
        raise InputError(
            "no relevant pair names a known query and a known document; check that the ids agree"
        )
    texts = pairs["query"].unique().sort()
    order = texts.gather(rng.permutation(len(texts))).to_frame().with_row_index("turn")
    pairs = pairs.join(order, on="query").sort("turn", "document")
    hits = pairs.select(
        timestamp=made_up_times(pl.col("turn") / len(texts)),
        hit_id=pl.int_range(pl.len()).cast(pl.String),
        query="query",
    )
    turn, document = (pairs[name].to_numpy().astype(np.int64) for name in ("turn", "document"))
    known = turn * documents.height + document  # sorted
    depth = np.diff((np.arange(pairs.height + 1) / positive_rate).round()).astype(np.int64)

    step = int(_BATCH_ROWS * positive_rate)
    for first in range(0, pairs.height, step):
        depths = depth[first : first + step]
        hit = np.arange(first, first + len(depths)).repeat(depths)
        clicked = np.zeros(len(hit), bool)
        clicked[depths.cumsum() - 1 - rng.integers(depths)] = True
        shown = document[hit]
        shown[~clicked] = _negatives(rng, hit[~clicked], turn[hit[~clicked]], known, documents.height)
        yield hits[hit].hstack(documents[shown]).with_columns(clicks=clicked.astype(np.int64))


def _negatives(rng: np.random.Generator, hit: Ints, turn: Ints, known: Ints, documents: int) -> Ints:
    """A document for each row, neither relevant to its query nor twice in its hit."""
    drawn, bad = np.zeros(len(hit), np.int64), np.ones(len(hit), bool)
    for _ in range(_REDRAWS):
        drawn[bad] = rng.integers(documents, size=bad.sum())
        pair = turn * documents + drawn
        is_relevant = known[np.searchsorted(known, pair).clip(max=len(known) - 1)] == pair
        bad = is_relevant | ~pl.Series(hit * documents + drawn).is_first_distinct().to_numpy()
        if not bad.any():
            return drawn
    raise InputError(f"{documents} documents are too few to find irrelevant ones; raise the positive rate")
