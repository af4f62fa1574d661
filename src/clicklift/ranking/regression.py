"""Fits the stack's offset: a ridge logistic regression on top of all traffic's CTR.

Trees need many clicks to draw a smooth slope, and on a small log they find mostly noise.
"""

from collections.abc import Mapping
from datetime import timedelta

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import lsq_linear

from clicklift.arrays import Doubles, Floats
from clicklift.ranking.examples import Examples, Role
from clicklift.ranking.offset import Offset, Term
from clicklift.ranking.stack import sigmoid

_MAX_ROWS = 100_000
_TAIL = 0.001  # the share of a feature's values that its bounds cut off, at each end
_RIDGE = 200.0  # on a standardized feature; as strong as about this many clicks
_WEAK_RIDGE = 4.0
_STRONG_FEATURES = ("position", "depth")
_NEWTON_STEPS = 25


def fit_offset(examples: Examples, roles: Mapping[str, Role], chosen: NDArray[np.bool_], seed: int) -> Offset:
    """Learns from the `chosen` rows."""
    rows = np.flatnonzero(chosen)
    share = min(1, _MAX_ROWS / len(rows))
    rows = rows[np.random.default_rng(seed).random(len(rows)) < share]
    traffic = _traffic_offset(examples)
    terms = {
        name: term
        for name, role in roles.items()
        if role.linear
        and (term := _standardizing(examples.features[name][rows], name in examples.schema.fields.numeric))
    }
    columns = np.ones((len(terms) + 1, len(rows)), np.float32)
    for column, (name, term) in zip(columns, terms.items(), strict=False):
        column[:] = term.apply(examples.features[name][rows])
    *slopes, bias = _newton(
        columns,
        traffic.logits(examples.features)[rows],
        examples.ctr[rows],
        examples.evidence[rows] / share,
        ridge=np.array([*(_WEAK_RIDGE if name in _STRONG_FEATURES else _RIDGE for name in terms), 1.0]),
        direction=np.array([*(roles[name].direction for name in terms), 0]),
    ).tolist()
    fitted = {
        name: term.model_copy(update={"slope": term.slope * slope})
        for (name, term), slope in zip(terms.items(), slopes, strict=True)
        if abs(slope) > 1e-6
    }
    return traffic.model_copy(update={"bias": bias, "terms": fitted})


def _standardizing(values: Floats, may_log: bool) -> Term | None:
    """The term with mean 0 and variance 1, if the values vary. Positions and prices act by their logs."""
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], method="nearest").tolist()
    if low == high:
        return None
    term = Term(low=low, high=high, log=may_log and low > 0)
    raw = term.apply(values)
    return term.model_copy(update={"centre": float(raw.mean()), "slope": float(1 / raw.std())})


def _newton(
    columns: Floats, start: Doubles, ctr: Doubles, weight: Doubles, ridge: Doubles, direction: Doubles
) -> Doubles:
    """The coefficients of least penalized log loss, among those whose signs agree with `direction`."""
    low, high = np.where(direction > 0, 0, -np.inf), np.where(direction < 0, 0, np.inf)

    def fit_of(slopes: Doubles) -> tuple[float, Doubles]:
        logits = start + slopes.astype(np.float32) @ columns
        loss = weight @ (np.logaddexp(0, logits) - ctr * logits) + ridge @ slopes**2 / 2
        return float(loss), sigmoid(logits)

    slopes = np.zeros(len(columns))
    loss, predicted = fit_of(slopes)
    for _ in range(_NEWTON_STEPS):
        gradient = columns @ (weight * (predicted - ctr)).astype(np.float32) + ridge * slopes
        scaled = columns * np.sqrt(weight * predicted * (1 - predicted)).astype(np.float32)
        curvature = (scaled @ scaled.T).astype(np.float64)
        # The relative part outweighs single precision's rounding where two columns are equal.
        root = np.linalg.cholesky(curvature + np.diag(ridge + 1e-4 * curvature.diagonal()))
        step = lsq_linear(root.T, -np.linalg.solve(root, gradient), (low - slopes, high - slopes), "bvls").x
        while -gradient @ step > 0.05 and (tried := fit_of(slopes + step))[0] > loss:
            step /= 2
        slopes = np.clip(slopes + step, low, high)
        if -gradient @ step <= 0.05:
            break
        loss, predicted = tried
    return slopes


def _traffic_offset(examples: Examples) -> Offset:
    """On the shortest half-life of a day or more.

    A shorter one follows the hour of day, and would be stuck at one hour whenever counters are stale.
    """
    definition = examples.schema.counters
    half_lives, names = definition.settings.half_lives, definition.feature_names
    place = min(sum(half_life < timedelta(days=1) for half_life in half_lives), len(half_lives) - 1)
    return Offset(
        base_ctr=examples.base_ctr,
        clicks=names[definition.traffic_clicks][place],
        impressions=names[definition.traffic_impressions][place],
    )
