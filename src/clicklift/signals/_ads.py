"""The newest ads and contexts of a log, for signals that learn from their texts."""

from collections.abc import Sequence

import polars as pl

from clicklift.data.ads import newest_ads
from clicklift.data.log import Log, compact
from clicklift.text.tokens import join_texts

_MAX_TEXTS = 200_000
_TEXT_BYTES = 10_000_000


def newest_distinct(log: Log, columns: Sequence[str], limit: int) -> pl.DataFrame:
    """The `limit` distinct values of these text columns that were seen last, oldest first."""
    rows = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
    for scan in reversed(list(log.scans())):
        rows = pl.concat([scan.select(columns).collect(), rows]).unique(keep="last", maintain_order=True)
        if rows.height >= limit:
            break
        rows = compact(rows)
    return rows.tail(limit)


def newest_texts(log: Log, context: Sequence[str], ad: Sequence[str]) -> list[pl.Series]:
    """The newest distinct texts that these columns make: the contexts', and the ads'."""
    sides = newest_distinct(log, context, _MAX_TEXTS), newest_ads(log, ad, _MAX_TEXTS)
    joined = (
        join_texts(*side).unique(maintain_order=True) for side in zip(sides, (context, ad), strict=True)
    )
    return [texts.filter(newest_within(texts, _TEXT_BYTES)) for texts in joined]


def newest_within(texts: pl.Series, size: int) -> pl.Series:
    """Which texts are among the last `size` bytes. A null is not."""
    return (texts.str.len_bytes().cast(pl.Int64).cum_sum(reverse=True) <= size).fill_null(False)
