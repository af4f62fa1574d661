"""Scores a long log: an ad is encoded once for all its batches, and the cores share each batch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from clicklift.arrays import Ints
from clicklift.data.log import microseconds
from clicklift.data.pairs import distinct
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Batch, Counters, Side
from clicklift.ranking.sides import Encoded, joined

CTR = "predicted_ctr"

_MAX_ADS = 500_000  # about 1.3 KB each with the default signals
_ROWS_AT_ONCE, _FEW_ROWS = 500_000, 20_000


class BulkScorer:
    """Gives the CTRs of `Bundle.predict`, to the bit."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._schema = bundle, bundle.schema
        self._known: Encoded | None = None

    def score(self, rows: pl.DataFrame, counters: Counters, features: Sequence[str] = ()) -> pl.DataFrame:
        """`CTR` and the named features of typed rows."""
        parts = [pl.DataFrame(schema={CTR: pl.Float64} | dict.fromkeys(features, pl.Float32))]
        for start in range(0, rows.height, _ROWS_AT_ONCE):
            batch = slice(start, start + _ROWS_AT_ONCE)
            parts += self._shared(rows[batch], _of_rows(counters, batch), features)
        return pl.concat(parts)

    def _shared(self, rows: pl.DataFrame, counters: Counters, names: Sequence[str]) -> list[pl.DataFrame]:
        bundle, schema = self._bundle, self._schema
        ads, ad = self._encoded_ads(rows)

        def scored(part: slice) -> pl.DataFrame:
            contexts, context = distinct(rows[part].select("timestamp", *schema.fields.context))
            encoded, own = schema.encode_contexts(contexts, bundle.signals), schema.encode_own(rows[part])
            batch = Batch(encoded, ads, own, context, ad[part], microseconds(contexts))
            features = schema.features(batch, _of_rows(counters, part), bundle.signals)
            return pl.DataFrame({CTR: bundle.stack.predict(features)} | {n: features[n] for n in names})

        threads = min(pl.thread_pool_size(), rows.height // _FEW_ROWS)
        if threads < 2 or bundle.first_stack:  # a pair model takes every core itself
            return [scored(slice(None))]
        cuts = np.linspace(0, rows.height, threads + 1).astype(int).tolist()
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            return list(pool.map(scored, (slice(*ends) for ends in pairwise(cuts))))

    def _encoded_ads(self, rows: pl.DataFrame) -> tuple[Side, Ints]:
        """Ads, and each row's place among them."""
        (ads, ad), known = distinct(rows.select(self._schema.fields.ad)), self._known
        if rows.height < _FEW_ROWS:  # too few to repay a search among the known ones
            return self._schema.encode_ads(ads, self._bundle.signals), ad
        if known is None or known.ads.height > _MAX_ADS:
            self._known = known = Encoded(ads, self._schema.encode_ads(ads, self._bundle.signals))
            return known.side, ad
        places, new = known.places(ads)
        if new.height:
            side = joined(known.side, self._schema.encode_ads(new, self._bundle.signals))
            self._known = known = Encoded(pl.concat([known.ads, new]), side)
        return known.side, places[ad]


def _of_rows(counters: Counters, rows: slice) -> Counters:
    return counters if callable(counters) else counters[:, rows]
