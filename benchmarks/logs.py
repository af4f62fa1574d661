"""The logs that benchmarks share. `datasets` is the folder that CLICKLIFT_DATASETS names."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from clicklift.config import load_config
from clicklift.data.conform import fields_of
from clicklift.data.fields import HIT, ROW, WEIGHT
from clicklift.data.log import Log
from clicklift.data.settings import LogSettings
from clicklift.data.validation import validate_log
from clicklift.importers.output import CONFIG, finish, new_log
from clicklift.importers.pseudo_clicks import HOLDOUT_FROM, pseudo_clicks
from clicklift.simulator.world import World

RELEVANT_FROM = 2.33


def home_depot_log(datasets: Path, out: Path) -> tuple[Path, Path]:
    """Pseudo-clicks, 7% positive, whose holdout has only unseen queries. Returns the log and its config."""
    text = gzip.decompress((datasets / "home_depot" / "train.csv.gz").read_bytes()).decode("latin-1")
    rated = pl.read_csv(text.encode()).select(
        "relevance",
        query_id="search_term",
        query="search_term",
        ad_id=pl.col("product_uid").cast(pl.String),
        title="product_title",
    )
    queries, relevant = rated.unique("query_id"), rated.filter(pl.col("relevance") >= RELEVANT_FROM)
    with new_log(out, CONFIG) as draft:
        for rows in pseudo_clicks(
            queries, rated.select("ad_id", "title"), relevant.select("query_id", "ad_id")
        ):
            draft.append(rows)
        notes = ("Home Depot's relevant pairs as clicks, and random pairs as non-clicks. Times are made up.",)
        made = finish(draft, out, holdout_from=HOLDOUT_FROM.date(), notes=notes)
    return made.log, made.config


def validated(log: Path, config: Path | None, out: Path) -> Log:
    """The rows as signals get them."""
    validate_log(str(log), load_config(config) if config else LogSettings(), out, out / "scratch")
    return Log.open(out / "log")


def simulated_log(world: World, rows: int, out: Path) -> Log:
    """Simulated rows as signals get them: without robots and repeated events, but in less time."""
    fields = fields_of({*next(world.log(100)).columns, "depth"}, LogSettings())

    def partitions() -> Iterator[pl.DataFrame]:
        first_row = first_hit = 0
        for part in world.log(rows):
            part = part.filter(~pl.col("is_bot")).unique(
                ["hit_id", "ad_id"], keep="first", maintain_order=True
            )
            part = part.with_columns(
                (first_row + pl.int_range(pl.len())).alias(ROW),
                (first_hit + pl.col("hit_id").rle_id().cast(pl.Int64)).alias(HIT),
                pl.lit(1.0).alias(WEIGHT),
                impressions=pl.lit(1, pl.Int64),
                depth=pl.len().over("hit_id"),
            )
            first_row, first_hit = part[ROW][-1] + 1, part[HIT][-1] + 1
            yield part.cast({"clicks": pl.Int64} | dict.fromkeys(fields.numeric, pl.Float64))

    return Log.write(out, fields, partitions())
