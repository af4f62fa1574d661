import subprocess
import sys

import pytest

from commands import cli


def test_help_imports_no_heavy_library():
    code = "import sys, clicklift.cli; print(*sys.modules)"
    imported = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "polars", "pydantic", "kfp", "torch"} & set(imported)


def test_telemetry_is_off_whatever_the_environment_says(monkeypatch):
    monkeypatch.setenv("BENTOML_DO_NOT_TRACK", "false")
    code = "import clicklift, bentoml._internal.utils.analytics.usage_stats as u; print(u.do_not_track())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split() == [
        "True"
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "absent.csv"), "matches no file"),
        (("run", ".", "--config", "absent.yaml"), "does not exist"),
        (("predict", "rows.csv", "--out", "out.csv"), "has no champion"),
        (("ads", "load", "ads.csv"), "has no champion"),
        (("models", "show"), "has no champion"),
        (("simulate", "--out", "sim", "--drift", "facter=2"), "did you mean 'factor'"),
    ],
)
def test_bad_input_exits_with_2_and_leaves_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert message in cli(*arguments, status=2)["error"]
    assert not list(tmp_path.iterdir())


def test_predict_keeps_rows_and_a_logged_ctr_and_adds_signals(trained, tmp_path):
    rows, out = tmp_path / "rows.csv", tmp_path / "out.csv"
    rows.write_text("ad_id,query,title,predicted_ctr\n007,null,=1+1,0.5\n7,red rug,Red rug,0.25\n")
    summary = cli("predict", rows, "--out", out, "--signals", "--workspace", trained)
    header, first, second = (line.split(",") for line in out.read_text().splitlines())
    assert header[:5] == ["ad_id", "query", "title", "logged_predicted_ctr", "predicted_ctr"]
    assert first[:4] == ["007", "null", "'=1+1", "0.5"]
    assert float(second[header.index("tfidf.query_title")]) == pytest.approx(1)
    assert "user_id" in summary["unknown"]
    assert "input files" in cli("predict", rows, "--out", rows, "--workspace", trained, status=2)["error"]
