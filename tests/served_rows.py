"""Puts rows into a workspace as a server would have: replies, and their impressions and clicks."""

from datetime import UTC, datetime, timedelta

import polars as pl

from clicklift.feedback.inbox import EVENTS, RECEIVED, REPLIES, VERSION, deliver


def serve_rows(workspace, rows, version=1, reported=True):
    """`rows` are a simulated log's, with `predicted_ctr`. They arrived a day ago, so their clicks are in."""
    rows = (
        rows.filter(~pl.col("is_bot"))
        .unique(["hit_id", "ad_id"], maintain_order=True)
        .with_columns(
            pl.lit(datetime.now(UTC) - timedelta(days=1)).alias(RECEIVED),
            pl.lit(version, pl.Int64).alias(VERSION),
            pl.col("position").cast(pl.Float64),
            depth=pl.len().over("hit_id").cast(pl.Float64),
        )
    )
    replies = rows.drop("clicks", "is_bot", "true_ctr", "category")
    deliver(workspace, "replies", replies.select(*REPLIES, pl.exclude(*REPLIES)))
    if reported:
        events = [
            rows.with_columns(type=pl.lit("impression")),
            rows.filter(clicks=1).with_columns(type=pl.lit("click")),
        ]
        deliver(workspace, "events", pl.concat(events).select(*EVENTS))
