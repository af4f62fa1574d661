"""The ads of a log, which are the catalogue until one is loaded."""

import polars as pl

from clicklift.data.log import Log


def last_seen(log: Log) -> pl.DataFrame:
    """Each ad's fields, `bid` and `timestamp` as it was last shown, oldest first.

    Memory grows with the ads and with one partition, and not with the log.
    """
    parts: list[pl.DataFrame] = []
    seen = pl.Series(dtype=pl.String)
    for scan in reversed(list(log.scans())):
        bid = ["bid"] if "bid" in scan.collect_schema() else []
        rows = scan.select(list(dict.fromkeys([*log.fields.ad, *bid, "timestamp"])))
        new = rows.filter(~pl.col("ad_id").is_in(seen.implode())).collect()
        # Through Arrow, since a filtered frame would keep the strings of its whole partition alive.
        kept = new.filter(pl.col("ad_id").is_last_distinct()).to_arrow(compat_level=pl.CompatLevel.oldest())
        parts.append(pl.DataFrame(kept))
        seen = pl.concat([seen, parts[-1]["ad_id"]])
    return pl.concat(parts[::-1])
