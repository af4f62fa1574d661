"""A small log, and validating it, for tests of how files are read."""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import polars as pl

from clicklift.data.log import Log
from clicklift.data.settings import LogSettings
from clicklift.data.summary import ValidationSummary
from clicklift.data.validation import validate_log

START = datetime(2024, 3, 12, 9, 30, 5, tzinfo=UTC)
QUERIES = ["null", "NA", 'a "quoted" word; and, more', "two\nlines", "café crème", None]
ADS = ["007", "7", "12345678901234567890", "12345678901234567891", "NA"]


def clean_rows(count=24):
    """Hits of two ads, five hours apart, with the values that readers are known to spoil."""
    return pl.DataFrame(
        {
            "timestamp": [START + timedelta(hours=5 * (i // 2)) for i in range(count)],
            "hit_id": [f"h{i // 2}" for i in range(count)],
            "query": [QUERIES[i // 2 % len(QUERIES)] for i in range(count)],
            "ad_id": [ADS[i % len(ADS)] for i in range(count)],
            "position": [i % 2 + 1 for i in range(count)],
            "bid": [0.25 * (i % 7) for i in range(count)],
            "clicks": [int(i % 7 == 0) for i in range(count)],
        }
    )


def save(path, content):
    """Writes rows in the format that the path names, or text or bytes as they are. Gives the location."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pl.DataFrame):
        writers = {
            ".parquet": content.write_parquet,
            ".csv": content.write_csv,
            ".jsonl": content.write_ndjson,
        }
        writers[path.suffix](path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


class Validated(NamedTuple):
    rows: pl.DataFrame
    summary: ValidationSummary
    folder: Path


def validate(tmp_path, source, for_training=True, **config):
    """`source` is a location or rows. Every call checks the account of rows."""
    out = Path(tempfile.mkdtemp(dir=tmp_path, prefix="_"))
    if isinstance(source, pl.DataFrame):
        source = save(out / "source.parquet", source)
    summary = validate_log(str(source), LogSettings(**config), out, out, for_training)
    rows = pl.concat(Log.open(out / "log").partitions())
    assert sum(summary.account.values()) == summary.rows_read
    assert rows.height == summary.rows_used
    assert pl.read_parquet(out / "set_aside.parquet").height == summary.rows_read - rows.height
    return Validated(rows, summary, out)
