"""How many of the holdout's clicked ads a bundle's retrieval finds among the holdout's ads."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from clicklift.data.conform import reconform
from clicklift.data.fields import HIT, ROW
from clicklift.data.log import Log, compact
from clicklift.data.settings import LogSettings
from clicklift.evaluation.bootstrap import Bootstrap
from clicklift.evaluation.metrics import ratio
from clicklift.evaluation.results import Recall
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Side
from clicklift.retrieval.postings import Mask
from clicklift.retrieval.retriever import DSSM

_MAX_ADS = 100_000
_MAX_CLICKS = 2_000


@dataclass(frozen=True)
class Clicked:
    """A sample of a window's clicked rows, and a catalogue of its ads' first rows that holds their ads."""

    rows: pl.DataFrame
    ads: pl.DataFrame

    @classmethod
    def read(cls, window: Log, seed: int) -> Self:
        clicked: list[pl.DataFrame] = []
        ads: list[pl.DataFrame] = []
        for rows in window.partitions():
            clicked.append(compact(rows.filter(pl.col("clicks") > 0)))
            ads = [compact(pl.concat([*ads, rows]).filter(pl.col("ad_id").is_first_distinct()))]
        rows = pl.concat(clicked)
        rows = rows.sample(min(rows.height, _MAX_CLICKS), seed=seed).sort(ROW)
        needed = pl.col("ad_id").is_in(rows["ad_id"].implode())
        return cls(rows, ads[0].filter(needed | (pl.int_range(pl.len()) < _MAX_ADS)))

    def found_by(self, bundle: Bundle, joined: Path, validated_with: LogSettings, scratch: Path) -> Mask:
        """Whether each click's ad is retrieved for its context. Without a retriever every ad is.

        An ad has the counters of its first row, which hold none of its clicks in the window. Bids are left
        out, since a click says nothing for or against them.
        """
        if bundle.retriever is None or self.rows.is_empty():
            return np.ones(self.rows.height, np.bool_)
        schema, retriever = bundle.schema, replace(bundle.retriever, for_revenue=False)
        rows, ads = (
            reconform(part, validated_with, bundle.config, schema.fields) for part in (self.rows, self.ads)
        )
        signals = {DSSM: bundle.signals[DSSM]} if retriever.neighbours else {}
        encoded = schema.encode_ads(ads, signals)
        retriever.build_index(ads, encoded, scratch)
        features = pl.scan_parquet(sorted(joined.iterdir()), glob=False)
        history = features.filter(pl.col(ROW).is_in(ads[ROW].implode())).collect()
        index = retriever.open_index(scratch, encoded).with_history({c.name: c.to_numpy() for c in history})

        places = {ad: place for place, ad in enumerate(self.ads["ad_id"])}
        contexts, k = schema.encode_contexts(rows, signals), bundle.config.retrieval.candidates
        found = np.zeros(rows.height, np.bool_)
        for i, (is_new, ad) in enumerate(zip(rows[HIT].is_first_distinct(), self.rows["ad_id"], strict=True)):
            if is_new:
                own = {
                    name: {"vectors": part["vectors"][i : i + 1]} for name, part in contexts.signals.items()
                }
                retrieved = index.search(rows[i], Side({}, {}, own), k)
            found[i] = places[ad] in retrieved
        return found

    def recall(
        self, candidate: Mask, champion: Mask | None, fair: Mask, candidates: int, seed: int
    ) -> Recall:
        """On the `fair` clicks, with intervals that resample hits."""
        clicks = self.rows["clicks"].to_numpy() * fair.astype(np.float64)
        bootstrap = Bootstrap.over(self.rows[HIT].to_numpy(), clicks, seed)
        new = ratio(bootstrap.sum(clicks * candidate), bootstrap.sum(clicks))
        old = None if champion is None else ratio(bootstrap.sum(clicks * champion), bootstrap.sum(clicks))
        return Recall(
            ads=self.ads.height,
            candidates=candidates,
            clicked_rows=int(fair.sum()),
            candidate=bootstrap.estimate(new),
            champion=None if old is None else bootstrap.estimate(old),
            gain=None if old is None else bootstrap.estimate(new - old),
        )
