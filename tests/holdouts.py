"""Simulated holdouts whose true CTRs are known, for tests of evaluation and monitoring."""

import numpy as np
import polars as pl

from clicklift.evaluation.evaluate import Holdout

ADS_IN_A_HIT = 4


def ctr(logit):
    return 1 / (1 + np.exp(-logit))


class Traffic:
    """Rows whose logit is a base, plus what every model sees, plus what only text shows.

    Users have a part of their own that no model sees, and that the ads of their hits share.
    """

    def __init__(self, seed, hits=3000, users=None, unseen=0.0, impressions=1, sites=5):
        self.random = random = np.random.default_rng(seed)
        self.hit = np.repeat(np.arange(hits), ADS_IN_A_HIT)
        self.user = self.hit if users is None else random.integers(users, size=hits)[self.hit]
        self.site = random.integers(sites, size=hits)[self.hit]
        seen, text = random.normal(0, 0.6, (2, len(self.hit)))
        self.without_text, self.with_text = ctr(-2.85 + seen), ctr(-3 + seen + text)
        factor = 1 + unseen * random.choice([-1, 1], users or hits)[self.user]
        self.weight = np.full(len(self.hit), float(impressions))
        self.clicks = random.binomial(impressions, np.minimum(1, self.with_text * factor))

    def holdout(self, **changes):
        slices = {"site": pl.Series(self.site), "position": pl.Series(np.arange(len(self.hit)) % 4 + 1.0)}
        columns = {"hit": self.hit, "cluster": self.user, "clicks": self.clicks, "weight": self.weight}
        return Holdout(**{**columns, "candidate": self.with_text, "slices": slices, **changes})
