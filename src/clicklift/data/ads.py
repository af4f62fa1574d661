"""The ads of a log. Memory grows with them and with one partition, and not with the log."""

from collections.abc import Sequence

import polars as pl

from clicklift.data.log import Log, compact


def newest_ads(log: Log, columns: Sequence[str], limit: int = 1 << 31) -> pl.DataFrame:
    """`ad_id` and `columns` of the `limit` ads shown last, as they were last shown, oldest first."""
    names, parts = list(dict.fromkeys(["ad_id", *columns])), []
    seen = pl.Series(dtype=pl.String)
    for scan in reversed(list(log.scans())):
        new = scan.select(names).filter(~pl.col("ad_id").is_in(seen.implode())).collect()
        parts.append(compact(new.filter(pl.col("ad_id").is_last_distinct())))
        seen = pl.concat([seen, parts[-1]["ad_id"]])
        if len(seen) >= limit:
            break
    return pl.concat(parts[::-1] or [pl.DataFrame(schema=dict.fromkeys(names, pl.String))])[-limit:]


def last_seen(log: Log) -> pl.DataFrame:
    """Each ad's fields, `bid` and `timestamp`, which are the catalogue until one is loaded."""
    bid = ["bid"] if "bid" in next(log.scans()).collect_schema() else []
    return newest_ads(log, [*log.fields.ad, *bid, "timestamp"])
