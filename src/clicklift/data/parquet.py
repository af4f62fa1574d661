"""Writing a Parquet file a batch at a time.

Arrow's writer appends, and keeps to one core. polars' own would take every thread from the work beside it.
"""

from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from clicklift.data.values import as_text

_GROUP_ROWS = 131_072


class ParquetFile:
    def __init__(self, file: Path, schema: pl.Schema) -> None:
        self._writer = pq.ParquetWriter(
            file,
            _as_arrow(schema.to_frame()).schema,
            compression="lz4",
            write_statistics=["timestamp"],
            dictionary_pagesize_limit=32 << 20,  # an ad's texts are then stored once in a group of rows
        )

    def append(self, rows: pl.DataFrame) -> None:
        self._writer.write_table(_as_arrow(rows), _GROUP_ROWS)

    def close(self) -> None:
        self._writer.close()


def _as_arrow(rows: pl.DataFrame) -> pa.Table:
    """Two types that JSON gives cannot be stored, and become text: very long integers and empty objects."""
    odd = [column for column in rows if any(name in str(column.dtype) for name in ("Int128", "Struct({})"))]
    return rows.with_columns(map(as_text, odd)).to_arrow()
