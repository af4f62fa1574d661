"""From stored sums to features: the one computation that training, batch scoring and serving share."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from clicklift.arrays import Doubles, Floats, Ints, kernel
from clicklift.counters.definition import Definition
from clicklift.counters.settings import CounterSettings
from clicklift.counters.steps import halvings
from clicklift.prefetch import AHEAD, prefetch

UNSEEN = -1

_COMMON_AGES = 2048
_ROOT_HALF_BITS = 0x3F3504F3  # √½ as a float32


class Found(NamedTuple):
    """An entity's counters for some pairs: pair i has row `rows[i]` of `steps` and `sums`, or `UNSEEN`."""

    steps: Ints
    sums: Floats
    rows: Ints


def derive_features(definition: Definition, found: Iterable[Found], now: Ints) -> Floats:
    """An array of (features, pairs), from each entity's counters decayed to step `now[i]`, never backwards.

    All traffic gives its clicks and impressions. Every other entity gives, or zeros if it is unseen:

        lift         log((clicks + k) / (expected + k)), for each half-life
        impressions  log(1 + impressions) at the longest half-life
        trend        log(impressions at the shortest / at the longest), less the same of all traffic
    """
    features = np.empty((len(definition.feature_names), len(now)), np.float32)
    rates, decays = _decays(definition.settings)
    prior, traffic_trend = definition.settings.prior_clicks, np.zeros(len(now))
    first = 0
    for counters in found:
        first = _derive(*counters, now, rates, decays, prior, traffic_trend, features, first)
    return features


@cache
def _decays(settings: CounterSettings) -> tuple[Doubles, Doubles]:
    """The halvings in a step, and what is left of a sum at each of the common ages."""
    rates = halvings(settings)
    return rates, np.array([[2.0 ** (-age * rate) for rate in rates.tolist()] for age in range(_COMMON_AGES)])


@kernel
def _derive(
    steps: Ints,
    sums: Floats,
    rows: Ints,
    now: Ints,
    rates: Doubles,
    decays: Doubles,
    prior: float,
    traffic_trend: Doubles,
    out: Floats,
    first: int,
) -> int:
    """Fills `out` from row `first` and returns the next free row. Row 0 starts all traffic's features."""
    spans, width = len(rates), sums.shape[1]
    end = first + (2 * spans if first == 0 else spans + 2)
    differences = 0
    for i in range(len(rows)):
        differences |= (rows[i] ^ rows[0]) | (now[i] ^ now[0])
    count = len(rows) if differences else min(len(rows), 1)  # a request's pairs share their context
    # The trend decays as a logarithm, since idle weeks take the shortest sum below the smallest float.
    fading, trend_shift = (rates[0] - rates[spans - 1]) * np.log(2.0), np.zeros(count)
    for feature in range(first, end):
        _fill(out[feature, :count], np.float32(first > 0))
    for i in range(count):
        coming = rows[min(i + 2 * AHEAD, count - 1)]
        prefetch(steps, coming)
        prefetch(sums, coming * width)
        prefetch(sums, coming * width + width - 1)
        row = np.uint64(rows[i])  # unsigned indices spare numba's test for negative ones
        if rows[i] == UNSEEN or sums[row, spans] <= 0:
            continue
        age, decay = max(now[i] - steps[row], 0), 1.0
        for span in range(spans):
            decay = decays[age, span] if age < len(decays) else np.exp2(-age * rates[span])
            clicks = sums[row, span] * decay
            if first == 0:
                out[span, i], out[spans + span, i] = clicks, sums[row, spans + span] * decay
            else:
                out[first + span, i] = (clicks + prior) / (sums[row, 2 * spans + span] * decay + prior)
        shortest, longest = sums[row, spans], sums[row, 2 * spans - 1]
        if first == 0:
            traffic_trend[i] = _log(shortest / longest) - age * fading
        else:
            out[end - 2, i], out[end - 1, i] = 1.0 + longest * decay, shortest / longest
            trend_shift[i] = age * fading + traffic_trend[i]
    for feature in range(first, end):
        values = out[feature]
        if first > 0:
            for i in range(count):
                values[i] = _log(values[i])
        if first > 0 and feature == end - 1:
            for i in range(count):
                values[i] -= trend_shift[i]
        if count < len(rows):
            _fill(values, values[0])
    if first == 0 and count < len(rows):
        traffic_trend[:] = traffic_trend[0]
    return end


@kernel
def _fill(values: Floats, value: np.float32) -> None:
    """Unlike numba's assignment to a slice, this is vectorized."""
    for i in range(len(values)):
        values[i] = value


@kernel
def _log(value: np.float32) -> np.float32:
    """ln of a positive number, by ln m = 2 artanh((m - 1) / (m + 1)) on a mantissa m within √2 of 1.

    Unlike the C library's, it is vectorized and gives the same bits on every machine.
    """
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - _ROOT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
    t = s * s
    series = np.float32(2 / 3) + t * (np.float32(2 / 5) + t * (np.float32(2 / 7) + t * np.float32(2 / 9)))
    return np.float32(np.float32(exponent) * np.float32(np.log(2.0)) + s * (np.float32(2) + t * series))
