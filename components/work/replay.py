"""Scores a log as a version would have served it: with the counters of each row's time."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from clicklift.config import Config
from clicklift.data.conform import reconform
from clicklift.data.fields import ROW, WEIGHT
from clicklift.data.log import Log
from clicklift.evaluation.holdout import with_counters
from clicklift.monitoring.results import moment
from clicklift.ranking.bulk import BulkScorer
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import Version
from clicklift.storage import Workspace

_HALF_LIVES = 10  # older rows are under a thousandth of a counter


def replay(
    workspace: Workspace, config: Config, version: Version, log: Log
) -> tuple[Iterator[pl.DataFrame], list[str]]:
    """The rows that the version has not learned from, with its `predicted_ctr`, and remarks on them."""
    bundle = Bundle.load(workspace.fetch(version.bundle))
    unseen, remarks = log.window(bundle.learned_until + timedelta(microseconds=1)), []
    learned = f"Version {version.number} learned from rows up to {moment(bundle.learned_until)} UTC"
    if not unseen.totals.rows:
        unseen = log
        remarks.append(f"{learned}, and the log has none later, so the figures may flatter it.")
    elif skipped := log.totals.rows - unseen.totals.rows:
        remarks.append(f"{learned}, so the log's {skipped:,} rows up to then were left out.")
    return _scored(
        workspace, config, bundle, Log.open(workspace.fetch(version.rows) / "log"), unseen
    ), remarks


def _scored(
    workspace: Workspace, config: Config, bundle: Bundle, trained: Log, log: Log
) -> Iterator[pl.DataFrame]:
    from clicklift.feature_repo.featurize import featurize  # Feast takes seconds to import

    definition = bundle.schema.counters
    columns = ["timestamp", "clicks", WEIGHT, *definition.key_columns]

    def conformed(rows: pl.DataFrame) -> pl.DataFrame:
        return reconform(rows, config, bundle.config, bundle.schema.fields)

    def counted() -> Iterator[pl.DataFrame]:
        """The version's own rows up to the log's first, then the log's."""
        past, settings = trained.window(end=log.first_time()), definition.settings
        if past.totals.rows:
            # Live counters would have had traffic in between. Closing the gap keeps it from fading them.
            gap = (log.first_time() - past.last_time()) // settings.step * settings.step
            for rows in past.window(past.last_time() - _HALF_LIVES * settings.half_lives[-1]).partitions(
                columns
            ):
                yield rows.with_columns(pl.col("timestamp") + gap, pl.lit(-1, pl.Int64).alias(ROW))
        for rows in log.partitions():
            yield conformed(rows).select(*columns, ROW)

    with workspace.scratch() as folder:
        both = Log.write(folder / "log", bundle.schema.fields, counted())
        featurize(both, definition, lambda rows: (rows[ROW] >= 0).to_numpy(), folder, folder / "feast")
        scorer = BulkScorer(bundle)
        for rows, counters in with_counters(log, definition, folder / "features"):
            rows = conformed(rows)
            yield rows.with_columns(scorer.score(rows, counters))
