"""Where the trees start from: all traffic's recent CTR, and a linear term for each numeric feature."""

from functools import cached_property

import numpy as np
from pydantic import BaseModel

from clicklift.arrays import Doubles, Floats, kernel
from clicklift.ranking.features import Features

_PRIOR_CLICKS = 100


class Term(BaseModel):
    """`slope × (x − centre)`, where x is the feature cut to its bounds, or the log of that. 0 for NaN."""

    low: float
    high: float
    log: bool
    centre: float = 0
    slope: float = 1

    def apply(self, values: Floats) -> Doubles:
        return _sum_terms(np.array([values], np.float32), np.array([self.numbers]))

    @property
    def numbers(self) -> tuple[float, ...]:
        return self.low, self.high, float(self.log), self.centre, self.slope


class Offset(BaseModel):
    """The logit of all traffic's recent CTR, smoothed towards the training rows' CTR, plus linear terms.

    As an offset rather than a feature, that CTR follows a shift of all traffic to levels no tree has seen.
    """

    base_ctr: float
    clicks: str  # the two counter features, of one half-life
    impressions: str
    bias: float = 0
    terms: dict[str, Term] = {}

    def logits(self, features: Features) -> Doubles:
        clicks = features[self.clicks].astype(np.float64)
        non_clicks = np.maximum(features[self.impressions] - clicks, 0)
        logits = np.log((clicks + _PRIOR_CLICKS) / (non_clicks + _PRIOR_CLICKS * (1 / self.base_ctr - 1)))
        if self.terms:
            logits += _sum_terms(np.array([features[name] for name in self.terms], np.float32), self._table)
        return logits + self.bias

    def parts(self, features: Features) -> dict[str, Doubles]:
        """What each feature's term adds to `logits`."""
        return {name: term.apply(features[name]) for name, term in self.terms.items()}

    @cached_property
    def _table(self) -> Doubles:
        return np.array([term.numbers for term in self.terms.values()])


@kernel
def _sum_terms(columns: Floats, terms: Doubles) -> Doubles:
    sums = np.zeros(columns.shape[1])
    for row in range(len(terms)):
        low, high, log, centre, slope = terms[row]
        values = columns[row]
        if log:
            last, term = np.float32(np.nan), 0.0  # in a request, the position and the depth are constant
            for i in range(len(sums)):
                if values[i] != last:
                    last = values[i]
                    term = 0.0 if np.isnan(last) else slope * (np.log(min(max(last, low), high)) - centre)
                sums[i] += term
        else:
            for i in range(len(sums)):
                sums[i] += 0.0 if np.isnan(values[i]) else slope * (min(max(values[i], low), high) - centre)
    return sums
