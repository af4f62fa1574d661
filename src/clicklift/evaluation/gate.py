"""Decides from an evaluation whether the candidate may become champion."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

from clicklift.evaluation.bootstrap import TAIL, Estimate, critical_value
from clicklift.evaluation.results import Comparison, Evaluation, Recall, Slice
from clicklift.evaluation.settings import GateSettings

_FEWEST_CLICKED_HITS = 20  # resampling fewer says little, however many clicks aggregated rows hold
_MOST_NAMED_SLICES = 3


class Check(BaseModel):
    name: str
    passed: bool
    reason: str  # one plain sentence with the figures


class Verdict(BaseModel):
    format: Literal[1] = 1
    approved: bool
    checks: list[Check]
    reasons: list[str]  # of the checks that failed, or of all if none did
    worse_slices: list[tuple[str, str]] = []  # column, value


def judge(evaluation: Evaluation, settings: GateSettings, further: Sequence[Check] = ()) -> Verdict:
    """Approves the candidate if it passes every check, the caller's `further` ones included.

    With too few clicks, nothing else is checked on the holdout.
    """
    checks, worse = [_enough_clicks(evaluation, settings)], []
    if checks[0].passed:
        champion = evaluation.champion
        checks += _against_champion(champion, settings) if champion else _as_first_model(evaluation)
        checks.append(_calibrated(evaluation, settings))
        if evaluation.slice_rival and evaluation.slices:
            judged = [part for part in evaluation.slices if part.compared_clicks >= settings.min_slice_clicks]
            worse = [part for part in judged if _is_worse(part, len(judged), settings)]
            checks.append(_no_worse_slice(worse, len(judged), evaluation.slice_rival, settings))
        if evaluation.recall and evaluation.recall.champion:
            checks.append(_retrieves_as_much(evaluation.recall, settings))
    checks += further
    failed = [check for check in checks if not check.passed]
    return Verdict(
        approved=not failed,
        checks=checks,
        reasons=[check.reason for check in failed or checks],
        worse_slices=[(part.column, part.value) for part in worse],
    )


def _enough_clicks(evaluation: Evaluation, settings: GateSettings) -> Check:
    size = (evaluation.champion or evaluation).size
    passed = size.clicks >= settings.min_clicks and size.clicked_hits >= _FEWEST_CLICKED_HITS
    held = f"holdout has {size.clicks:,} clicks in {size.clicked_hits:,} hits"
    remedy = "give a longer log or an earlier split.holdout_from"
    if size.rows < evaluation.size.rows:
        held += " that are later than all that the champion learned from"
        remedy = "give a log with newer rows"
    needed = f"{settings.min_clicks:,} (gate.min_clicks) in {_FEWEST_CLICKED_HITS} hits"
    reason = (
        f"The {held}." if passed else f"Too few clicks: the {held}, and judging takes {needed}; {remedy}."
    )
    return Check(name="enough clicks", passed=passed, reason=reason)


def _against_champion(champion: Comparison, settings: GateSettings) -> Iterator[Check]:
    name, needed = "better than the champion", settings.min_delta_llp
    if champion.identical:
        yield Check(name=name, passed=False, reason="The candidate predicts the same CTRs as the champion.")
    else:
        yield _above(name, "Δllp against the champion", champion.delta_llp, needed, "+.2f", "%")
    # On shuffled labels the champion is confidently wrong, and a candidate that learned nothing beats it.
    yield _above("better than chance", "AUC", champion.new.auc, 0.5)


def _as_first_model(evaluation: Evaluation) -> Iterator[Check]:
    yield _above("better than a constant", "The candidate's llp", evaluation.candidate.llp, 0)
    if evaluation.candidate_reads_text and evaluation.text and (gain := evaluation.text.gain):
        finding = "not significantly worse" if gain.high >= 0 else "significantly worse"
        reason = f"Text changes llp by {gain.text('+.4f')}: {finding} than the stack without text."
        yield Check(name="text does no harm", passed=gain.high >= 0, reason=reason)


def _above(
    name: str, what: str, found: Estimate | None, bar: float, form: str = ".3f", unit: str = ""
) -> Check:
    if found is None:
        return _undefined(name, what)
    finding = "significantly above" if found.low > bar else "not significantly above"
    finding = "significantly below" if found.high < bar else finding
    reason = f"{what} is {found.text(form, unit)}, {finding} {bar:g}{unit}."
    return Check(name=name, passed=found.low > bar, reason=reason)


def _calibrated(evaluation: Evaluation, settings: GateSettings) -> Check:
    name, what, champion = "calibrated", "Calibration (expected over observed clicks)", evaluation.champion
    found = (champion.new if champion else evaluation.candidate).calibration
    if found is None:
        return _undefined(name, what)
    low, high = 1 - settings.calibration_tolerance, 1 + settings.calibration_tolerance
    passed = found.high >= low and found.low <= high
    finding = "significantly outside" if not passed else "not significantly outside"
    finding = f"{'within' if low <= found.value <= high else finding} {low:g} to {high:g}"
    if not passed and champion and (old := champion.old.calibration):
        passed = abs(found.value - 1) < abs(old.value - 1)
        finding += f" {'but' if passed else 'and no'} nearer to 1 than the champion's {old.value:.3f}"
    return Check(name=name, passed=passed, reason=f"{what} is {found.text()}, {finding}.")


def _is_worse(part: Slice, judged: int, settings: GateSettings) -> bool:
    """Whether the loss exceeds the tolerance, at a level that the judged slices share (Bonferroni)."""
    margin = critical_value(TAIL / judged, part.compared_clusters)
    return part.gain is not None and part.gain.value + margin * part.gain.error < -settings.slice_tolerance


def _no_worse_slice(worse: Sequence[Slice], judged: int, rival: str, settings: GateSettings) -> Check:
    finding = f"significantly worse than under {rival} by more than {settings.slice_tolerance:g} llp"
    losses = sorted((part.gain.value, part.column, part.value) for part in worse if part.gain)
    if losses:
        named = ", ".join(
            f"{column} = {value!r} ({gain:+.3f})" for gain, column, value in losses[:_MOST_NAMED_SLICES]
        )
        verb, worst = "is" if len(losses) == 1 else "are", ", the worst" * (len(losses) > _MOST_NAMED_SLICES)
        reason = f"{len(losses)} of {judged} slices {verb} {finding}{worst}: {named}."
    elif judged:
        reason = f"None of {judged} slices is {finding}."
    else:
        reason = f"No slice has the {settings.min_slice_clicks} clicks that judging it takes."
    return Check(name="no slice worse", passed=not losses, reason=reason)


def _retrieves_as_much(recall: Recall, settings: GateSettings) -> Check:
    name, new, old, gain = "retrieval no worse", recall.candidate, recall.champion, recall.gain
    if not (new and old and gain):
        return _undefined(name, "The share of clicked ads that retrieval finds")
    passed = gain.high >= -settings.retrieval_tolerance
    reason = (
        f"Retrieval finds {new.value:.1%} of the clicked ads and the champion's {old.value:.1%}. The "
        f"difference, {gain.text('+.1%')}, is {'not ' * passed}significantly below "
        f"{-settings.retrieval_tolerance:.1%}."
    )
    return Check(name=name, passed=passed, reason=reason)


def _undefined(name: str, what: str) -> Check:
    return Check(name=name, passed=False, reason=f"{what} is undefined on this holdout.")
