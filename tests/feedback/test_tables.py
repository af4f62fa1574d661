"""`run --clicks --ads`: tables that were exported apart."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clicklift.data.log import Log
from clicklift.data.settings import LogSettings
from clicklift.data.summary import ValidationSummary
from clicklift.errors import InputError
from clicklift.feedback.attribution import NO_ROW, attribute
from clicklift.feedback.tables import validate_tables

NOON, MINUTE = datetime(2024, 3, 1, 12, tzinfo=UTC), timedelta(minutes=1)
SHOWN = pl.DataFrame(
    [(NOON + 20 * hit * MINUTE, f"h{hit}", ad, "u") for hit in range(6) for ad in ("007", "7")],
    ["timestamp", "hit_id", "ad_id", "user_id"],
    orient="row",
)


def clicks_of(*clicks):
    rows = [(hit, ad, NOON + minutes * MINUTE) for hit, ad, minutes in clicks]
    return pl.DataFrame(rows, ["hit_id", "ad_id", "timestamp"], orient="row")


CLICKS = clicks_of(("h0", "7", 1), ("h0", "7", 2), ("h1", "007", 51), ("h2", "007", 39), ("h9", "7", 105))


@pytest.fixture
def join(tmp_path_factory):
    def join(shown=SHOWN, clicks=None, ads=None, window=30, **config):
        folder, places = tmp_path_factory.mktemp("tables"), []
        for name, table in {"shown": shown, "clicks": clicks, "ads": ads}.items():
            places.append("" if table is None else str(folder / f"{name}.csv"))
            if table is not None:
                (folder / f"{name}.csv").write_text(table if isinstance(table, str) else table.write_csv())
        validate_tables(*places, LogSettings(**config), window * MINUTE, folder / "out", folder / "scratch")
        join.out = folder / "out"
        return pl.concat(Log.open(join.out / "log").partitions()), ValidationSummary.open(join.out)

    return join


def clicked(rows):
    return rows.filter(pl.col("clicks") > 0).select("hit_id", "ad_id", "clicks").rows()


@given(*[st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), max_size=12)] * 2)
def test_attribution_equals_a_plain_search(rows, events):
    def search(key, time):
        own = sorted((at, i) for i, (other, at) in enumerate(rows) if other == key != 0)
        before = [i for at, i in own if at <= time]
        return before[-1] if before else own[0][1] if own else NO_ROW

    columns = (np.array(pairs, np.int64).reshape(-1, 2).T.copy() for pairs in (rows, events))
    assert attribute(*next(columns), *next(columns)).tolist() == [search(*event) for event in events]


def test_clicks_count_once_within_the_window_and_the_newest_rows_wait(join):
    rows, summary = join(clicks=CLICKS)
    assert clicked(rows) == [("h0", "7", 1), ("h2", "007", 1)]
    assert rows["hit_id"].unique().sort().to_list() == ["h0", "h1", "h2", "h3"]  # up to 105 - 30 minutes
    assert (summary.rows_read, summary.excluded) == (12, 4)
    assert (
        "2 of 5 clicks were joined by hit_id and ad_id; 1 repeated; 1 after the attribution window; "
        "1 without an impression."
    ) in summary.warnings


def test_without_a_window_every_click_and_row_counts(join):
    rows, _ = join(clicks=CLICKS, window=0)
    assert (rows.height, rows["clicks"].sum()) == (12, 3)


def test_the_configs_names_hold_for_every_table(join):
    names = {"hit_id": "request", "ad_id": "creative", "timestamp": "at"}
    ads = pl.DataFrame({"creative": ["007", "7"], "headline": ["Bond", "Seven"], "clicks": [90, 80]})
    clicks = CLICKS.rename(names | {"timestamp": "Click Time"})
    rows, summary = join(
        SHOWN.rename(names), clicks, ads, columns=names | {"title": "headline", "clicks": "y"}
    )
    assert clicked(rows) == [("h0", "7", 1), ("h2", "007", 1)]
    assert rows["title"].to_list() == ["Bond", "Seven"] * 4
    assert summary.undeclared_columns == []


def test_without_hits_a_click_goes_to_the_users_last_view_of_the_ad(join):
    clicks = clicks_of(("", "7", 45), ("", "007", 130)).select("ad_id", "timestamp", user_id=pl.lit("u"))
    rows, _ = join(SHOWN.drop("hit_id"), clicks)
    found = rows.filter(clicks=1).select("timestamp", "ad_id").rows()
    assert found == [(NOON + 40 * MINUTE, "7"), (NOON + 100 * MINUTE, "007")]


def test_an_ad_has_the_text_that_it_had_at_the_impression(join):
    ads = pl.DataFrame(
        {
            "ad_id": ["7", "7", "007"],
            "valid_from": [NOON + 60 * MINUTE, NOON - MINUTE, NOON + 30 * MINUTE],
            "title": ["new", "old", "late"],
        }
    )
    own = pl.when(pl.col("hit_id") == "h5").then(pl.lit("own"))
    rows, summary = join(SHOWN.with_columns(clicks=pl.col("hit_id") == "h0", Title=own), ads=ads)
    assert rows.filter(ad_id="7")["title"].to_list() == ["old", "old", "old", "new", "new", "own"]
    assert rows.filter(ad_id="007")["title"].to_list() == [None, None, "late", "late", "late", "own"]
    assert any(warning.startswith("2 rows have no ad") for warning in summary.warnings)


def test_bad_rows_are_named_by_their_own_file_and_row(join):
    lines = SHOWN.write_csv().splitlines()
    shown = "\n".join([*lines[:3], "ragged", "never,h7,7,u", *lines[3:]])
    with pytest.raises(InputError, match=r"shown\.csv, row 4"):
        join(shown, CLICKS)
    join(shown, CLICKS, validation={"max_bad_share": 0.5})
    aside = pl.read_parquet(join.out / "set_aside.parquet")
    assert aside["file"].str.ends_with("shown.csv").all()
    assert sorted(aside["row"]) == [3, 4, 11, 12, 13, 14]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"clicks": CLICKS.drop("hit_id")}, "Both tables need hit_id"),
        ({"clicks": CLICKS.drop("ad_id")}, "needs ad_id, since a hit"),
        ({"clicks": CLICKS.clear()}, "has no clicks"),
        ({"clicks": CLICKS[4]}, "0 of 1 clicks were joined"),
        ({"clicks": CLICKS[0]}, "their clicks may be yet to come"),
        ({"clicks": CLICKS.write_csv() + "h1,7,never\n"}, r"clicks\.csv, row 6, column 'timestamp'"),
        ({"clicks": CLICKS, "shown": SHOWN.with_columns(impressions=5)}, "aggregated rows"),
        ({"clicks": CLICKS, "ads": "ad_id,title\n7,a\n7,b\n"}, "valid_from"),
        ({"clicks": CLICKS, "ads": "ad_id,title\n8,a\n"}, "No row of"),
        ({"clicks": CLICKS, "ads": "ad_id,name\n7,a\n"}, "no column 'title'"),
    ],
)
def test_tables_that_cannot_be_joined_get_a_clear_answer(join, tables, message):
    with pytest.raises(InputError, match=message):
        join(**tables)
