"""The simulated advertisers' side: which products are sold, their ads, and when those run."""

from functools import cached_property

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Ints
from clicklift.simulator.lexicon import FAMILY, LANGUAGES, NONE, lexicon, say

LANGUAGE_SHARES = (0.55, 0.25, 0.20)
AD_PREFIX = "ad"

_ADS_PER_PRODUCT = 30  # a small catalogue sells fewer products, so that every context has relevant ads


def skewed(rng: np.random.Generator, limit: int | Ints, size: int | tuple[int, ...], power: int = 2) -> Ints:
    """Long-tailed numbers below `limit`: the first 1% of them get 0.01 ** (1 / power) of the draws."""
    return (rng.random(size) ** power * limit).astype(np.int64)


def named(prefix: str, numbers: Ints) -> pl.Series:
    return prefix + pl.Series(numbers).cast(pl.String)


class Market:
    """Arrays over the ads. A *topic* is a product in a language; each campaign has one."""

    def __init__(self, ads: int, seed: int) -> None:
        words, rng = lexicon(), np.random.default_rng([seed, 0])
        self._seed, self.size, products = seed, ads, len(words.category)

        families = rng.permutation(products // FAMILY)
        self.sold = (families[:, None] * FAMILY + np.arange(FAMILY)).ravel()[
            : max(1, ads // _ADS_PER_PRODUCT)
        ]
        popularity = 1 / (rng.permutation(len(self.sold)) + 10)
        self._popularity = popularity / popularity.sum()

        # The first campaigns, and their first ads, cover every topic and never pause.
        covered = (np.arange(len(LANGUAGES))[:, None] * products + self.sold).ravel()
        more = max(0, ads // 4 - len(covered))
        drawn = rng.choice(len(LANGUAGES), more, p=LANGUAGE_SHARES) * products + self.draw_products(rng, more)
        topics = np.concatenate([covered, drawn])
        self.campaign = np.concatenate(
            [np.arange(len(topics)), rng.integers(len(topics), size=ads - len(topics))]
        )
        self.topic = topics[self.campaign]
        self.language, self.product = np.divmod(self.topic, products)
        self.category = words.category[self.product]

        categories = len(words.categories)
        seller = skewed(rng, max(4, ads // (40 * categories)), len(topics))[self.campaign]
        self.advertiser = seller * categories + self.category
        self.brand = self.category * words.brands_per_category + seller % words.brands_per_category
        self.word = say(rng, words.products, self.language, self.product)
        self._attributes = words.draw_attributes(rng, self.product, (0.9, 0.6))
        self.attributes = np.where(self._attributes == NONE, 0, 1 << self._attributes.clip(0)).sum(axis=0)

        phrases = len(words.appeal)
        self._phrase = rng.integers(phrases, size=ads)
        self._extra = (self._phrase + rng.integers(1, phrases, ads)) % phrases
        self.appeal = words.appeal[self._phrase] + 0.4 * words.appeal[self._extra]
        self.is_bargain = words.is_bargain[self._phrase]
        self.quality = (
            rng.normal(0, 0.25, ads)
            + rng.normal(0, 0.15, len(topics))[self.campaign]
            + rng.normal(0, 0.2, self.advertiser.max() + 1)[self.advertiser]
        )
        log_bid = (
            rng.normal(-0.7, 0.5, categories)[self.category] + rng.normal(0, 0.3, len(topics))[self.campaign]
        )
        self.bid = np.exp(log_bid + rng.normal(0, 0.15, ads)).round(2).clip(0.01)

        # In days from the usual start. After its launch an ad runs for 3/4 of each cycle.
        self._launch = np.where(rng.random(ads) < 0.3, rng.exponential(21, ads), rng.uniform(-400, -100, ads))
        self._cycle = rng.uniform(10, 60, ads)
        self._launch[: len(covered)], self._cycle[: len(covered)] = -1e6, 1e7

        self._by_topic = np.argsort(self.topic, kind="stable")
        self._count = np.bincount(self.topic, minlength=len(LANGUAGES) * products)
        self._first = self._count.cumsum() - self._count

    def draw_products(self, rng: np.random.Generator, size: int) -> Ints:
        return rng.choice(self.sold, size, p=self._popularity)

    def draw_ads(self, rng: np.random.Generator, topic: Ints) -> Ints:
        """An ad of each topic. Budgets are long-tailed, so a few ads come up often."""
        return self._by_topic[self._first[topic] + skewed(rng, self._count[topic], topic.shape)]

    def is_running(self, ad: Ints, day: Doubles | float) -> np.ndarray:
        cycles = (day - self._launch[ad]) / self._cycle[ad]
        return (cycles >= 0) & (cycles - np.floor(cycles) < 0.75)

    @cached_property
    def catalogue(self) -> pl.DataFrame:
        words, rng, language = lexicon(), np.random.default_rng([self._seed, 1]), self.language
        shared = {
            "brand": say(rng, words.brands, language, self.brand),
            "first": say(rng, words.attributes, language, self._attributes[0]),
        }
        title = {
            "product": self.word,
            "second": say(rng, words.attributes, language, self._attributes[1]),
            "phrase": say(rng, words.phrases, language, self._phrase),
        }
        description = {
            "product": say(rng, words.products, language, self.product),
            "extra": say(rng, words.phrases, language, self._extra),
        }
        return pl.DataFrame(
            {
                "ad_id": named(AD_PREFIX, np.arange(self.size)),
                "title": words.write(rng, "title", language, 1, **shared, **title),
                "description": words.write(rng, "description", language, 1, **shared, **description),
                "campaign_id": named("c", self.campaign),
                "advertiser_id": named("adv", self.advertiser),
                "bid": self.bid,
                "category": pl.Series(words.categories).gather(self.category),
            }
        )
