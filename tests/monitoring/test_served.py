"""The served log's checks and triggers, on replies whose predictions are the simulator's true CTRs."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from prometheus_client import CollectorRegistry

from clicklift.config import Config, parse_config
from clicklift.data.log import Log
from clicklift.data.validation import validate_log
from clicklift.feedback.joined import settle
from clicklift.monitoring.exposition import MonitorCollector
from clicklift.monitoring.series import SERVED, Series
from clicklift.monitoring.served import check_served, served_state
from clicklift.monitoring.trigger import decide, record_ending, started
from clicklift.registry.champion import Change, Outcome, champion, changes
from clicklift.simulator.settings import DURATION, START, Drift
from clicklift.storage import Workspace
from served_rows import serve_rows

END, PERIOD, ROWS = START + DURATION, timedelta(hours=4), 8000


class Service:
    def __init__(self, workspace, world):
        self.workspace, self.world, self.now, self.checks = workspace, world, END, 0

    def serve(self, factor=1, vocabulary=0, **options):
        """Four hours with about 400 clicks."""
        world = self.world.with_drift(Drift(start=self.now, factor=factor, vocabulary=vocabulary))
        rows = next(world.log(ROWS, self.now, PERIOD))
        serve_rows(
            self.workspace, rows.with_columns(predicted_ctr=pl.col("true_ctr") / (factor or 1)), **options
        )
        self.now += PERIOD
        return self

    def extra(self, rows, at=None, reported=False):
        """Further replies of the coming four hours, or all at one time."""
        rows = next(self.world.log(rows, self.now, PERIOD))
        hit_ids = f"extra {at} " + pl.col("hit_id")
        rows = rows.with_columns(
            hit_ids.alias("hit_id"), predicted_ctr="true_ctr", timestamp=at or "timestamp"
        )
        serve_rows(self.workspace, rows, reported=reported)
        return self

    def faults(self):
        return served_state(self.workspace, Series(self.workspace, SERVED).checks.latest()[1]).faults

    def check(self, **trigger):
        self.checks += 1
        config, run = Config(monitor={"trigger": {"min_clicks": 300} | trigger}), f"run-{self.checks}"
        settle(self.workspace, config.feedback)
        result, check = check_served(self.workspace, config.monitor, run)
        result.trigger = decide(self.workspace, result, served_state(self.workspace, check), config, run)
        return result

    def end(self, decision, approved):
        version = champion(self.workspace).model_copy(update={"number": 2, "approved": approved})
        record_ending(
            self.workspace, decision, Outcome(version=version, promoted=False, reasons=[], champion=1)
        )

    def metric(self, name, **labels):
        (registry := CollectorRegistry()).register(MonitorCollector(self.workspace))
        return registry.get_sample_value(f"clicklift_{name}", labels)


@pytest.fixture
def service(champion_workspace, world):
    return Service(Workspace(champion_workspace), world)


def test_each_window_is_judged_once_and_exported(service):
    assert service.metric("monitor_last_check_timestamp_seconds") == 0
    assert service.metric("counters_age_seconds") > 3 * 3600
    assert service.check().status == "not_enough_data"
    first = service.serve().check()
    assert (first.status, first.trigger.start) == ("ok", False)
    checked = service.metric("monitor_last_check_timestamp_seconds")
    again, series = service.check(), Series(service.workspace, SERVED)
    assert (again.status, again.new_windows, again.report) == ("ok", 0, first.report)
    assert len(list(series.windows(series.checks.latest()[1].windows))) == first.new_windows > 1
    assert service.metric("monitor_last_check_timestamp_seconds") > checked
    assert service.metric("monitor_status", status="ok") == 1
    top = next(part for part in first.window.slices if (part.column, part.value) == ("position", "1"))
    assert service.metric("calibration", version="1", column="position", value="1") == top.calibration.value


def test_replies_inside_their_attribution_window_are_not_judged(service):
    settle(service.serve().workspace, Config(feedback={"attribution_window": "2d"}).feedback)
    result, _ = check_served(service.workspace, Config().monitor, "run")
    assert (result.status, result.new_rows) == ("not_enough_data", 0)


def test_each_version_is_judged_on_its_own_replies(service):
    second = champion(service.workspace).model_copy(update={"number": 2})
    changes(service.workspace).append(Change(action="promote", version=second, why="test"), after=1)
    result = service.serve(1.7, version=1).serve(version=2).check()
    assert (result.status, result.window.version, result.trigger.start) == ("ok", 2, False)
    alerts = [service.metric("calibration_alert", version=number, column="", value="") for number in "12"]
    assert alerts == [1, 0]


def test_new_words_show_as_drift_of_text(service):
    def drifted(result):
        return {each.name for each in result.window.drift if each.drifted and each.measure != "distance"}

    assert drifted(service.serve().check()) == set()
    assert drifted(service.serve(vocabulary=0.9).check()) == {"unseen words in query"}


def test_sustained_drift_starts_one_run_and_a_rejection_re_arms_it_after_the_cool_down(service):
    service.serve().check()
    first = service.serve(1.6).check().trigger
    assert (first.start, first.cause) == (True, "drift")
    holdout_from = parse_config(started(service.workspace, first).config).split.holdout_from
    assert abs(holdout_from - (END + 1.5 * PERIOD)) < PERIOD / 4
    assert not service.check().trigger.start
    assert "has not ended" in service.serve(1.6).check().trigger.reason

    service.end(first, approved=False)
    assert "cool_down" in service.serve(1.6).check(cool_down="10h").trigger.reason
    second = service.serve(1.6).check(cool_down="10h").trigger
    assert second.start

    service.end(second, approved=True)
    assert "waits for `clicklift models promote`" in service.serve(1.6).check(cool_down=0).trigger.reason
    assert service.workspace.names("monitor/new_rows") == []


def test_a_fault_starts_nothing_and_a_later_run_leaves_it_and_the_oldest_rows_out(service, tmp_path):
    service.serve().check()
    stopped = service.serve(reported=False).check(new_rows=1)
    assert (stopped.status, stopped.tracking_fault, stopped.trigger.start) == ("alert", True, False)
    assert service.metric("tracking_fault") == 1
    unclicked = service.serve(0.1).check(new_rows=1)
    assert (unclicked.status, unclicked.tracking_fault, unclicked.trigger.start) == ("alert", True, False)
    assert "exclude: [{from: " in unclicked.reasons[0]

    healed = service.serve().check(new_rows=10_000, max_rows=1)
    assert (healed.status, healed.trigger.start, healed.trigger.cause) == ("ok", True, "new_rows")
    trigger = started(service.workspace, healed.trigger)
    location = "\n".join(str(service.workspace.fetch(path)) for path in trigger.log)
    validate_log(location, parse_config(trigger.config), tmp_path / "rows", tmp_path / "scratch")
    log, before = Log.open(tmp_path / "rows" / "log"), Log.open(service.workspace.fetch(trigger.log[0]))
    assert log.totals.rows == pytest.approx(before.totals.rows, abs=10)
    assert log.window(END, END + PERIOD).totals.rows > 0.7 * ROWS < log.window(END + 3 * PERIOD).totals.rows
    assert log.window(END + PERIOD, END + 3 * PERIOD).totals.rows == 0


@pytest.mark.parametrize("fault", [{"reported": False}, {"factor": 0.1}])
def test_stray_timestamps_do_not_stretch_a_fault(service, fault):
    service.serve().check()
    service.extra(20, datetime(1970, 1, 2, tzinfo=UTC)).check()  # in a batch of their own
    for year in (1971, END.year + 1, 2099):
        service.extra(20, END.replace(year=year), reported=True)
    result = service.serve(**fault).check()
    assert result.tracking_fault
    assert any("in the future" in reason for reason in result.reasons)
    [(start, end)] = service.faults()
    assert END + 0.75 * PERIOD < start < end <= END + 2 * PERIOD  # a thin window is pooled with the next


def test_unshown_scoring_is_no_fault_but_an_outage_after_it_is(service):
    service.serve().check()
    result = service.extra(3 * ROWS).serve().check()
    assert (result.status, result.tracking_fault, service.faults()) == ("ok", False, [])
    assert service.extra(3 * ROWS).serve(reported=False).check().tracking_fault


def test_rows_of_a_pruned_version_do_not_stop_the_monitor(service):
    workspace, current = service.workspace, champion(service.workspace)
    pruned = current.model_copy(update={"number": 2, "rows": "runs/gone/validate"})
    for after, version in enumerate((pruned, current), start=1):
        changes(workspace).append(Change(action="promote", version=version, why=""), after)
    result = service.serve(version=2).serve().check()
    assert (result.status, result.window.version) == ("ok", 1)
