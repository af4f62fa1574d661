import polars as pl
import pytest

from clicklift.config import Config
from clicklift.data.fields import HIT, WEIGHT, Fields
from clicklift.monitoring.logs import check_log
from clicklift.monitoring.series import every_series
from clicklift.storage import Workspace
from logs import write_log
from markup import HOSTILE, Page
from monitored import hour

FIELDS = Fields(context_categorical=("site",), pair_numeric=("position",))


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def check(workspace, tmp_path):
    def run(*frames, location="log"):
        rows = pl.concat(frames).rename({HIT: "hit_id", WEIGHT: "impressions"})
        content = str(rows.hash_rows().sum())
        log = write_log(tmp_path / content, rows, FIELDS, hits_per_partition=1000)
        return check_log(log, location, content, workspace, Config(), content, replay=None)

    return run


def stored_windows(workspace):
    return [len(list(each.windows(each.checks.latest()[1].windows))) for each in every_series(workspace)]


@pytest.mark.parametrize(("hours", "clicks"), [(1, 300), (3, 5000), (150, 150)])
def test_a_steady_log_is_ok_and_a_drifted_one_an_alert_whatever_their_length(check, hours, clicks):
    steady = pl.concat(hour(number, clicks) for number in range(hours))
    assert check(steady).status == "ok"
    assert check(steady.with_columns(pl.col("predicted_ctr") * 0.6)).status == "alert"


def test_a_drift_that_has_passed_is_still_the_logs_verdict(check):
    result = check(*(hour(number, 2000, 0.7 if number == 1 else 1) for number in range(5)))
    assert (result.status, result.window.start.hour) == ("alert", 1)
    assert "the newest is not" in result.reasons[0]


def test_a_growing_log_is_judged_once_and_a_rewritten_one_anew(check, workspace):
    hours = [hour(number, 2500) for number in range(4)]
    assert [check(*hours[:count]).new_windows for count in (2, 2, 3)] == [2, 0, 1]
    assert check(hours[3]).new_windows == 1
    assert stored_windows(workspace) == [4]
    assert check(*hours[:3], hour(3, 2500, 0.7), hour(4, 2500)).new_windows == 5
    assert stored_windows(workspace) == [5]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("rows", "status", "said"),
    [
        (hour(0).head(8), "not_enough_data", "min_clicks"),
        (hour(0).with_columns(clicks=0), "alert", "tracking fault"),
        (hour(0).with_columns(predicted_ctr=0.0), "alert", "where 0 were expected"),
        (hour(0).with_columns(predicted_ctr=pl.when(site="s1").then("predicted_ctr")), "ok", "left out"),
        (hour(10**6), "not_enough_data", "wait for their clicks"),
    ],
    ids=["few rows", "no clicks", "all zero", "unpredicted rows", "clicks are still to come"],
)
def test_odd_logs(check, workspace, rows, status, said):
    result = check(rows)
    assert result.status == status
    assert said in " ".join(result.reasons)
    assert said in workspace.read(result.report).decode()


def test_users_text_cannot_end_the_reports_script(check, workspace):
    html = workspace.read(check(hour(0, factor=0.7).with_columns(site=pl.lit(HOSTILE))).report).decode()
    assert Page(html).addresses == ["data:,"]
    assert "default-src 'none'" in html.split("<script>")[0]
    assert html.count('"state": "fail"') >= 2
