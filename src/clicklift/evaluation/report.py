"""The evaluation report: one self-contained page that opens with the verdict."""

from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup
from pydantic import BaseModel

from clicklift.evaluation.gate import Verdict
from clicklift.evaluation.results import COSINE, SERVED, WHOLE, Comparison, Evaluation, Scores, Slice
from clicklift.pages import charts, render
from clicklift.retrieval.weights import DISTILLED, LEARNED, WITHOUT_STATIC
from clicklift.settings import Moment
from clicklift.signals.protocol import Diagnostics

_MOST_FEATURES = 15
_RETRIEVALS = {
    COSINE: "cosine",
    WITHOUT_STATIC: "learned, no static score",
    LEARNED: "learned",
    DISTILLED: "distilled",
    SERVED: "as served",
    WHOLE: "whole catalogue",
}


class Window(BaseModel):
    name: str
    start: Moment | None  # None if it is empty
    end: Moment | None
    rows: int
    clicks: int


class RunFacts(BaseModel):
    """What the report says about a run beside its evaluation."""

    log: str
    champion_version: int | str | None = None
    variant: str | None = None  # "with text" or "without text"; by default what the evaluation found
    windows: list[Window] = []
    diagnostics: dict[str, Diagnostics] = {}  # by signal, and "stack"
    importance: dict[str, float] = {}  # feature: share of the effect on the logit, from 0 to 1
    account: dict[str, int] = {}  # what became of the rows read: label, count
    undeclared: list[str] = []
    warnings: list[str] = []


class _Model(NamedTuple):
    name: str
    scores: Scores
    note: str = ""  # names the rows, where they are not the whole holdout


def render_report(evaluation: Evaluation, verdict: Verdict, run: RunFacts) -> str:
    champion = "champion" if run.champion_version is None else f"champion (version {run.champion_version})"
    models = list(_models(evaluation, champion))
    columns: dict[str, list[Slice]] = {}
    for part in evaluation.slices:
        columns.setdefault(part.column, []).append(part)
    largest = sorted(run.importance.items(), key=lambda item: -item[1])[:_MOST_FEATURES]
    return render(
        "evaluation.html",
        evaluation=evaluation,
        verdict=verdict,
        run=run,
        variant=run.variant or ("with text" if evaluation.candidate_reads_text else "without text"),
        models=models,
        comparisons=_comparisons(evaluation),
        reliability=_reliability(models),
        lift=_lift(evaluation),
        curves=list(_training_curves(run)),
        importance=charts.bars(dict(largest), "share of the effect on the logit", percent=True),
        columns=columns,
        retrievals=_retrievals(evaluation),
    )


def _retrievals(evaluation: Evaluation) -> dict[str, str]:
    """The kinds of retrieval that the experiment ran, with their headings."""
    experiment = evaluation.experiment
    if experiment is None:
        return {}
    named = _RETRIEVALS | ({SERVED: "with DSSM neighbours"} if experiment.neighbours else {})
    return {kind: name for kind, name in named.items() if kind in experiment.overall.ctrs}


def _models(evaluation: Evaluation, champion: str) -> Iterator[_Model]:
    yield _Model("candidate", evaluation.candidate)
    if (text := evaluation.text) and evaluation.candidate_reads_text:
        yield _Model("stack without text", text.old)
    elif text:
        yield _Model("stack with text", text.new)
    for name, rival, rows in (
        (champion, evaluation.champion, "later than all that the champion learned from"),
        ("the log's predicted_ctr", evaluation.logged, "that have a predicted_ctr"),
    ):
        if rival and rival.size.rows == evaluation.size.rows:
            yield _Model(name, rival.old)
        elif rival and rival.size.rows:
            yield _Model(name, rival.old, f"on the {rival.size.rows:,} rows {rows}")
            yield _Model("candidate", rival.new, "on those same rows")


def _reliability(models: list[_Model]) -> Markup:
    # Other rows have another CTR, so only curves on the whole holdout share the plot.
    candidate, *rivals = (
        charts.Line(name, [(part.predicted, part.observed.value) for part in scores.reliability])
        for name, scores, note in models
        if not note
    )
    band = [(part.predicted, part.observed.low, part.observed.high) for part in models[0].scores.reliability]
    curves = [candidate._replace(band=band), *rivals]
    return charts.lines(curves, "predicted CTR", "observed CTR", percent=True, diagonal=True)


def _comparisons(evaluation: Evaluation) -> dict[str, Comparison]:
    named = {
        "candidate over champion": evaluation.champion,
        "text over no text": evaluation.text,
        "candidate over predicted_ctr": evaluation.logged,
    }
    return {name: comparison for name, comparison in named.items() if comparison}


def _lift(evaluation: Evaluation) -> Markup:
    gains = {"candidate over a constant": evaluation.candidate.llp}
    gains |= {name: comparison.gain for name, comparison in _comparisons(evaluation).items()}
    rows = [charts.Interval(name, gain.value, gain.low, gain.high) for name, gain in gains.items() if gain]
    return charts.intervals(rows, "gain in llp")


def _training_curves(run: RunFacts) -> Iterator[tuple[str, Markup]]:
    """A chart for each curve, since their units differ."""
    for owner, diagnostics in run.diagnostics.items():
        steps = "trees" if owner.startswith("stack") else "passes over the rows"
        for name, points in diagnostics.curves.items():
            if points:
                yield f"{owner}: {name}", charts.lines([charts.Line("", points)], steps, "")
