"""From stored sums to features: the one computation that training, batch scoring and serving share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from clicklift.arrays import Doubles, Floats, Ints, kernel
from clicklift.counters.definition import Definition
from clicklift.counters.steps import halvings

UNSEEN = -1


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
    settings = definition.settings
    features = np.zeros((len(definition.feature_names), len(now)), np.float32)
    rates, traffic_trend = halvings(settings), np.zeros(len(now))
    first = 0
    for counters in found:
        first = _derive(*counters, now, rates, settings.prior_clicks, traffic_trend, features, first)
    return features


@kernel
def _derive(
    steps: Ints,
    sums: Floats,
    rows: Ints,
    now: Ints,
    rates: Doubles,
    prior: float,
    traffic_trend: Doubles,
    out: Floats,
    first: int,
) -> int:
    """Fills `out` from row `first` and returns the next free row. Row 0 starts all traffic's features."""
    spans = len(rates)
    end = first + (2 * spans if first == 0 else spans + 2)
    decay, decayed_age, trend = np.empty(spans), -1, 0.0
    for i in range(len(rows)):
        row = rows[i]
        if row == UNSEEN or sums[row, spans] <= 0:
            continue
        if i > 0 and row == rows[i - 1] and now[i] == now[i - 1]:
            for feature in range(first, end):
                out[feature, i] = out[feature, i - 1]
        else:
            age = max(now[i] - steps[row], 0)
            if age != decayed_age:
                decayed_age = age
                for span in range(spans):
                    decay[span] = np.exp2(-age * rates[span])
            # Decayed as a logarithm, since weeks of idleness take the shortest sum below the smallest float.
            shortest, longest = np.float64(sums[row, spans]), np.float64(sums[row, 2 * spans - 1])
            trend = np.log(shortest / longest) - age * (rates[0] - rates[spans - 1]) * np.log(2.0)
            for span in range(spans):
                clicks = sums[row, span] * decay[span]
                if first == 0:
                    out[span, i] = clicks
                    out[spans + span, i] = sums[row, spans + span] * decay[span]
                else:
                    expected = sums[row, 2 * spans + span] * decay[span]
                    out[first + span, i] = np.log((clicks + prior) / (expected + prior))
            if first > 0:
                out[end - 2, i] = np.log(1.0 + longest * decay[spans - 1])
                out[end - 1, i] = trend - traffic_trend[i]
        if first == 0:
            traffic_trend[i] = trend
    return end
