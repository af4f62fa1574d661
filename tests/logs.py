"""Validated logs made straight from rows, for tests of the steps after validation."""

import polars as pl

from clicklift.data.fields import HIT, ROW, WEIGHT
from clicklift.data.log import Log


def write_log(folder, rows, fields, hits_per_partition=10**9):
    """`rows` need `timestamp` (UTC), `hit_id`, `clicks` and the fields."""
    if "impressions" not in rows.columns:
        rows = rows.with_columns(impressions=1)
    rows = rows.sort("timestamp", "hit_id", maintain_order=True).with_columns(
        pl.col("clicks", "impressions").cast(pl.Int64),
        pl.col(fields.numeric).cast(pl.Float64),
        pl.int_range(pl.len()).alias(ROW),
        pl.col("hit_id").rle_id().cast(pl.Int64).alias(HIT),
        pl.col("impressions").cast(pl.Float64).alias(WEIGHT),
    )
    parts = rows.group_by(pl.col(HIT) // hits_per_partition, maintain_order=True)
    return Log.write(folder, fields, (part for _, part in parts))
