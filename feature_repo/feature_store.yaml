# Each run and each generation of live counters uses these settings in a folder of its own.
project: clicklift
provider: local
registry: data/registry.db
entity_key_serialization_version: 3
offline_store:
  type: clicklift.feature_repo.offline_store.PolarsOfflineStore
online_store:
  type: clicklift.feature_repo.online_store.PackedSqliteOnlineStore
  path: data/online.db
batch_engine:
  type: clicklift.feature_repo.engine.CounterTableEngine
