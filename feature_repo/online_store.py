"""Feast's SQLite online store, with a schema for views of one int64 key and one Bytes feature."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, Literal

from feast import Entity, FeatureView, RepoConfig
from feast.infra.online_stores.sqlite import SqliteOnlineStore, SqliteOnlineStoreConfig
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value


class PackedSqliteOnlineStoreConfig(SqliteOnlineStoreConfig):
    type: Literal["clicklift.feature_repo.online_store.PackedSqliteOnlineStore"] = (
        "clicklift.feature_repo.online_store.PackedSqliteOnlineStore"  # type: ignore[assignment]
    )


class PackedSqliteOnlineStore(SqliteOnlineStore):
    """The key is the row id, so sorted keys append to one B-tree where Feast's schema scatters over three.

    As in Redis, a value never replaces one with a later stamp.
    """

    async def close(self) -> None:
        if self._conn:
            self._conn.close()
            self._conn = None

    def update(
        self,
        config: RepoConfig,
        tables_to_delete: Sequence[FeatureView],
        tables_to_keep: Sequence[FeatureView],
        entities_to_delete: Sequence[Entity],
        entities_to_keep: Sequence[Entity],
        partial: bool,
    ) -> None:
        with self._get_conn(config) as connection:
            connection.execute("PRAGMA journal_mode = WAL")  # so that an update never makes a request wait
            for view in tables_to_keep:
                connection.execute(
                    f"CREATE TABLE IF NOT EXISTS {_table(config, view)} "
                    "(key INTEGER PRIMARY KEY, seconds REAL, value BLOB)"
                )
            for view in tables_to_delete:
                connection.execute(f"DROP TABLE IF EXISTS {_table(config, view)}")

    def online_write_batch(
        self,
        config: RepoConfig,
        table: FeatureView,
        data: list[tuple[EntityKey, dict[str, Value], datetime, datetime | None]],
        progress: Callable[[int], Any] | None,
    ) -> None:
        (feature,) = (feature.name for feature in table.features)
        rows = (
            (key.entity_values[0].int64_val, moment.timestamp(), values[feature].bytes_val)
            for key, values, moment, _ in data
        )
        with self._get_conn(config) as connection:
            connection.executemany(
                f"INSERT INTO {_table(config, table)} VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
                "SET seconds = excluded.seconds, value = excluded.value WHERE excluded.seconds >= seconds",
                rows,
            )
        if progress:
            progress(len(data))

    def online_read(
        self,
        config: RepoConfig,
        table: FeatureView,
        entity_keys: list[EntityKey],
        requested_features: list[str] | None = None,
    ) -> list[tuple[datetime | None, dict[str, Value] | None]]:
        (feature,) = (feature.name for feature in table.features)
        if not (connection := self._conn):
            connection = self._get_conn(config)
            connection.execute(f"PRAGMA mmap_size = {1 << 40}")  # spares a system call for each page
        select = f"SELECT seconds, value FROM {_table(config, table)} WHERE key = ?"
        rows = (
            connection.execute(select, (key.entity_values[0].int64_val,)).fetchone() for key in entity_keys
        )
        return [
            (datetime.fromtimestamp(row[0], UTC), {feature: Value(bytes_val=row[1])}) if row else (None, None)
            for row in rows
        ]


def _table(config: RepoConfig, view: FeatureView) -> str:
    return '"{}"'.format(f"{config.project}_{view.name}".replace('"', '""'))
