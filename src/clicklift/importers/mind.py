"""MIND, Microsoft's news click log: a page load is a hit, and a news item an ad."""

from pathlib import Path

import polars as pl

from clicklift.data.settings import SideSettings
from clicklift.errors import InputError
from clicklift.importers.output import CONFIG, Imported, finish, new_log
from clicklift.importers.source import reading, require, require_filled, scan_tsv

HISTORY = 20
"""The query is the titles of this many of the user's latest reads."""

_BEHAVIORS = ("hit_id", "user_id", "time", "history", "shown")
_NEWS = ("ad_id", "category", "subcategory", "title", "description", "url", "entities", "more_entities")
_BATCH_HITS = 10_000


def import_mind(source: Path, out: Path) -> Imported:
    """Reads `behaviors.tsv` a batch at a time, in its own order, and `news.tsv` whole."""
    behaviors, news_file = require(source, "behaviors.tsv"), require(source, "news.tsv")
    with new_log(out, CONFIG) as draft:
        with reading(news_file):
            news = scan_tsv(news_file, dict.fromkeys(_NEWS, pl.String)).select(_NEWS[:5]).collect()
        require_filled(news, news_file, "ad_id")
        news = news.unique("ad_id", keep="first", maintain_order=True)
        news = news.drop(
            name for name in ("category", "subcategory", "description") if news[name].count() == 0
        )

        days = []
        with reading(behaviors):
            scan = scan_tsv(behaviors, dict.fromkeys(_BEHAVIORS, pl.String))
            for hits in scan.collect_batches(chunk_size=_BATCH_HITS):
                require_filled(hits, behaviors, "hit_id", "time", "shown")
                rows = _rows(hits, news)
                if rows["clicks"].has_nulls():
                    raise InputError(
                        f"{behaviors} has shown items without a label, as in N123-1; "
                        "MIND's test set has none, so import its training or validation set"
                    )
                draft.append(rows)
                days += rows["timestamp"].dt.date().unique().to_list()

        notes: tuple[str, ...] = (
            f"Imported from MIND. The query is the last {HISTORY} titles in the user's history.",
            "The order of a hit's items is not their position, so the log has none.",
        )
        if len(set(days)) > 1:
            notes += ("The holdout is the log's last day.",)
        return finish(
            draft,
            out,
            ad=SideSettings(categorical=tuple(name for name in _NEWS[1:3] if name in news.columns)),
            holdout_from=max(days) if len(set(days)) > 1 else None,
            notes=notes,
        )


def _rows(hits: pl.DataFrame, news: pl.DataFrame) -> pl.DataFrame:
    """A row for each shown item. One that `news` lacks has no text, and adds nothing to a query."""
    hits = hits.with_row_index("line")
    queries = (
        hits.select("line", ad_id=pl.col("history").str.extract_all(r"\S+").list.tail(HISTORY))
        .explode("ad_id")
        .join(news.select("ad_id", "title"), on="ad_id", maintain_order="left")
        .group_by("line")
        .agg(query=pl.col("title").str.join(" "))
    )
    shown = pl.col("shown")
    return (
        hits.join(queries, on="line", how="left", maintain_order="left")
        .select(
            pl.col("time")
            .str.to_datetime("%m/%d/%Y %I:%M:%S %p", time_unit="us", time_zone="UTC")
            .alias("timestamp"),
            "hit_id",
            "user_id",
            "query",
            shown.str.extract_all(r"\S+"),
        )
        .with_columns(depth=shown.list.len().cast(pl.Int64))
        .explode("shown")
        .with_columns(
            ad_id=shown.str.head(-2),
            clicks=pl.when(shown.str.ends_with("-1"))
            .then(1)
            .when(shown.str.ends_with("-0"))
            .then(0)
            .cast(pl.Int64),
        )
        .drop("shown")
        .join(news, on="ad_id", how="left", maintain_order="left")
    )
