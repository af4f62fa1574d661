"""A Feast offline store for Parquet files, on polars' as-of join."""

from typing import Any, Literal

import pandas as pd
import polars as pl
import pyarrow as pa
from feast import FeatureView, FileSource, OnDemandFeatureView, RepoConfig
from feast.infra.offline_stores.offline_store import OfflineStore, RetrievalJob
from feast.infra.registry.base_registry import BaseRegistry
from feast.repo_config import FeastConfigBaseModel

from clicklift.feature_repo.views import TIMESTAMP

_PLACE = "_place"


class PolarsOfflineStoreConfig(FeastConfigBaseModel):
    type: Literal["clicklift.feature_repo.offline_store.PolarsOfflineStore"] = (
        "clicklift.feature_repo.offline_store.PolarsOfflineStore"
    )


class PolarsOfflineStore(OfflineStore):
    """Returns every entity row in its order, which Feast's own local stores do not. Views have no TTL."""

    @staticmethod
    def get_historical_features(
        config: RepoConfig,
        feature_views: list[FeatureView],
        feature_refs: list[str],
        entity_df: pd.DataFrame | str | None,
        registry: BaseRegistry,
        project: str,
        full_feature_names: bool = False,
    ) -> RetrievalJob:
        """Gives each row the features of its keys' last row at or before its `event_timestamp`."""
        if not isinstance(entity_df, pd.DataFrame):
            raise TypeError(f"expected a DataFrame of keys and {TIMESTAMP}")
        rows = pl.from_pandas(entity_df)
        in_time_order = rows.with_row_index(_PLACE)
        is_sorted = rows[TIMESTAMP].is_sorted()
        if not is_sorted:
            in_time_order = in_time_order.sort(TIMESTAMP)
        joins = []
        for view in feature_views:
            prefix = view.projection.name_to_use()
            features = [ref.partition(":")[2] for ref in feature_refs if ref.startswith(f"{prefix}:")]
            joined = _join(in_time_order.lazy(), view, config, rows.schema[TIMESTAMP])
            columns = pl.col(features) if is_sorted else pl.col(features).gather(pl.col(_PLACE).arg_sort())
            joins.append(joined.select(columns.name.prefix(f"{prefix}__" if full_feature_names else "")))
        return _Job(rows, joins, full_feature_names)


def _join(rows: pl.LazyFrame, view: FeatureView, config: RepoConfig, time_type: pl.DataType) -> pl.LazyFrame:
    source = view.batch_source
    if not isinstance(source, FileSource) or view.ttl:
        raise ValueError(f"{view.name} must have a FileSource and no TTL")
    keys = [column.name for column in view.entity_columns]
    history = (
        pl.scan_parquet(FileSource.get_uri_for_file_path(config.repo_path, source.path), glob=False)
        .rename({source.timestamp_field: TIMESTAMP})
        .with_columns(pl.col(TIMESTAMP).cast(time_type))
        .sort(TIMESTAMP, maintain_order=True)
    )
    rows = rows.select(_PLACE, TIMESTAMP, *keys)
    return rows.join_asof(history, on=TIMESTAMP, by=keys, check_sortedness=False)


class _Job(RetrievalJob):
    def __init__(self, rows: pl.DataFrame, joins: list[pl.LazyFrame], full_feature_names: bool) -> None:
        self._rows, self._joins, self._full_feature_names = rows, joins, full_feature_names

    @property
    def full_feature_names(self) -> bool:
        return self._full_feature_names

    @property
    def on_demand_feature_views(self) -> list[OnDemandFeatureView]:
        return []

    def _to_arrow_internal(self, timeout: int | None = None) -> pa.Table:
        # The in-memory engine keeps the order of the left side.
        columns = [column for join in self._joins for column in join.collect(engine="in-memory")]
        return self._rows.hstack(columns).to_arrow()

    def _to_df_internal(self, timeout: int | None = None) -> Any:
        return self._to_arrow_internal().to_pandas()
