"""Measures a candidate and its rivals on the holdout."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from clicklift.arrays import Doubles, Ints
from clicklift.evaluation import metrics
from clicklift.evaluation.bootstrap import Bootstrap, effective_count
from clicklift.evaluation.metrics import Sums, ratio
from clicklift.evaluation.results import Comparison, Evaluation, ReliabilityBin, Scores, Size, Slice
from clicklift.evaluation.settings import GateSettings
from clicklift.evaluation.slices import split

Column = NDArray[Any] | pl.Series

_FEWEST_USERS = 50  # in effective number, so one id that stands for everybody unknown counts as too few


@dataclass(frozen=True, kw_only=True)
class Holdout:
    """Labels and predicted CTRs, with one entry for each row. A hit's rows are adjacent."""

    hit: Column
    cluster: Column  # int64: the user's key where known, else the hit's
    clicks: Column
    weight: Column
    candidate: Column  # equal to `with_text` or to `without_text`, where they are given
    with_text: Column | None = None
    without_text: Column | None = None
    champion: Column | None = None
    fair: Column | None = None  # the rows later than all that the champion learned from; all by default
    logged: Column | None = None  # the log's own predicted_ctr; NaN or null where a row has none
    slices: Mapping[str, pl.Series] = field(default_factory=dict)


@dataclass(frozen=True)
class _Rows:
    hit: Ints
    clicks: Doubles
    weight: Doubles
    bootstrap: Bootstrap

    def where(self, chosen: NDArray[np.bool_]) -> "_Rows":
        return _Rows(self.hit[chosen], self.clicks[chosen], self.weight[chosen], self.bootstrap.on(chosen))

    def size(self) -> Size:
        return Size(
            rows=len(self.hit),
            hits=int(metrics.starts(self.hit).sum()),
            clicked_hits=int(metrics.starts(self.hit[self.clicks > 0]).sum()),
            clicks=round(self.clicks.sum()),
            impressions=self.weight.sum(),
        )


@dataclass(frozen=True)
class _Model:
    predicted: Doubles
    llp: Doubles  # on the rows as they are, then on each resample
    scores: Scores


def evaluate(holdout: Holdout, settings: GateSettings, seed: int) -> Evaluation:
    """Every figure that the gate and the report need. The same holdout and seed give the same result."""
    hit, clicks, weight = np.asarray(holdout.hit), _doubles(holdout.clicks), _doubles(holdout.weight)
    resampled, cluster = _clusters(np.asarray(holdout.cluster), hit, weight)
    rows = _Rows(hit, clicks, weight, Bootstrap.over(cluster, weight, seed))
    candidate = _measure(rows, _doubles(holdout.candidate))
    text = champion = logged = rival = None
    reads_text = holdout.with_text is not None and np.array_equal(holdout.with_text, holdout.candidate)
    counted = np.ones(len(hit), bool)
    if holdout.with_text is not None and holdout.without_text is not None:
        other = _measure(rows, _doubles(holdout.without_text if reads_text else holdout.with_text))
        text = _compare(rows, candidate, other) if reads_text else _compare(rows, other, candidate)
        rival = other.predicted if reads_text else None
    if holdout.champion is not None:
        rival = _doubles(holdout.champion)
        counted = counted if holdout.fair is None else np.asarray(holdout.fair, bool)
        champion = _compare_on(rows, counted, candidate, rival)
    if holdout.logged is not None and (known := np.isfinite(_doubles(holdout.logged))).any():
        logged = _compare_on(rows, known, candidate, _doubles(holdout.logged))
    return Evaluation(
        size=rows.size(),
        resampled=resampled,
        clusters=effective_count(np.bincount(rows.bootstrap.bucket, clicks)),
        candidate=candidate.scores,
        candidate_reads_text=reads_text,
        champion=champion,
        text=text,
        logged=logged,
        slices=list(
            _slices(rows, candidate.predicted, rival, counted, holdout.slices, settings.slice_values)
        ),
    )


def _clusters(cluster: Ints, hit: Ints, weight: Doubles) -> tuple[Literal["users", "hits"], Ints]:
    sizes = np.bincount(np.unique(cluster, return_inverse=True)[1], weight)
    if len(sizes) < metrics.starts(hit).sum() and effective_count(sizes) >= _FEWEST_USERS:
        return "users", cluster
    return "hits", hit


