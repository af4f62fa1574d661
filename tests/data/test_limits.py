"""Input past a limit is refused without being read into memory."""

import gzip
import json
import subprocess
import sys

import polars as pl
import pytest

from clicklift.config import parse_config
from clicklift.data.limits import MAX_ADS_IN_HIT, MAX_COLUMNS, MAX_TEXT_BYTES
from clicklift.errors import InputError
from exports import START, clean_rows, save, validate

HEADER = b"timestamp,ad_id,clicks\n"
CAP_MIB = 600
REFUSE_EACH = """
import json, sys
from pathlib import Path
from clicklift.data.settings import LogSettings
from clicklift.data.validation import validate_log
from clicklift.errors import InputError

for file in map(Path, sys.argv[1:]):
    try:
        validate_log(str(file), LogSettings(), file.parent / "out", file.parent)
    except InputError as error:
        peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
        print(json.dumps([str(error), int(peak) >> 10]))
"""


def gibibyte(start, repeated):
    """A small gzip file of `start`, and then a GiB of `repeated`."""
    return gzip.compress(start) + gzip.compress(repeated * ((1 << 20) // len(repeated))) * 1024


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_huge_input_is_refused_under_a_memory_cap(tmp_path):
    rows = HEADER + b"2024-01-01,a,1\n" * 50
    cases = {
        "header.csv.gz": (gibibyte(b"", b"a"), "line longer than the limit"),
        "line.csv.gz": (gibibyte(rows, b"a"), "line longer than the limit"),
        "quote.csv.gz": (gibibyte(rows + b'2024-01-01,"', b"a\n"), "read.quotes"),
        "ragged.csv.gz": (gibibyte(rows, b"a;b\n"), "read.separator"),
        "line.jsonl.gz": (gibibyte(b'{"query": "', b"a"), "line longer than the limit"),
        "wide.csv": (",".join(map(str, range(200_000))), "columns, past the limit"),
        "wide.jsonl": (json.dumps(dict.fromkeys(range(MAX_COLUMNS + 1), 1)), "columns, past the limit"),
        "wide.parquet": (pl.DataFrame({str(i): [1] for i in range(MAX_COLUMNS + 1)}), "past the limit"),
        "deep.jsonl": ('{"a":' * 100_000 + "1" + "}" * 100_000, "does not fit"),
    }
    files = [save(tmp_path / name, content) for name, (content, _) in cases.items()]
    command = [sys.executable, "-c", REFUSE_EACH, *files]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout.splitlines()
    for (name, (_, expected)), line in zip(cases.items(), lines, strict=True):
        message, peak = json.loads(line)
        assert expected in message, name
        assert peak < CAP_MIB, name


def test_a_long_text_is_a_bad_row(tmp_path):
    rows = clean_rows()
    rows[0, "query"], rows[1, "query"] = "a" * MAX_TEXT_BYTES, "a" * (MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="1 where query is longer than 32,768 bytes") as refusal:
        validate(tmp_path, rows)
    assert len(str(refusal.value)) < 600


def test_a_hit_with_too_many_ads_is_refused(tmp_path):
    rows = pl.select(ad_id=pl.int_range(MAX_ADS_IN_HIT + 1), hit_id=0, timestamp=START, clicks=0)
    with pytest.raises(InputError, match=r"10,001 ads.*columns\.hit_id"):
        validate(tmp_path, rows)


def test_a_deeply_nested_config_is_refused():
    with pytest.raises(InputError, match="nested too deeply"):
        parse_config("columns: " + "[" * 1000)
