"""What DSSM learns from: clicked (context, title) pairs, and the titles to set against them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Floats, Ints
from clicklift.data.ads import newest_ads
from clicklift.data.fields import HIT
from clicklift.data.log import Log, compact
from clicklift.data.pairs import distinct
from clicklift.signals._dense import dots
from clicklift.signals.dssm.settings import DssmSettings
from clicklift.text.tokens import join_texts

_MAX_ADS = 300_000
_RIVALS = 4
_DRAWS = 32
_DRAWN_TITLES = 4096


@dataclass(frozen=True)
class Clicks:
    """Clicked rows in time order. Texts are stored once, and named by their place in `texts`.

    Click i draws its negatives from `pool[pool_start[i]:pool_end[i]]`: all titles, or those of its hit.
    """

    texts: pl.Series
    hit: Ints
    context: Ints
    title: Ints
    weight: Doubles
    pool: Ints
    pool_start: Ints
    pool_end: Ints

    @classmethod
    def read(cls, log: Log, ad_texts: Sequence[str], settings: DssmSettings) -> Self:
        """The newest clicks within the caps that have both texts and a title to set against them."""
        same_hit = settings.negatives == "same_hit"
        rows = _newest_rows(log, ad_texts, settings)
        clicked = rows.filter(pl.col("clicks") > 0)
        if same_hit:
            unclicked = rows.filter("unclicked")
            pool = unclicked["title"]
            start, end = (unclicked[HIT].search_sorted(clicked[HIT], side) for side in ("left", "right"))
            clicked = clicked.with_columns(start=start, end=end)
            clicked = clicked.filter(pl.col("end") - pl.col("start") > pl.col("unclicked").cast(pl.Int64))
        else:
            titles = join_texts(newest_ads(log, ad_texts, _MAX_ADS), ad_texts)
            pool = titles.filter(titles != "").unique(maintain_order=True)
            clicked = clicked.with_columns(start=0, end=len(pool)).filter(pl.lit(len(pool) > 0))
        texts, places = distinct(pl.concat([clicked["context"], clicked["title"], pool]).to_frame("text"))
        context, title, pooled = np.split(places, [clicked.height, 2 * clicked.height])
        hit, first, last = (clicked[name].cast(pl.Int64).to_numpy() for name in (HIT, "start", "end"))
        weight = clicked["clicks"].cast(pl.Float64).to_numpy()
        return cls(texts["text"], hit, context, title, weight, pooled, first, last)

    def __len__(self) -> int:
        return len(self.hit)

    def negatives(self, rows: Ints, each: int, rng: np.random.Generator) -> Ints:
        """(rows, each) titles drawn with replacement. The clicked one can be among them."""
        start, end = self.pool_start[rows, None], self.pool_end[rows, None]
        return self.pool[rng.integers(start, end, (len(rows), each))]


def wrong_title_rate(clicks: Clicks, rows: Ints, encode: Callable[[Ints], Floats]) -> float:
    """The share of these clicks whose title does not beat all of 4 negatives; 0.8 by chance.

    It is the mean over every 4 of up to 32 negatives, which are the same in each call. NaN if there are none.
    `encode` gives the vectors of places in `clicks.texts`.
    """
    rng = np.random.default_rng(0)
    if len(rows) and clicks.pool_end[rows[0]] - clicks.pool_start[rows[0]] == len(clicks.pool):
        # One pool serves all, and a sample of it saves encoding a whole catalogue.
        negatives = rng.choice(rng.permutation(clicks.pool)[:_DRAWN_TITLES], (len(rows), _DRAWS))
    else:
        negatives = clicks.negatives(rows, _DRAWS, rng)
    table = np.column_stack([clicks.context[rows], clicks.title[rows], negatives])
    texts, places = np.unique(table, return_inverse=True)
    vectors = encode(texts)
    scores = dots(vectors, vectors, places[:, 0].repeat(1 + _DRAWS), places[:, 1:].flatten())
    scores = scores.reshape(len(rows), 1 + _DRAWS)
    others = negatives != clicks.title[rows, None]
    drawn, beaten = others.sum(axis=1), (others & (scores[:, 1:] < scores[:, :1])).sum(axis=1)
    usable, taken = drawn >= _RIVALS, np.arange(_RIVALS)
    if not usable.any():
        return float("nan")
    right = ((beaten[usable, None] - taken) / (drawn[usable, None] - taken)).prod(axis=1)
    return float(1 - np.average(right, weights=clicks.weight[rows][usable]))


def _newest_rows(log: Log, ad_texts: Sequence[str], settings: DssmSettings) -> pl.DataFrame:
    """Clicked rows, and for same-hit negatives the other rows of their hits."""
    clicked = pl.col("clicks") > 0
    size = pl.col("title").str.len_bytes() + pl.col("context").str.len_bytes() * clicked
    kinds = {HIT: pl.Int64, "clicks": pl.Int64, "unclicked": pl.Boolean, "context": pl.String}
    rows = pl.DataFrame(schema=kinds | {"title": pl.String})
    within_caps = (clicked.cum_sum(reverse=True) <= settings.max_clicks) & (
        size.cast(pl.Int64).cum_sum(reverse=True) <= settings.max_text_bytes
    )
    for scan in reversed(list(log.scans())):
        wanted = scan.filter(clicked.any().over(HIT) if settings.negatives == "same_hit" else clicked)
        part = wanted.select(HIT, "clicks", "impressions", *log.fields.context_text, *ad_texts).collect()
        part = part.select(
            HIT,
            "clicks",
            unclicked=pl.col("impressions") > pl.col("clicks"),
            context=join_texts(part, log.fields.context_text),
            title=join_texts(part, ad_texts),
        )
        read = pl.concat([compact(part.filter(pl.col("context") != "", pl.col("title") != "")), rows])
        rows = read.filter(within_caps)
        if rows.height < read.height:
            break
    return rows
