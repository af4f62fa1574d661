"""Public data sets as they are published."""

import csv
import gzip

import polars as pl
import pytest

from clicklift.data.conform import read_rows
from clicklift.data.fields import Fields
from clicklift.data.settings import LogSettings
from clicklift.errors import InputError
from exports import validate


def records(file, encoding="utf-8"):
    with (gzip.open if file.suffix == ".gz" else open)(file, "rt", encoding=encoding, newline="") as text:
        return list(csv.DictReader(text))


def titles(file, **config):
    batches = read_rows(str(file), LogSettings(**config), Fields(ad_text=("title",)))
    return pl.concat(rows for _, rows in batches)["title"].to_list()


def test_kdd2012_has_no_header_and_no_times(datasets, tmp_path):
    file = datasets / "kdd2012" / "training.txt"
    with pytest.raises(InputError, match=r"read\.header"):
        validate(tmp_path, file)
    names = (
        "clicks impressions url ad_id advertiser_id depth position query keyword title description user_id"
    )
    read = {"header": names.split(), "row_order_is_time": True}
    rows = validate(tmp_path, file, read=read, ad={"categorical": ["url"]}).rows
    lines = [line.split("\t") for line in file.read_text().splitlines()]
    assert rows.select("clicks", "url").rows() == [(int(line[0]), line[2]) for line in lines]


def test_open_bandit_has_an_unnamed_column_and_no_text(datasets, tmp_path):
    file = datasets / "open_bandit" / "all.csv.gz"
    summary = validate(tmp_path, file, columns={"ad_id": "item_id", "clicks": "click"}).summary
    assert summary.account == {"used": 10_000}
    assert summary.clicks == sum(int(record["click"]) for record in records(file))
    assert summary.fields.all == ("ad_id", "position")
    assert {"column_1", "propensity_score"} < set(summary.undeclared_columns)


def test_upworthy_is_aggregated_and_has_outcome_columns(datasets, tmp_path):
    file = datasets / "upworthy" / "packages.csv.gz"
    columns = {
        "timestamp": "created_at",
        "hit_id": "clickability_test_id",
        "title": "headline",
        "query": "lede",
    }
    summary = validate(tmp_path, file, columns=columns | {"ad_id": ["headline", "eyecatcher_id"]}).summary
    assert summary.account == {"used": 19_397}
    assert summary.impressions == sum(int(record["impressions"]) for record in records(file))
    assert {"ctr", "winner"} < set(summary.undeclared_columns)


def test_home_depot_is_latin_1(datasets):
    file, columns = (
        datasets / "home_depot" / "train.csv.gz",
        {"ad_id": "product_uid", "title": "product_title"},
    )
    with pytest.raises(InputError, match=r"read\.encoding"):
        titles(file, columns=columns)
    expected = [record["product_title"] for record in records(file, "latin-1")]
    assert titles(file, columns=columns, read={"encoding": "latin-1"}) == expected


def test_ads_ja_is_one_column_of_japanese(datasets):
    file = datasets / "ads_ja" / "titles.csv"
    assert titles(file, columns={"ad_id": "title"}) == [record["title"] for record in records(file)]
