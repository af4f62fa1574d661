"""Each way of exporting one log gives the same rows, or a message that names the key that settles it."""

import gzip

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from clicklift.data.conform import read_rows, type_rows
from clicklift.data.fields import Fields
from clicklift.data.settings import LogSettings
from clicklift.errors import InputError
from exports import clean_rows, save, validate

ROWS = clean_rows()
FIELDS = Fields(context_text=("query",), pair_numeric=("position",))
TYPED = ROWS.select("timestamp", "bid", "query", "ad_id", pl.col("position").cast(pl.Float64))
CSV = ROWS.write_csv()
HEADER, BODY = CSV.split("\n", 1)
TIME, CLICKS = pl.col("timestamp"), pl.col("clicks")
ODD = pl.int_range(pl.len()) % 2 == 1


def csv(*columns, **named):
    return {"log.csv": ROWS.with_columns(*columns, **named)}


def spelled(pattern, zone="UTC"):
    return TIME.dt.convert_time_zone(zone).dt.to_string(pattern)


def labels(yes, no):
    return csv(clicks=pl.when(CLICKS == 1).then(pl.lit(yes)).otherwise(pl.lit(no)))


SAME = {
    "comma": csv(),
    "semicolon and decimal comma": {"log.csv": ROWS.write_csv(separator=";", decimal_comma=True)},
    "quoted decimal comma": csv(pl.col("bid").cast(pl.String).str.replace(".", ",", literal=True)),
    "tab": {"log.tsv": ROWS.write_csv(separator="\t")},
    "tab under another extension": {"log.txt": ROWS.write_csv(separator="\t")},
    "gzip": {"log.csv.gz": gzip.compress(CSV.encode())},
    "BOM, CRLF and quotes": {
        "log.csv": ROWS.write_csv(include_bom=True, line_terminator="\r\n", quote_style="always")
    },
    "blank rows": {"log.csv": f"\n{HEADER}\n\n,,,,,,\n{BODY} \n,,\n\n"},
    "no last line break": {"log.csv": CSV.rstrip()},
    "a title": {"log.csv": f"Clicks, March\nExported by: ads\n\n{CSV}"},
    "headers in another case and padded": {
        "log.csv": f"TimeStamp, Hit ID ,QUERY,adId,Position,Bid,Clicks\n{BODY}"
    },
    "JSON Lines": {"log.jsonl": ROWS},
    "Hive folders": {
        f"position={position}/part.parquet": part.drop("position")
        for (position,), part in ROWS.group_by("position")
    }
    | {"_SUCCESS": "", ".part.crc": "x"},
    "partitions that differ": {
        "1.parquet": ROWS[:8].cast({"position": pl.Int8, "clicks": pl.Boolean, "ad_id": pl.Categorical}),
        "2.csv": ROWS[8:16].select(reversed(ROWS.columns)),
        "3.csv": HEADER,
        "10.parquet": ROWS[16:].cast({"position": pl.Float32, "timestamp": pl.Datetime("ns")}),
    },
    "ISO without a zone": csv(spelled("%F %T")),
    "mixed offsets": csv(pl.when(ODD).then(spelled("%FT%T%:z", "Asia/Kolkata")).otherwise(spelled("%FT%TZ"))),
    "epoch seconds": csv(TIME.dt.epoch("s")),
    "epoch milliseconds": {"log.parquet": ROWS.with_columns(TIME.dt.epoch("ms"))},
    "day first, shown by a 13th": csv(spelled("%d.%m.%Y %T")),
    "month first, shown by a 13th": csv(spelled("%-m/%-d/%Y %-I:%M:%S %p")),
    "named months": csv(spelled("%a, %d %b %Y %T GMT")),
    "Japanese dates": csv(spelled("%Y年%-m月%-d日 %T")),
    "-1 and 1": labels("1", "-1"),
    "true and false": labels("TRUE", "false"),
    "yes and no": labels("Yes", "no"),
    "full-width digits": labels("１", "０"),
    "JSON with NaN": {"log.jsonl": ROWS.write_ndjson().replace(":null", ":NaN")},
    "currency": csv(bid=pl.format("${}", "bid")),
}
SETTLED = {
    "no header": ({"log.csv": BODY}, "read.header", {"header": ROWS.columns}),
    "Latin-1": ({"log.csv": CSV.encode("latin-1")}, "read.encoding", {"encoding": "latin-1"}),
    "UTF-16": ({"log.csv": CSV.encode("utf-16")}, "read.encoding", {"encoding": "utf-16"}),
    "odd separator": ({"log.csv": ROWS.write_csv(separator="^")}, "read.separator", {"separator": "^"}),
    "two-digit years": (csv(spelled("%d/%m/%y %T")), "read.time_format", {"time_format": "%d/%m/%y %T"}),
    "day or month first": (
        {
            "1.csv": csv(spelled("%d/%m/%Y %T"))["log.csv"][:4],
            "2.csv": csv(spelled("%d/%m/%Y %T"))["log.csv"][4:],
        },
        "day or the month first; set read.time_format",
        {"time_format": "%d/%m/%Y %T"},
    ),
    "decimal or grouping comma": (
        {"log.csv": ROWS.write_csv(separator=";", decimal_comma=True, float_precision=3)},
        None,
        {"decimal": ","},
    ),
    "local time": (csv(spelled("%F %T", "Asia/Tokyo")), None, {"time_zone": "Asia/Tokyo"}),
    "JSON Lines under another extension": (
        {"log.txt": ROWS.write_ndjson()},
        "read.format",
        {"format": "jsonl"},
    ),
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    rows = validate(tmp_path_factory.mktemp("clean"), ROWS).rows
    assert_frame_equal(rows.select(ROWS.columns), ROWS, check_dtypes=False)
    return rows


def saved(folder, files):
    for name, content in files.items():
        save(folder / "log" / name, content)
    return str(folder / "log")


def typed(location, fields=FIELDS, **config):
    return pl.concat(rows for _, rows in read_rows(location, LogSettings(**config), fields))


@pytest.mark.parametrize("name", SAME)
def test_a_spelling_gives_the_same_rows(name, tmp_path, expected):
    location = saved(tmp_path, SAME[name])
    assert_frame_equal(validate(tmp_path, location).rows, expected)
    assert_frame_equal(typed(location), TYPED, check_row_order=name != "Hive folders")


@pytest.mark.parametrize("name", SETTLED)
def test_a_config_key_settles_the_rest(name, tmp_path, expected):
    files, message, read = SETTLED[name]
    location = saved(tmp_path, files)
    if message:
        with pytest.raises(InputError, match=message):
            validate(tmp_path, location)
        with pytest.raises(InputError, match=message):
            typed(location)
    assert_frame_equal(validate(tmp_path, location, read=read).rows, expected)
    assert_frame_equal(typed(location, read=read), TYPED)


def test_a_comma_before_three_digits_is_not_guessed(tmp_path):
    location = save(tmp_path / "log.csv", "ad_id;bid\na;1,250\nb;3\n")
    with pytest.raises(InputError, match=r"column 'bid'.*'1,250'.*read.decimal"):
        typed(location)
    assert typed(location, read={"decimal": "."})["bid"].to_list() == [1250, 3]


@pytest.mark.parametrize("mark", [",", ".", " "])
def test_counts_may_have_grouped_digits(mark, tmp_path):
    text = f"timestamp;ad_id;clicks;impressions\n2024-01-01;a;3;1{mark}250\n2024-01-02;a;1;2{mark}000\n"
    assert validate(tmp_path, save(tmp_path / "log.csv", text)).rows["impressions"].to_list() == [1250, 2000]


def test_an_id_is_the_same_in_every_format(tmp_path):
    ids = ["7", "12345678901234567890"]
    files = {
        "1.csv": "ad_id\n7.0\n 12345678901234567890 \n",
        "2.jsonl": '{"ad_id": 7}\n{"ad_id": 12345678901234567890}\n',
        "3.parquet": pl.DataFrame({"ad_id": pl.Series(list(map(int, ids)), dtype=pl.UInt64)}),
        "4.parquet": pl.DataFrame({"ad_id": pl.Series(ids).cast(pl.Decimal(20, 0))}),
        "5.parquet": pl.DataFrame({"ad_id": [id.encode() for id in ids]}),
    }
    assert typed(saved(tmp_path, files))["ad_id"].to_list() == ids * 5
    assert type_rows(pl.DataFrame({"ad_id": [7.0]}), LogSettings(), FIELDS)["ad_id"].to_list() == ["7"]


def test_json_ids_of_mixed_types_keep_their_digits(tmp_path):
    text = '{"ad_id": 123456789012345678901234}\n{"ad_id": "007"}\n{"ad_id": 7}\n'
    found = typed(save(tmp_path / "log.jsonl", text))["ad_id"].to_list()
    assert found == ["123456789012345678901234", "007", "7"]


def test_joined_columns_stay_distinct_ids():
    source = pl.DataFrame({"a": ["x|y", "x", None], "b": ["z", "y|z", None]})
    rows = type_rows(source, LogSettings(columns={"ad_id": ("a", "b"), "query": ("a", "b")}), FIELDS)
    assert rows["ad_id"].n_unique() == 3
    assert rows["query"].to_list() == ["x|y z", "x y|z", None]


def test_a_log_without_times_needs_the_config_to_say_so(tmp_path):
    source = ROWS.drop("timestamp", "hit_id")
    with pytest.raises(InputError, match=r"read\.row_order_is_time"):
        validate(tmp_path, source)
    rows = validate(tmp_path, source, read={"row_order_is_time": True}).rows
    assert rows["ad_id"].equals(source["ad_id"])
    assert rows["timestamp"].n_unique() == source.height


def test_a_quote_that_swallows_rows_is_refused(tmp_path):
    lines = ['"12 inch\ta\t1', "pipe\tb\t2", 'nail 2"\tc\t3']
    location = save(tmp_path / "log.tsv", "\n".join(["query\tad_id\tposition", *lines]))
    with pytest.raises(InputError, match=r"row 1.*read\.quotes"):
        typed(location)
    assert typed(location, read={"quotes": False})["query"].to_list() == ['"12 inch', "pipe", 'nail 2"']


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", "ad_id,bid\na,1\nb,cheap\n", r"row 2, column 'bid': 'cheap' is not a number"),
        ("log.csv", "ad_id,timestamp\na,soon\n", r"row 1, column 'timestamp'.*read\.time_format"),
        ("log.csv", "Title\n\nad_id,bid\n\na,1\n\nb,1,2\n", r"row 2 does not fit.*read\.separator"),
        ("log.csv", "ad_id,bid,bid\na,1,2\n", r"two columns named 'bid'.*read\.header"),
        ("log.csv", "Ad ID,adId\na,b\n", r"could both be 'ad_id'"),
        ("log.csv", b"ad_id,bid\n" + b"a,1\n" * 9000 + b"caf\xe9,1,2\n", r"read\.encoding"),
        ("log.jsonl", '{"ad_id": "a"}\n{"ad_id": \n', r"row 2 does not fit"),
        ("log.json", '[{"ad_id": "a"}]', "JSON array"),
        ("log.xlsx", "PK", "export Parquet"),
        ("log.csv.gz", gzip.compress(CSV.encode())[:-30], "cut short"),
        ("log.parquet", b"PAR1" + bytes(100), "cut short"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # the undecodable line
def test_rows_to_score_are_never_dropped(name, content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        typed(save(tmp_path / name, content))


def test_rows_to_score_may_lack_columns_but_not_all(tmp_path):
    rows = typed(save(tmp_path / "log.csv", "ad_id\na\n"))
    assert rows.schema == TYPED.schema
    assert rows.row(0) == (None, None, None, "a", None)
    with pytest.raises(InputError, match="has no column 'ad_id'"):
        typed(save(tmp_path / "log.csv", "banner\na\n"))
