"""Finding files, and writing rows."""

import csv

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clicklift.data.export import write_rows
from clicklift.data.sources import fingerprint, source_files
from clicklift.errors import InputError
from exports import clean_rows, save

READERS = {
    "parquet": pl.read_parquet,
    "csv": lambda file: pl.read_csv(file, infer_schema=False),
    "tsv": lambda file: pl.read_csv(file, infer_schema=False, separator="\t"),
    "jsonl": pl.read_ndjson,
}


def names(location):
    return [file.name for file in source_files(str(location))]


def test_a_folder_gives_its_data_files_in_natural_order(tmp_path):
    for name in ("10.csv", "2.parquet", "log.json", "README.md", "_SUCCESS", ".2.crc", "_temporary/1.csv"):
        save(tmp_path / "a [1]" / name, "")
    assert names(tmp_path / "a [1]") == ["2.parquet", "10.csv"]
    assert names(tmp_path / "*" / "*.csv") == ["10.csv"]


def test_several_locations_keep_their_order_and_name_a_file_once(tmp_path):
    late, early = save(tmp_path / "z.csv", ""), save(tmp_path / "a.csv", "")
    assert names(f"{late}\n{early}\n\n{tmp_path}\n") == ["z.csv", "a.csv"]
    with pytest.raises(InputError, match=r"b\.csv matches no file"):
        names(f"{late}\n{tmp_path}/b.csv")
    with pytest.raises(InputError, match="no log is named"):
        names("")


def test_the_fingerprint_follows_content_not_place(tmp_path):
    def of(name, content):
        return fingerprint(source_files(save(tmp_path / name, content)))

    assert of("a.csv", "1") == of("moved/a.csv", "1")
    assert len({of("a.csv", "1"), of("a.csv", "2"), of("site=x/a.csv", "1")}) == 3


@pytest.mark.parametrize("kind", READERS)
def test_written_rows_come_back_in_order(kind, tmp_path):
    rows, out = clean_rows().select("query", "ad_id"), tmp_path / "new" / f"out.{kind}"
    assert write_rows(rows.iter_slices(5), out) == rows.height
    assert_frame_equal(READERS[kind](out), rows)
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("kind", READERS)
def test_batches_may_differ_in_columns_and_types(kind, tmp_path):
    batches = [pl.DataFrame({"a": [1]}), pl.DataFrame({"b": ["x"], "a": ["007"]}), pl.DataFrame({"a": [2]})]
    write_rows(batches, tmp_path / f"out.{kind}")
    assert READERS[kind](tmp_path / f"out.{kind}")["a", "b"].rows() == [
        ("1", None),
        ("007", "x"),
        ("2", None),
    ]


def test_parquet_keeps_the_sources_types(tmp_path):
    rows = clean_rows().with_columns(
        pl.col("hit_id").cast(pl.Categorical), tags=pl.concat_list("ad_id"), none=None
    )
    write_rows(rows.iter_slices(5), tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), rows)


def test_parquet_keeps_every_digit_of_a_long_number(tmp_path):
    write_rows([pl.DataFrame({"id": pl.Series([10**30 + 1], dtype=pl.Int128)})], tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet").item() == str(10**30 + 1)


def test_csv_holds_no_formula(tmp_path):
    texts = ["=1+1", " @SUM(A1)", "-50% off", "\tx", "-1.5", "+7", "a=b"]
    write_rows([pl.DataFrame({"=title": texts, "bid": -1.0, "tags": [["=x"]] * 7})], tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        titles, bids, tags = zip(*csv.reader(file), strict=True)
    assert titles == ("'=title", "'=1+1", "' @SUM(A1)", "'-50% off", "'\tx", "-1.5", "+7", "a=b")
    assert (bids[1], tags[1]) == ("-1.0", "'=x")


def test_a_failure_leaves_the_old_file(tmp_path):
    def batches():
        yield clean_rows()
        raise InputError("row 25")

    save(tmp_path / "out.csv", "old")
    with pytest.raises(InputError, match="row 25"):
        write_rows(batches(), tmp_path / "out.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match=r"ends in \.parquet"):
        write_rows(batches(), tmp_path / "out.xlsx")
