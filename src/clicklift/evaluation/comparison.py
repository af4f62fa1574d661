"""What each signal is worth, judged on the newest rows before the holdout so that the gate's stay unseen."""

import time
from collections.abc import Mapping
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel

from clicklift.arrays import Doubles, Floats
from clicklift.config import Config
from clicklift.data.fields import HIT, WEIGHT
from clicklift.data.log import Log
from clicklift.data.pairs import distinct
from clicklift.data.sampling import SAMPLE_WEIGHT
from clicklift.data.split import Split
from clicklift.errors import InputError
from clicklift.evaluation.evaluate import Holdout, evaluate
from clicklift.evaluation.holdout import clusters
from clicklift.evaluation.results import Comparison
from clicklift.pages import charts, render
from clicklift.ranking.examples import Examples, Role, feature_roles, signal_roles
from clicklift.settings import Moment
from clicklift.signals.protocol import Signal

_CANDIDATES = 1000
_TIMED_REQUESTS = 15
_TIMING_SECONDS = 1.0
_BINS = 40


class Histogram(BaseModel):
    """Of a signal's first column."""

    column: str
    edges: list[float]
    clicks: list[float]
    non_clicks: list[float]


class Worth(BaseModel):
    """One signal. Both comparisons are against the stack without text."""

    name: str
    costly: bool
    alone: Comparison  # a stack of the signal's columns and nothing else
    added: Comparison
    training_seconds: float
    ms_per_1000: float
    histogram: Histogram


class SignalComparison(BaseModel):
    format: Literal[1] = 1
    log: str
    judged_from: Moment
    holdout_from: Moment
    signals: list[Worth]  # the largest gain first
    skipped: list[str]  # asked for, but the log lacks what they read
    suggested: list[str]
    together: Comparison  # the stack with the suggested signals


def compare_signals(
    log: Log,
    split: Split,
    examples: Examples,
    signals: Mapping[str, Signal],
    seconds: Mapping[str, float],
    config: Config,
    source: str,
) -> SignalComparison:
    """Signals are suggested in the order of their gains, each if it adds significantly to those before."""
    window = log.window(split.stopping_from, split.holdout_from)
    trial = _Trial(examples, window, split, config)
    base_roles = feature_roles(examples.schema, {})
    base = trial.predict(base_roles)
    added = {name: trial.predict(base_roles | signal_roles(signal)) for name, signal in signals.items()}
    rows = next(window.partitions(["timestamp", *log.fields.all]))
    worths = [
        Worth(
            name=name,
            costly=signal.costly,
            alone=trial.compare(trial.predict(signal_roles(signal)), base),
            added=trial.compare(added[name], base),
            training_seconds=seconds[name],
            ms_per_1000=1000 * _request_seconds(signal, rows, log),
            histogram=trial.histogram(signal.columns[0]),
        )
        for name, signal in signals.items()
    ]
    worths.sort(key=lambda worth: -worth.added.gain.value if worth.added.gain else 0)
    suggested, roles, best = list[str](), base_roles, base
    for worth in worths:
        wider = roles | signal_roles(signals[worth.name])
        predicted = trial.predict(wider) if suggested else added[worth.name]
        if (gain := trial.compare(predicted, best).gain) and gain.low > 0:
            suggested, roles, best = [*suggested, worth.name], wider, predicted
    return SignalComparison(
        log=source,
        judged_from=split.stopping_from,
        holdout_from=split.holdout_from,
        signals=worths,
        skipped=[name for name in config.signals if name not in signals],
        suggested=suggested,
        together=trial.compare(best, base),
    )


def render_comparison(found: SignalComparison) -> str:
    """One self-contained page."""
    gains = [
        charts.Interval(worth.name, gain.value, gain.low, gain.high)
        for worth in found.signals
        if (gain := worth.added.gain)
    ]
    histograms = {
        worth.name: charts.histograms(
            bins.edges, {"clicked": bins.clicks, "not clicked": bins.non_clicks}, bins.column
        )
        for worth in found.signals
        for bins in [worth.histogram]
    }
    label = "llp gained over the stack without text"
    return render("comparison.html", found=found, gains=charts.intervals(gains, label), histograms=histograms)


class _Trial:
    """Stacks learn from the rows before the stopping rows, and are judged on those."""

    def __init__(self, examples: Examples, window: Log, split: Split, config: Config) -> None:
        first = int((~examples.stopping).sum())
        if not (examples.clicks[:first].any() and examples.clicks[first:].any()):
            raise InputError(
                f"Comparing signals takes clicks both before {split.stopping_from:%Y-%m-%d %H:%M:%S} UTC and "
                "between then and the holdout. Give a longer log."
            )
        self._config, self._earlier = config, examples.head(first, config.split.stopping_share)
        self._features = {name: column[first:] for name, column in examples.features.items()}
        rows = pl.concat(split.sampler.partitions(window, [HIT, *window.fields.context_ids]))
        rows = rows.filter(split.stops(rows))
        self._hit, self._cluster = rows[HIT].to_numpy(), clusters(rows)
        self._clicks, self._weight = ((rows[n] * rows[SAMPLE_WEIGHT]).to_numpy() for n in ("clicks", WEIGHT))

    def predict(self, roles: Mapping[str, Role]) -> Doubles:
        from clicklift.ranking.boosting import fit_stack  # reading a comparison should not import LightGBM

        fitted = fit_stack(self._earlier, roles, self._config.stack, self._config.seed)
        return fitted.stack.predict(self._features)

    def compare(self, new: Doubles, old: Doubles) -> Comparison:
        holdout = Holdout(
            hit=self._hit,
            cluster=self._cluster,
            clicks=self._clicks,
            weight=self._weight,
            candidate=new,
            champion=old,
        )
        found = evaluate(holdout, self._config.gate, self._config.seed)
        assert found.champion
        return found.champion

    def histogram(self, column: str) -> Histogram:
        values: Floats = self._features[column]
        known = np.isfinite(values)
        ends = np.quantile(values[known], [0.001, 0.999]) if known.any() else np.zeros(2)
        edges = np.linspace(ends[0], ends[1] if ends[1] > ends[0] else ends[0] + 1, _BINS + 1)
        clicks, non_clicks = (
            np.histogram(values[known].clip(edges[0], edges[-1]), edges, weights=amounts[known])[0].tolist()
            for amounts in (self._clicks, self._weight - self._clicks)
        )
        return Histogram(column=column, edges=edges.tolist(), clicks=clicks, non_clicks=non_clicks)


def _request_seconds(signal: Signal, rows: pl.DataFrame, log: Log) -> float:
    """The median time to encode a context and score 1,000 ads, encoded ahead as a catalogue's are."""
    ads = distinct(rows.select(log.fields.ad))[0].head(_CANDIDATES)
    encoded, ad = signal.encode_ads(ads), np.arange(_CANDIDATES) % ads.height
    times: list[float] = []
    for row in np.linspace(0, rows.height - 1, 1 + _TIMED_REQUESTS).astype(int).tolist():
        context, start = rows.slice(row, 1).select("timestamp", *log.fields.context), time.perf_counter()
        signal.score(signal.encode_contexts(context), encoded, np.zeros_like(ad), ad)
        times.append(time.perf_counter() - start)
        if sum(times[1:]) > _TIMING_SECONDS:
            break
    return float(np.median(times[1:]))  # the first loads kernels
