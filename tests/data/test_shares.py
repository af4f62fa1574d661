"""Validation by several workers gives what one gives."""

import tempfile
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clicklift.data.log import Log
from clicklift.data.settings import LogSettings
from clicklift.data.shares import check_share
from clicklift.data.sources import source_names
from clicklift.data.validation import validate_log
from clicklift.errors import InputError
from exports import clean_rows, save, validate


@pytest.fixture
def log(tmp_path):
    """Files that differ in format, columns, spellings and types, out of order, with bad and repeated rows."""
    rows = clean_rows(48)
    save(tmp_path / "log/1.parquet", rows[20:31].with_columns(Note=1))
    save(tmp_path / "log/2.csv", rows[:23].with_columns(note=pl.lit("x"), is_bot=pl.col("bid") > 1.4))
    save(tmp_path / "log/3.jsonl", rows[31:].with_columns(site=pl.lit("s")))
    save(tmp_path / "log/4.csv", "timestamp,ad_id,clicks\n2024-04-01,a,7\n2024-04-01,a\n2024-04-01,a,1\n")
    return str(tmp_path / "log")


def by_workers(log, cuts, **config):
    settings, names, out = (
        LogSettings(**config),
        source_names(log),
        Path(tempfile.mkdtemp(dir=Path(log).parent)),
    )
    shares = {
        out / str(i): names[start:end]
        for i, (start, end) in enumerate(zip([0, *cuts], [*cuts, 4], strict=True))
    }
    for folder, share in shares.items():
        folder.mkdir()
        check_share(list(map(Path, share)), share, settings, folder)
    return validate_log(log, settings, out, out, shares=shares), out


@pytest.mark.parametrize("cuts", [[1, 2, 3], [2], [0, 3, 3]])
def test_rows_and_account_are_those_of_one_worker(log, tmp_path, cuts):
    config = {"validation": {"max_bad_share": 0.05}}
    one, (summary, out) = validate(tmp_path, log, **config), by_workers(log, cuts, **config)
    assert one.summary.bad and one.summary.repeated and one.summary.robots  # noqa: PT018
    for each in (summary, one.summary):
        each.checks.sort(key=lambda check: check.reason)
    assert summary == one.summary
    assert_frame_equal(pl.concat(Log.open(out / "log").partitions()), one.rows)
    aside = (pl.read_parquet(folder / "set_aside.parquet") for folder in (out, one.folder))
    assert_frame_equal(*aside, check_row_order=False)


@pytest.mark.parametrize(
    "config", [{}, {"columns": {"title": "headline"}, "validation": {"max_bad_share": 0.1}}]
)
def test_a_refusal_is_that_of_one_worker(log, tmp_path, config):
    with pytest.raises(InputError) as one:
        validate(tmp_path, log, **config)
    with pytest.raises(InputError) as several:
        by_workers(log, [1, 3], **config)
    assert str(several.value) == str(one.value)
