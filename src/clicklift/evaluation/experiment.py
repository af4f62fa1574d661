"""The experiment of Hotta et al.: the mean CTR of the best 12 among what each kind of retrieval finds."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Ints
from clicklift.counters.table import CounterTable
from clicklift.data.fields import HIT
from clicklift.data.log import Log
from clicklift.evaluation.results import COSINE, SERVED, WHOLE, Experiment, SiteResult
from clicklift.ranking.bundle import Bundle
from clicklift.retrieval.retriever import Index, Retriever
from clicklift.retrieval.scoring import PAIRS_AT_ONCE, Scorer
from clicklift.retrieval.weights import Weights

TOP = 12

_MAX_ADS = 100_000
_MAX_SITES, _PAGES_PER_SITE = 11, 100
_PAIRS_PER_ROW, _FEWEST_PAIRS, _MOST_PAIRS = 4, 300_000, 11_000_000
_PAGE_COST = 5_000  # a page's searches take as long as scoring this many ads


def run_experiment(
    bundle: Bundle,
    variants: Mapping[str, Weights],
    ads: pl.DataFrame,
    counters: CounterTable,
    holdout: Log,
    log_rows: int,
    scratch: Path,
) -> Experiment | None:
    """On the ads shown last and the holdout's busiest pages. How many pages depends on the log's size."""
    catalogue = ads.tail(_MAX_ADS)
    pairs = min(max(_PAIRS_PER_ROW * log_rows, _FEWEST_PAIRS), _MOST_PAIRS)
    pages = busiest_pages(holdout, pairs // (catalogue.height + _PAGE_COST))
    if pages.is_empty():
        return None
    means = pl.DataFrame(
        {name: ctrs[rows].sum() / TOP for name, rows in best.items()}
        for ctrs, best in best_ads(bundle, variants, catalogue, counters, pages, scratch)
    )
    sites = means.group_by(pages["site"], maintain_order=True)
    return Experiment(
        ads=catalogue.height,
        ads_in_log=ads.height,
        candidates=bundle.config.retrieval.candidates,
        neighbours=bool(bundle.retriever and bundle.retriever.neighbours),
        sites=[_result(str(site), part.select(means.columns)) for (site,), part in sites],
        overall=_result("all", means),
    )


def busiest_pages(window: Log, most: int, per_site: int = _PAGES_PER_SITE) -> pl.DataFrame:
    """The texts with the most hits, equally many of each large site, as contexts at the window's end."""
    fields = window.fields
    page = ["site", *fields.context_text]
    site = (pl.col("site") if "site" in fields.context else pl.lit(None, pl.String)).fill_null("(no site)")
    has_text = pl.any_horizontal(pl.col(fields.context_text).str.len_bytes() > 0)
    parts = window.partitions([HIT, *fields.context])
    hits = pl.concat(rows.filter(pl.col(HIT).is_first_distinct(), has_text) for rows in parts)
    hits = hits.with_columns(site=site)
    if hits.is_empty():
        return hits
    sites = hits.group_by("site").len().sort("len", "site", descending=[True, False]).head(_MAX_SITES)
    pages = hits.sort(pl.len().over(page), HIT, descending=True).unique(
        page, keep="first", maintain_order=True
    )
    each = min(max(most // sites.height, 1), per_site)
    busiest = pl.concat(pages.filter(pl.col("site") == name).head(each) for name in sites["site"])
    return busiest.with_columns(timestamp=window.last_time()).drop(HIT)


def best_ads(
    bundle: Bundle,
    variants: Mapping[str, Weights],
    ads: pl.DataFrame,
    counters: CounterTable,
    pages: pl.DataFrame,
    scratch: Path,
) -> Iterator[tuple[Doubles, dict[str, Ints]]]:
    """For each page, every ad's predicted CTR, and the rows of the best ads under each kind of retrieval."""
    assert bundle.retriever, "the experiment needs a retriever"
    scorer, k = Scorer.of(bundle, ads), bundle.config.retrieval.candidates
    served = replace(bundle.retriever, for_revenue=False)
    served.build_index(ads, scorer.ads, scratch)
    indexes = _indexes(served.open_index(scratch, scorer.ads), served, variants, ads)
    indexes = {name: index.with_counters(counters) for name, index in indexes.items()}
    everything = np.arange(ads.height)
    parts = np.split(everything, range(PAIRS_AT_ONCE, ads.height, PAIRS_AT_ONCE))
    for page in pages.iter_slices(1):
        encoded = scorer.encode(page)
        ctrs = np.concatenate(
            [scorer.ctrs(page, encoded, np.zeros_like(part), part, counters.features) for part in parts]
        )
        found = {name: index.search(page, encoded, k) for name, index in indexes.items()}
        yield ctrs, {name: _best(rows, ctrs) for name, rows in (found | {WHOLE: everything}).items()}


def _indexes(
    index: Index, served: Retriever, variants: Mapping[str, Weights], ads: pl.DataFrame
) -> dict[str, Index]:
    """They share the postings, which hold nothing learned."""
    texts, indexes = served.terms.of_ads(ads), {}
    for name, weights in {COSINE: Weights.cosine(served.terms), **variants}.items():
        fixed = weights.wording_scores(served.terms, texts) + weights.curve_scores(index.ads.values)
        indexes[name] = replace(
            index, retriever=replace(served, weights=weights, neighbours=None), fixed=fixed
        )
    return indexes | {SERVED: index}


def _best(rows: Ints, ctrs: Doubles) -> Ints:
    return rows[np.argpartition(ctrs[rows], -TOP)[-TOP:]] if len(rows) > TOP else rows


def _result(site: str, means: pl.DataFrame) -> SiteResult:
    return SiteResult(site=site, pages=means.height, ctrs=means.mean().row(0, named=True))
