import os
import shutil
import subprocess
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from clicklift.data.fields import HIT, WEIGHT
from clicklift.errors import InputError
from clicklift.evaluation import metrics
from clicklift.evaluation.evaluate import evaluate
from clicklift.evaluation.settings import GateSettings
from clicklift.monitoring.baseline import Baseline
from clicklift.monitoring.check import check_calibration
from clicklift.monitoring.results import MonitorResult
from clicklift.monitoring.settings import MonitorSettings
from holdouts import Traffic
from markup import HOSTILE, Page

TRAFFIC = Traffic(1, hits=1000, impressions=50, sites=8)
ROWS = pl.DataFrame(
    {
        HIT: TRAFFIC.hit + 10**12,
        WEIGHT: TRAFFIC.weight,
        "clicks": TRAFFIC.clicks,
        "predicted_ctr": TRAFFIC.with_text,
        "site": TRAFFIC.site,
    }
).with_columns(timestamp=datetime(2026, 3, 4, tzinfo=UTC))
BIASED = ROWS.with_columns(pl.col("predicted_ctr") * np.where(TRAFFIC.site == 2, 1.4, 1))


@pytest.fixture
def check(tmp_path):
    def run(rows, baseline=None, **settings):
        return check_calibration(
            rows, ["site"], MonitorSettings(**settings), tmp_path / "report.html", baseline
        )

    return run


def test_steady_traffic_is_ok_and_measured_as_in_evaluation(check):
    result = check(ROWS)
    assert result.status == "ok"
    for part, rows in ((result.overall, ROWS), (result.slices[3], ROWS.filter(site=3))):
        labelled = rows["predicted_ctr"], rows["clicks"], rows[WEIGHT]
        assert part.calibration.value == pytest.approx(metrics.calibration(*labelled))
        assert part.calibration_error == pytest.approx(metrics.expected_calibration_error(*labelled))
        assert part.llp == pytest.approx(metrics.llp(*labelled))


def test_one_shifted_slice_is_an_alert_that_names_it(check, tmp_path):
    result = check(BIASED)
    assert (result.status, result.overall.status) == ("alert", "ok")
    assert [reason.split(":")[0] for reason in result.reasons] == ["site = '2'"]
    html = (tmp_path / "report.html").read_text()
    assert (html.count('"state": "fail"'), html.count('"state": "success"')) == (1, 8)


def test_a_shift_everywhere_gives_few_reasons(check):
    reasons = check(ROWS.with_columns(pl.col("predicted_ctr") / 2)).reasons
    assert reasons[0].startswith("All traffic")
    assert reasons[4:] == ["5 more slices are in alert."]


def test_a_bias_that_the_holdout_had_is_no_alert(check):
    past = Traffic(2, hits=1000, impressions=50, sites=8)
    holdout = past.holdout(candidate=past.with_text * np.where(past.site == 2, 1.4, 1))
    baseline = Baseline.of(evaluate(holdout, GateSettings(), seed=0))
    result = check(BIASED, Baseline.model_validate_json(baseline.model_dump_json()), slice_values=1)
    assert result.status == "ok"
    assert result.slices[2].baseline == pytest.approx(1.4, abs=0.1)
    assert baseline.reference("site", "new") == baseline.overall


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("rows", "status"),
    [
        (ROWS.head(0), "not_enough_data"),
        (ROWS.head(8), "not_enough_data"),
        (ROWS.with_columns(clicks=0), "alert"),
    ],
    ids=["no rows", "few rows", "clicks stopped"],
)
def test_thin_traffic(check, rows, status):
    result = check(rows)
    assert result.status == status
    assert MonitorResult.model_validate_json(result.model_dump_json()) == result


def test_rows_without_a_prediction_are_counted(check):
    result = check(ROWS.with_columns(predicted_ctr=pl.when(pl.col("site") > 0).then("predicted_ctr")))
    assert result.unpredicted_rows == (TRAFFIC.site == 0).sum() == len(ROWS) - result.rows
    assert "left out" in result.reasons[-1]


def test_bad_rows_are_refused(check):
    with pytest.raises(InputError, match="not percentages"):
        check(ROWS.with_columns(pl.col("predicted_ctr") * 100))
    with pytest.raises(InputError, match="lack site"):
        check(ROWS.drop("site"))


def test_users_text_cannot_end_the_reports_script(check, tmp_path):
    check(ROWS.with_columns(site=pl.lit(HOSTILE)))
    html = (tmp_path / "report.html").read_text()
    assert Page(html).addresses == ["data:,"]
    assert "default-src 'none'" in html.split("<script>")[0]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_a_browser_shows_users_text_as_text_on_both_tabs(check, tmp_path):
    check(ROWS.with_columns(site=pl.lit(HOSTILE)))
    report = tmp_path / "report.html"
    both_tabs = """<script>setTimeout(() => {
        const first = document.body.firstElementChild.cloneNode(true);
        document.querySelectorAll('[role=tab]')[1].click();
        document.body.append(first);
    }, 2000)</script>"""
    report.write_text(report.read_text() + both_tabs)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update dump-dom virtual-time-budget=4000" + " no-sandbox" * (
        os.geteuid() == 0
    )
    command = ["chromium", *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}/profile"]
    page = Page(
        subprocess.run([*command, report.as_uri()], capture_output=True, text=True, check=True).stdout
    )
    assert "Calibration is steady" in page.text
    assert f"site = '{HOSTILE}': calibration stays at its baseline" in page.text
    assert not page.tags["img"]
    assert not {"x.png", "y.png", "z"} & set(page.addresses)
