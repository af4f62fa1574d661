"""The ads of a log, for signals that learn from their texts."""

from collections.abc import Sequence

import polars as pl

from clicklift.data.log import Log


def newest_ads(log: Log, texts: Sequence[str], limit: int) -> pl.DataFrame:
    """`ad_id` and `texts` of the `limit` ads shown last, as they were last shown, oldest first."""
    ads = pl.DataFrame(schema=dict.fromkeys(["ad_id", *texts], pl.String))
    for scan in reversed(list(log.scans())):
        rows = pl.concat([scan.select(ads.columns).collect(), ads])
        ads = rows.filter(pl.col("ad_id").is_last_distinct())
        if ads.height >= limit:
            break
    return ads.tail(limit)
