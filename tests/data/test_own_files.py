"""Files that clicklift wrote are read again under our names, whatever the config says of the user's."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clicklift.data.conform import read_rows, reconform, type_rows
from clicklift.data.fields import Fields
from clicklift.data.settings import LogSettings
from clicklift.errors import InputError
from exports import clean_rows, save, validate

CONFIG = {
    "columns": {"ad_id": ["banner", "size"], "query": "title", "title": "query", "is_bot": "robot"},
    "context": {"categorical": ["region"], "numeric": ["age"]},
    "read": {"format": "csv", "decimal": ",", "time_zone": "Asia/Tokyo", "time_format": "%d/%m/%Y %T"},
}
THEIRS = clean_rows().select(
    pl.col("timestamp").dt.to_string("%d/%m/%Y %T"),
    *("hit_id", "query", "position", "clicks"),
    banner="ad_id",
    size=pl.lit("wide"),
    title=pl.lit("shoes"),
    robot=pl.int_range(24) == 5,
    region=pl.lit("north"),
    age=None,
    price=pl.lit("1,250"),
)


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    return validate(folder, save(folder / "log.txt", THEIRS.write_csv()), **CONFIG)


def served(rows):
    kept = rows.drop("_row", "_hit", "impressions", "^source:.*$")
    later = pl.col("timestamp") + pl.duration(days=30)
    return kept.with_columns(later, version=3, predicted_ctr=0.1, _weight=4.0, depth=12.0)


def test_validating_again_gives_the_same_rows(first, tmp_path):
    again = validate(tmp_path, first.folder / "log", **CONFIG)
    assert_frame_equal(again.rows, first.rows)
    assert again.summary.undeclared_columns == first.summary.undeclared_columns == ["price"]


def test_weights_and_made_up_hits_survive(tmp_path):
    rows = clean_rows(40).drop("hit_id").with_columns(pl.col("timestamp").first())
    once = validate(tmp_path, rows, negative_rate=0.5)
    assert_frame_equal(validate(tmp_path, once.folder / "log", negative_rate=0.1).rows, once.rows)


def test_own_and_users_files_mix(first, tmp_path):
    newer = THEIRS.with_columns(pl.col("timestamp").str.replace("2024", "2025"))
    locations = [
        str(first.folder / "log"),
        save(tmp_path / "served.parquet", served(first.rows)),
        save(tmp_path / "newer.txt", newer.write_csv()),
    ]
    rows = validate(tmp_path, "\n".join(locations), **CONFIG).rows
    old, middle, new = rows.iter_slices(first.rows.height)
    assert_frame_equal(old.select(first.rows.columns), first.rows)
    assert middle.select("_weight", "depth", "predicted_ctr", "source:version").unique().rows() == [
        (4, 12, 0.1, 3)
    ]
    same = pl.exclude("timestamp", "_row", "_hit")
    assert_frame_equal(new.select(same), old.select(same))


def test_a_new_config_finds_a_kept_column(first, tmp_path):
    rows = validate(tmp_path, first.folder / "log", ad={"numeric": ["price"]}, read={"decimal": ","}).rows
    assert rows.select("price", "source:region").unique().rows() == [(1.25, "north")]


def test_rows_to_score_are_read_under_our_names(first):
    settings, fields = LogSettings(**CONFIG), first.summary.fields
    ((_, rows),) = read_rows(str(first.folder / "log"), settings, fields)
    assert_frame_equal(rows.drop("bid"), first.rows.select("timestamp", *fields.all))
    assert_frame_equal(type_rows(first.rows, settings, fields), rows)


def test_a_users_column_named_like_ours_is_explained(tmp_path):
    rows = clean_rows().rename({"ad_id": "banner"}).with_columns(_weight=1.0)
    with pytest.raises(InputError, match="rename that column"):
        validate(tmp_path, rows, columns={"ad_id": "banner"})


def test_a_champion_with_another_config_reads_the_same_source(first):
    wanted = LogSettings(columns={"ad_id": "banner"}, ad={"numeric": ["price"]})
    fields = Fields(context_text=("query",), ad_numeric=("price",))
    rows = reconform(first.rows, LogSettings(**CONFIG), wanted, fields)
    assert rows.select("query", "ad_id", "price").row(0) == ("null", "007", 1.25)
    with pytest.raises(InputError, match="no values in 'site'"):
        reconform(first.rows, LogSettings(**CONFIG), wanted, Fields(context_categorical=("site",)))
