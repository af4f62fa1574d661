from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clicklift.config import parse_config
from clicklift.data import validation
from clicklift.data.settings import LogSettings
from clicklift.data.summary import ValidationSummary
from clicklift.errors import InputError
from exports import START, clean_rows, save, validate
from markup import HOSTILE, Page

ANY_SHARE = {"max_bad_share": 1}


def events(*rows):
    """Rows of (minute, hit_id, ad_id, position, clicks)."""
    table = pl.DataFrame(rows, ["minute", "hit_id", "ad_id", "position", "clicks"], orient="row")
    return table.select(pl.exclude("minute"), timestamp=START + pl.duration(minutes="minute"))


def set_aside(validated):
    return pl.read_parquet(validated.folder / "set_aside.parquet").sort("row")


def test_each_bad_row_is_set_aside_with_its_first_reason(tmp_path):
    lines = {
        "2024-03-01,a,1,,": None,
        "2024-03-02,a,0,0.5,0": None,
        ",a,0,,": "timestamp is missing",
        "1970-01-01,a,0,,": "timestamp is not a time from 1990 to 2100",
        "soon,,0,,": "ad_id is missing",
        "2024-03-01,a,NA,,": "clicks is missing",
        "2024-03-01,a,0.5,,": "clicks is not 0/1, true/false, yes/no or a count",
        "2024-03-01,a,2,,": "clicks exceed impressions",
        "2024-03-01,a,0": "the line does not fit the file's columns",
        "2024-03-01,a,0,1.5,": "predicted_ctr is not a probability",
        f"2024-03-01,{'a' * 2049},0,,": "ad_id is longer than 2,048 bytes",
        "soon,a,0,,yes": "robot",
    }
    location = save(tmp_path / "log.csv", "\n".join(["timestamp,ad_id,clicks,predicted_ctr,is_bot", *lines]))
    done = validate(tmp_path, location, validation=ANY_SHARE)
    assert set_aside(done).select("row", "reason").rows() == list(enumerate(lines.values(), 1))[2:]
    assert set_aside(done)["value"][4] == "0.5"
    assert done.summary.account == {"used": 2, "bad": 9, "from robots": 1}
    assert ValidationSummary.open(done.folder) == done.summary


def test_past_the_bad_share_the_message_names_column_file_and_rows(tmp_path):
    rows = clean_rows(200).rename({"clicks": "Clicked"}).cast({"Clicked": pl.String})
    rows[[10, 20], "Clicked"] = "maybe"
    config = {"columns": {"clicks": "Clicked"}}
    assert validate(tmp_path, rows, **config).summary.bad == 2
    rows[30, "Clicked"] = "perhaps"
    with pytest.raises(InputError) as refusal:
        validate(tmp_path, save(tmp_path / "march.csv", rows), **config)
    for part in ("3 of the 200", "validation.max_bad_share", "'Clicked'", "march.csv, row 31: 'perhaps'"):
        assert part in str(refusal.value)


def test_bad_rows_are_found_in_late_batches_and_leave_no_log(tmp_path):
    rows = clean_rows(120)
    rows[[70, 110], "bid"] = -1.0
    rows[100, "ad_id"] = None
    done = validate(tmp_path, rows, validation={"partition_rows": 20, **ANY_SHARE})
    assert set_aside(done)["row"].to_list() == [71, 101, 111]
    settings = LogSettings(validation={"partition_rows": 20})
    with pytest.raises(InputError, match="3 of the 120"):
        validation.validate_log(save(tmp_path / "a.parquet", rows), settings, tmp_path / "out", tmp_path)
    assert not (tmp_path / "out" / "log").exists()


def test_repeats_share_hit_ad_and_position_and_keep_any_click(tmp_path):
    rows = events(
        (0, "h", "a", 1, 0),
        (0, "h", "a", 2, 0),
        (5, "h", "a", 1, 1),
        (5, None, "a", 1, 0),
        (5, None, "a", 1, 0),
        (61, "h", "a", 1, 0),
    )
    done = validate(tmp_path, rows)
    assert done.rows.select("_hit", "position", "clicks", "depth").rows() == [
        (0, 1, 1, 2),
        (0, 2, 0, 2),
        (1, 1, 0, None),
        (2, 1, 0, None),
        (3, 1, 0, 1),
    ]
    assert set_aside(done).select("row", "reason").rows() == [(3, "repeated event")]
    assert validate(tmp_path, rows.with_columns(impressions=1)).summary.repeated == 0


