"""The true CTR of the simulated world. docs/simulator.md spells out the formula."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Ints
from clicklift.simulator.audience import (
    HOUR,
    IS_SEARCH,
    PROFILES,
    ROBOTS,
    SITE_NAMES,
    USER_PREFIX,
    Audience,
    drift_at,
)
from clicklift.simulator.lexicon import FAMILY, LANGUAGES, NONE, Meaning, lexicon
from clicklift.simulator.market import Market
from clicklift.simulator.settings import Drift

ROBOT_CTR = 0.25


class Contexts(NamedTuple):
    """All that the true CTR needs to know of n contexts."""

    meaning: Meaning
    time: Ints
    site: Ints
    profile: Ints
    is_bot: np.ndarray
    factor: Doubles
    vocabulary: Doubles


def numbered(prefix: str, ids: pl.Series) -> Ints:
    """The number in each of the simulator's ids; `NONE` in any other."""
    digits = ids.cast(pl.String).str.strip_prefix(prefix)
    number = digits.cast(pl.Int64, strict=False)
    is_ours = ids.cast(pl.String).str.starts_with(prefix) & (number >= 0)
    return pl.select(pl.when(is_ours).then(number).otherwise(NONE)).to_series().to_numpy()


class Truth:
    """The hidden effects. A table's last entry serves unknown sites, users and topics."""

    def __init__(self, market: Market, audience: Audience, seed: int) -> None:
        words, rng = lexicon(), np.random.default_rng([seed, 4])
        self._market, self._users = market, audience.users
        products, sites, categories = len(words.category), len(SITE_NAMES), len(words.categories)

        # Not symmetric, and of full rank: no small embedding holds it exactly.
        family = np.arange(products) // FAMILY
        related = (words.category[:, None] == words.category) * rng.uniform(0.1, 0.4, (products, products))
        related += (family[:, None] == family) * rng.uniform(0.1, 0.4, (products, products))
        np.fill_diagonal(related, 1)
        understood = 0.2 + 0.8 * np.eye(len(LANGUAGES))
        self._relevance = np.pad(np.kron(understood, related), ((0, 1), (0, 0)))
        self._reputation = np.pad(
            rng.normal(0, 0.2, (len(related) * len(LANGUAGES), words.brands.shape[1])), (0, 1)
        )

        self._site = np.append(np.where(IS_SEARCH, 0.2, -0.4) + rng.normal(0, 0.15, sites), 0)
        self._site_category = np.pad(rng.normal(0, 0.15, (sites, categories)), ((0, 1), (0, 0)))
        self._decay = np.append(np.where(IS_SEARCH, 0.7, 0.4) + rng.uniform(-0.1, 0.1, sites), 0.6)
        self._user = np.append(rng.normal(0, 0.35, PROFILES), 0)
        self._thrift = np.append(rng.normal(0, 0.3, PROFILES), 0)
        self._interest = np.append(words.category[audience.favourite], NONE)

    def read(self, rows: pl.DataFrame, drifts: Sequence[Drift]) -> Contexts:
        """From `timestamp`, `query`, `user_id` and `site` alone."""
        time = rows["timestamp"].dt.epoch("us").to_numpy()
        names = rows["site"].cast(pl.String).cast(pl.Enum(SITE_NAMES), strict=False)
        site = names.to_physical().cast(pl.Int64).fill_null(NONE).to_numpy()
        user = numbered(USER_PREFIX, rows["user_id"])
        profile = np.where(user == NONE, NONE, user % PROFILES)
        is_bot = (user >= self._users) & (user < self._users + ROBOTS)
        return Contexts(
            lexicon().read(rows["query"]), time, site, profile, is_bot, *drift_at(drifts, time, site)
        )

    def match(self, contexts: Contexts, hit: Ints, ad: Ints) -> Doubles:
        """The part of the logit that says how well each ad suits the text of context `hit`."""
        market, text = self._market, contexts.meaning.take(hit)
        topic, offered, brand = market.topic[ad], market.attributes[ad], market.brand[ad]
        relevance = np.maximum(
            self._relevance[text.topic, topic], 0.6 * self._relevance[text.side_topic, topic]
        )
        detail = (
            0.5 * np.bitwise_count(offered & text.attributes)
            - 0.7 * (offered & text.facets & ~text.attributes != 0)
            + np.where(text.brand == brand, 0.8, -0.4) * (text.brand != NONE)
            + 0.2 * (text.word == market.word[ad])
            + lexicon().intent_effect[text.intent]
            + self._reputation[text.topic, brand]
        )
        return relevance * (3.5 + detail)

    def ctr(self, contexts: Contexts, hit: Ints, ad: Ints, position: Ints, match: Doubles) -> Doubles:
        market, site, profile = self._market, contexts.site[hit], contexts.profile[hit]
        category = market.category[ad]
        hour = 0.15 * np.cos(2 * np.pi * (contexts.time / HOUR - 20) / 24)
        weekend = 0.1 * ((contexts.time // (24 * HOUR) + 3) % 7 >= 5)  # day 0 was a Thursday
        logit = (
            -6.3
            + match
            + market.appeal[ad] * (1 - 2 * contexts.vocabulary[hit])
            + market.quality[ad]
            + self._user[profile]
            + self._thrift[profile] * market.is_bargain[ad]
            + 0.3 * (self._interest[profile] == category)
            + self._site[site]
            + self._site_category[site, category]
            + (hour + weekend)[hit]
        )
        human = contexts.factor[hit] * position ** -self._decay[site] / (1 + np.exp(-logit))
        return np.where(contexts.is_bot[hit], ROBOT_CTR, human.clip(max=1))