def _measure(rows: _Rows, predicted: Doubles) -> _Model:
    bootstrap, labelled = rows.bootstrap, (predicted, rows.clicks, rows.weight)
    sums = Sums(*map(bootstrap.sum, Sums.of_each_row(*labelled)))
    # AUC is not a sum, but to first order a resample moves it by as much as the two mean placements.
    above, below = map(bootstrap.sum, metrics.placements(*labelled))
    above, below = ratio(above, sums.clicks), ratio(below, sums.weight - sums.clicks)
    of_hits, hits = metrics.auc_of_each_hit(*labelled, rows.hit), bootstrap.on(metrics.starts(rows.hit))
    error = metrics.expected_calibration_error(*labelled)
    scores = Scores(
        llp=bootstrap.estimate(sums.llp()),
        log_loss=bootstrap.estimate(sums.log_loss()),
        auc=bootstrap.estimate(np.clip(above + below - above[0], 0, 1)),
        in_hit_auc=bootstrap.estimate(
            ratio(hits.sum(np.nan_to_num(of_hits)), hits.sum(np.isfinite(of_hits)))
        ),
        calibration=bootstrap.estimate(sums.calibration()),
        calibration_error=error if math.isfinite(error) else None,
        reliability=_reliability(rows, predicted),
    )
    return _Model(predicted, sums.llp(), scores)


def _reliability(rows: _Rows, predicted: Doubles) -> list[ReliabilityBin]:
    bins = metrics.reliability_bins(predicted, rows.weight)
    means = ratio(np.bincount(bins, predicted * rows.weight), np.bincount(bins, rows.weight))
    clicks, weight = (rows.bootstrap.sum_by(bins, len(means), part) for part in (rows.clicks, rows.weight))
    return [
        ReliabilityBin(predicted=mean, observed=observed)
        for mean, observed in zip(means, map(rows.bootstrap.estimate, ratio(clicks, weight)), strict=True)
        if observed and math.isfinite(mean)
    ]


def _compare(rows: _Rows, new: _Model, old: _Model) -> Comparison:
    return Comparison(
        size=rows.size(),
        new=new.scores,
        old=old.scores,
        gain=rows.bootstrap.estimate(new.llp - old.llp),
        delta_llp=rows.bootstrap.estimate(100 * ratio(new.llp - old.llp, np.abs(old.llp))),
        identical=len(rows.hit) > 0 and np.allclose(new.predicted, old.predicted, rtol=1e-6, atol=0),
    )


def _compare_on(rows: _Rows, chosen: NDArray[np.bool_], candidate: _Model, rival: Doubles) -> Comparison:
    if not chosen.all():
        rows = rows.where(chosen)
        candidate = _measure(rows, candidate.predicted[chosen])
    return _compare(rows, candidate, _measure(rows, rival[chosen]))


def _slices(
    rows: _Rows,
    candidate: Doubles,
    rival: Doubles | None,
    counted: NDArray[np.bool_],
    columns: Mapping[str, pl.Series],
    most: int,
) -> Iterator[Slice]:
    bootstrap, each = rows.bootstrap, Sums.of_each_row(candidate, rows.clicks, rows.weight)
    gained = compared = np.zeros(len(candidate))
    if rival is not None:
        gained = np.where(
            counted, each.likelihood - Sums.of_each_row(rival, rows.clicks, rows.weight).likelihood, 0
        )
        compared = rows.clicks * counted
    for column, values in columns.items():
        labels, index = split(values, rows.weight, most)
        sums = Sums(*(bootstrap.sum_by(index, len(labels), part) for part in each))
        gains, clicks = (bootstrap.sum_by(index, len(labels), part) for part in (gained, compared))
        spread, compared_spread = (
            bootstrap.in_buckets(index, len(labels), part) for part in (rows.clicks, compared)
        )
        llp, calibration = sums.llp(), sums.calibration()
        for i, label in enumerate(labels):
            yield Slice(
                column=column,
                value=label,
                impressions=sums.weight[i, 0],
                clicks=round(sums.clicks[i, 0]),
                llp=bootstrap.estimate(llp[i]),
                calibration=bootstrap.estimate(calibration[i]),
                clusters=effective_count(spread[i]),
                gain=bootstrap.estimate(ratio(gains[i], clicks[i])),
                compared_clicks=round(clicks[i, 0]),
                compared_clusters=effective_count(compared_spread[i]),
            )


def _doubles(column: Column) -> Doubles:
    return np.asarray(column.cast(pl.Float64) if isinstance(column, pl.Series) else column, np.float64)
