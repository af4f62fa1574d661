from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from clicklift.evaluation.evaluate import evaluate
from clicklift.evaluation.gate import judge
from clicklift.evaluation.report import RunFacts, Window, render_report
from clicklift.evaluation.results import Experiment, SiteResult
from clicklift.evaluation.settings import GateSettings
from clicklift.signals.protocol import Diagnostics
from holdouts import Traffic
from markup import HOSTILE, Page

TRAFFIC = Traffic(0, hits=400, impressions=50)
STACKS = {"with_text": TRAFFIC.with_text, "without_text": TRAFFIC.without_text}


def facts(name):
    day = datetime(2026, 3, 4, tzinfo=UTC)
    return RunFacts(
        log=name,
        champion_version=3,
        windows=[Window(name=name, start=day, end=None, rows=12345, clicks=67)],
        diagnostics={name: Diagnostics(curves={name: [(1, 0.5), (2, 0.4)]}, figures={name: 0.0312})},
        importance={name: 0.7, "position": 0.3},
        account={name: 5},
        undeclared=[name],
        warnings=[name],
    )


def report(run, **changes):
    evaluation = evaluate(TRAFFIC.holdout(**changes), GateSettings(), seed=0)
    site = SiteResult(site=run.log, pages=5, ctrs={"cosine": 0.04, "served": 0.049, "whole": 0.05})
    evaluation.experiment = Experiment(
        ads=700, ads_in_log=900, candidates=100, neighbours=True, sites=[site, site], overall=site
    )
    verdict = judge(evaluation, GateSettings())
    return Page(render_report(evaluation, verdict, run)), evaluation, verdict


def test_it_opens_with_the_verdict_and_shows_every_part():
    logged = np.where(TRAFFIC.hit % 2, TRAFFIC.without_text, np.nan)
    page, evaluation, verdict = report(facts("dssm"), champion=TRAFFIC.without_text, logged=logged, **STACKS)
    order = [
        "Candidate approved",
        f"{TRAFFIC.clicks.sum() / TRAFFIC.weight.sum():.2%}",
        *verdict.reasons,
        f"{evaluation.delta_llp:+.1f}%",
        "champion (version 3)",
        "on the 800 rows that have a predicted_ctr",
        "0.0312",
        "Reliability",
        "Slices",
        "with DSSM neighbours",
        "4.90% +22.5%",
        "gap closed 90% 100%",
        "2 of 2",
        "the 700 ads shown last of the log's 900",
        "dssm: dssm",
        "2026-03-04 00:00",
    ]
    assert sorted(order, key=page.text.index) == order
    assert page.tags["svg"] == 4


def test_users_text_stays_text_and_nothing_is_loaded():
    def page(name):
        slices = {name: pl.Series(np.where(TRAFFIC.site == 0, name, "z"))}
        return report(facts(name), candidate=TRAFFIC.without_text, champion=TRAFFIC.with_text, slices=slices)[
            0
        ]

    hostile = page(HOSTILE)
    assert hostile.tags == page("plain").tags
    assert f"{HOSTILE} ✗ worse" in hostile.text
    assert not hostile.tags["script"]
    assert hostile.addresses == ["data:,"]


@pytest.mark.parametrize(
    "changes", [{"clicks": 0 * TRAFFIC.clicks}, {"champion": TRAFFIC.without_text, "fair": TRAFFIC.hit < 0}]
)
def test_undefined_figures_are_dashes(changes):
    page, *_ = report(RunFacts(log="log"), **changes)
    assert "Candidate rejected" in page.text
    assert "–" in page.text
    assert not {"nan", "None", "inf"} & set(page.text.split())