def test_sampled_logs_get_weights_and_no_derived_depth(tmp_path):
    rows = events((0, "h", "a", 1, 2), (0, "h", "b", 2, 0)).with_columns(impressions=5)
    done = validate(tmp_path, rows, negative_rate=0.1)
    assert done.rows["_weight"].to_list() == [2 + 3 / 0.1, 5 / 0.1]
    assert done.summary.base_ctr == 2 / 82
    assert "depth" not in done.rows.columns


def test_hits_without_clicks_go_only_on_request(tmp_path):
    done = validate(tmp_path, clean_rows(), validation={"drop_hits_without_clicks": True})
    assert done.summary.account == {"used": 8, "in hits without clicks": 16}
    assert done.rows["_hit"].to_list() == [0, 0, 1, 1, 2, 2, 3, 3]


def test_excluded_times_are_counted_and_never_bad(tmp_path):
    config = parse_config(
        "exclude: [{from: 2024-03-12 14:30:05, to: 2024-03-13T00:30:05Z}, {from: 2024-03-14}]"
    )
    assert parse_config(config.model_dump_json()).reading.exclude == config.exclude
    rows = clean_rows()
    rows[2, "ad_id"] = None
    done = validate(tmp_path, rows, exclude=config.exclude)
    assert done.rows["hit_id"].unique(maintain_order=True).to_list() == ["h0", "h3", "h4", "h5", "h6", "h7"]
    assert done.summary.account == {"used": 12, "in excluded times": 12}


@pytest.mark.parametrize("period", ["{}", "{from: 2024-02-01, to: 2024-01-01}", "{until: 2024-01-01}"])
def test_a_period_that_means_nothing_is_refused(period):
    with pytest.raises(InputError, match="exclude"):
        parse_config(f"exclude: [{period}]")


def messy_log(count=400):
    """In time order. Hits last a while, overlap, repeat events and reuse their ids."""
    rng = np.random.default_rng(0)
    minutes = np.sort(rng.choice(1500, count, replace=False))
    hits = (minutes // 90 + rng.integers(0, 3, count)).astype(str)
    ads, positions = rng.choice(list("abc"), count), rng.integers(1, 3, count)
    columns = (minutes, hits, ads, positions, rng.integers(0, 2, count))
    rows = events(*zip(*(column.tolist() for column in columns), strict=True))
    return rows.with_columns(pl.col("hit_id").replace("5", None), note=pl.int_range(count))


def plainly_validated(rows):
    began, kept = {}, {}
    for hit_id, ad_id, position, clicks, time, note in rows.rows():
        if hit_id is None or time - began.get(hit_id, time - timedelta(days=1)) > timedelta(hours=1):
            began[hit_id] = time
        event = kept.setdefault((began[hit_id], hit_id or "", position, ad_id), [0, note])
        event[0] |= clicks
    return [(time, ad_id, *event) for (time, _, _, ad_id), event in sorted(kept.items())]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return validate(tmp_path_factory.mktemp("whole"), messy_log()).rows


def test_hits_and_repeats_match_a_plain_loop(whole):
    assert whole.select("timestamp", "ad_id", "clicks", "source:note").rows() == plainly_validated(
        messy_log()
    )
    assert whole["_row"].to_list() == list(range(whole.height))
    assert set(whole["_hit"].diff().drop_nulls()) == {0, 1}


ORDERS = {
    "in order": (lambda rows: rows, False),
    "a little late": (lambda rows: rows.sort(pl.col("note") + pl.col("note") * 7 % 11), False),
    "one very late row": (lambda rows: pl.concat([rows[1:], rows[:1]]), True),
    "newest first": (lambda rows: rows.reverse(), True),
    "shuffled": (lambda rows: rows.sample(fraction=1, shuffle=True, seed=0), True),
}


@pytest.mark.parametrize(("order", "size"), [*((order, 64) for order in ORDERS), ("in order", 20)])
def test_rows_do_not_depend_on_order_files_or_partition_size(order, size, tmp_path, whole, monkeypatch):
    arrange, needs_disk = ORDERS[order]
    for number, part in enumerate(arrange(messy_log()).iter_slices(150)):
        save(tmp_path / "log" / f"{number}.parquet", part)
    sorts, sort = [], validation.through_disk
    monkeypatch.setattr(validation, "through_disk", lambda *given: sorts.append(1) or sort(*given))
    done = validate(tmp_path, tmp_path / "log", validation={"partition_rows": size})
    assert_frame_equal(done.rows, whole)
    assert bool(sorts) == needs_disk
    parts = [pl.read_parquet(file) for file in done.folder.glob("log/*.parquet")]
    assert len(parts) > 3
    assert sum(part["_hit"].n_unique() for part in parts) == done.summary.hits


def test_a_column_that_comes_late_is_in_every_partition(tmp_path):
    rows = clean_rows(60)
    save(tmp_path / "log" / "1.parquet", rows[:50].with_columns(note=1))
    save(tmp_path / "log" / "2.parquet", rows[50:].with_columns(note=pl.lit("x"), site=pl.lit("s"), depth=9))
    done = validate(tmp_path, tmp_path / "log", validation={"partition_rows": 10})
    assert (
        done.rows.select("source:note", "site", "depth").rows()
        == [("1", None, None)] * 50 + [("x", "s", 9)] * 10
    )


def test_any_json_value_can_be_kept(tmp_path):
    extra = f',"id":{10**30},"empty":{{}},"nested":{{"tags":["a"]}}}}\n'
    text = clean_rows().write_ndjson().replace("}\n", extra)
    rows = validate(tmp_path, save(tmp_path / "log.jsonl", text)).rows
    assert rows.select("^source:.*$").row(0) == (str(10**30), "{}", {"tags": ["a"]})


def test_undeclared_columns_are_kept_but_are_no_features(tmp_path):
    rows = clean_rows().with_columns(region=pl.lit("north"), revenue=1.5, title=None)
    done = validate(tmp_path, rows, context={"categorical": ["region"]})
    assert done.summary.fields.all == ("query", "region", "depth", "ad_id", "position")
    assert done.summary.undeclared_columns == ["revenue"]
    assert done.rows["source:revenue"].unique().to_list() == [1.5]
    assert "Column 'title' is empty, and is not used." in done.summary.warnings
    with pytest.raises(InputError, match="no column 'regoin'; did you mean 'region'"):
        validate(tmp_path, rows, context={"categorical": ["regoin"]})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", "", "has no rows"),
        ("log.csv", "timestamp,ad_id,clicks\n", "has no rows"),
        ("log.jsonl", "\n", "has no rows"),
        ("log.parquet", clean_rows().clear(), "has no rows"),
        ("log.csv", clean_rows().with_columns(clicks=0), "no clicks in 24 impressions"),
        ("log.csv", clean_rows().with_columns(clicks=1), "export the non-clicks too"),
        ("log.csv", clean_rows().with_columns(is_bot=1), r"every row .* set aside: robot \(24\)"),
        (
            "log.csv",
            clean_rows().rename({"clicks": "clicked"}),
            r"did you mean 'clicked'.*columns: \{clicks:",
        ),
    ],
)
def test_a_log_with_nothing_to_learn_gets_a_clear_answer(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        validate(tmp_path, save(tmp_path / name, content))


@pytest.mark.parametrize("clicks", [0, 1])
def test_monitoring_takes_a_log_of_one_outcome(clicks, tmp_path):
    done = validate(tmp_path, clean_rows().with_columns(clicks=clicks), for_training=False)
    assert done.summary.base_ctr == clicks


@pytest.mark.parametrize("minutes", [0, 1])
def test_fifty_rows_in_an_hour_pass_with_a_warning(minutes, tmp_path):
    done = validate(tmp_path, events(*((i * minutes, str(i), "a", 1, int(i == 3)) for i in range(50))))
    assert done.summary.account == {"used": 50}
    assert any("less than a day" in warning for warning in done.summary.warnings)


def test_the_report_shows_the_account_and_keeps_text_as_text(tmp_path):
    rows = clean_rows().cast({"bid": pl.String}).with_columns(pl.lit(1).alias(HOSTILE))
    rows[3, "bid"] = HOSTILE
    done = validate(tmp_path, save(tmp_path / "<b>.parquet", rows), validation=ANY_SHARE)
    page = Page((done.folder / "validation.html").read_text(encoding="utf-8"))
    for part in (
        "23 of 24 rows are used",
        "1 where bid is not a number",
        "<b>.parquet",
        "Rows used per hour",
    ):
        assert part in page.text
    assert page.text.count(HOSTILE) == 2
    assert not {"script", "img", "a"} & set(page.tags)
    assert page.addresses == ["data:,"]
