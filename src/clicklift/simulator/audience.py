"""The simulated visitors' side: who comes when, to which site, and what they search for or read."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Ints
from clicklift.simulator.lexicon import LANGUAGES, NONE, TYPOS, lexicon, say
from clicklift.simulator.market import LANGUAGE_SHARES, Market, named, skewed
from clicklift.simulator.settings import SITES, START, Drift

USER_PREFIX = "u"
PROFILES = 65_521
"""User n has the tastes of profile n % PROFILES, so that users cost no memory."""
ROBOTS = 20
"""Their numbers follow the last user's."""
HOUR = 3_600_000_000
"""In microseconds, the unit of all times here."""

SITE_NAMES = pl.Series("site", [site.name for site in SITES])
SITE_LANGUAGE = np.array([LANGUAGES.index(site.language) for site in SITES])
IS_SEARCH = np.array([site.is_search for site in SITES])

_SENTENCES = 4  # of a page; the last but one strays to another product


def days(time: Ints) -> Doubles:
    """Days since the usual start."""
    return (time / HOUR - START.timestamp() / 3600) / 24


def drift_at(drifts: Sequence[Drift], time: Ints, site: Ints) -> tuple[Doubles, Doubles]:
    """The CTR factor (their product) and the vocabulary drift (their largest) in force for each context."""
    factor, vocabulary = np.ones(len(time)), np.zeros(len(time))
    for drift in drifts:
        applies = time >= round(drift.start.timestamp() * 1e6)
        if drift.site is not None:
            applies &= site == SITE_NAMES.index_of(drift.site)
        factor[applies] *= drift.factor
        vocabulary[applies] = vocabulary[applies].clip(drift.vocabulary)
    return factor, vocabulary


def arrival_times(quantiles: Doubles, start: int, end: int) -> Ints:
    """The times by which those shares of a period's traffic have come. It peaks daily at 15:00 UTC."""
    grid = np.linspace(0, end - start, 2 + min((end - start) // HOUR, 100_000))
    rate = 1 + 0.5 * np.cos(2 * np.pi * ((start + grid[1:]) / HOUR - 15) / 24)
    offsets = np.interp(quantiles, np.append(0, rate.cumsum()) / rate.sum(), grid)
    return (start + offsets.astype(np.int64)).clip(max=end - 1)


class Audience:
    """Draws contexts. Queries are written afresh; pages come from a fixed stock, and so recur."""

    def __init__(self, market: Market, users: int, seed: int) -> None:
        rng = np.random.default_rng([seed, 2])
        self._market, self._seed, self.users = market, seed, users
        self._language = rng.choice(len(LANGUAGES), PROFILES, p=LANGUAGE_SHARES)
        self.favourite = market.draw_products(rng, PROFILES)
        self._pages_per_site = int(np.clip(market.size // 20, 150, 20_000))

    def draw(
        self, rng: np.random.Generator, time: Ints, drifts: Sequence[Drift], robots: float
    ) -> pl.DataFrame:
        """A context for each time; about that share of them are robots'."""
        size = len(time)
        is_bot = rng.random(size) < robots
        user = np.where(is_bot, self.users + rng.integers(ROBOTS, size=size), skewed(rng, self.users, size))
        profile = user % PROFILES
        # Sites are listed by language, and the shares of each language add up to 1.
        bounds = np.cumsum([site.share for site in SITES]).round(6)
        site = np.searchsorted(bounds, self._language[profile] + rng.random(size), "right")
        is_new = rng.random(size) < drift_at(drifts, time, site)[1]

        searches = IS_SEARCH[site]
        product = np.where(
            rng.random(size) < 0.2, self.favourite[profile], self._market.draw_products(rng, size)
        )
        queries = _queries(rng, SITE_LANGUAGE[site[searches]], product[searches], is_new[searches])
        shelf = is_new * (~IS_SEARCH).sum() + (~IS_SEARCH).cumsum()[site] - 1
        page = shelf * self._pages_per_site + skewed(rng, self._pages_per_site, size, power=3)
        text = np.where(searches, len(self._pages) + searches.cumsum() - 1, page)
        return pl.DataFrame(
            {
                "timestamp": pl.Series(time).cast(pl.Datetime("us", "UTC")),
                "hit_id": named("h", rng.integers(10**18, 9 * 10**18, size)),
                "query": pl.concat([self._pages, queries]).gather(text),
                "user_id": named(USER_PREFIX, user),
                "site": SITE_NAMES.gather(site),
                "is_bot": is_bot,
            }
        )

    @cached_property
    def _pages(self) -> pl.Series:
        """Every contextual site's pages, then the same pages in new words."""
        words, versions = lexicon(), []
        language = np.repeat(SITE_LANGUAGE[~IS_SEARCH], self._pages_per_site * _SENTENCES)
        pages = len(language) // _SENTENCES
        for names in words.products, words.new_words:
            rng = np.random.default_rng([self._seed, 3])
            subject = self._market.draw_products(rng, pages)
            product = subject.repeat(_SENTENCES)
            attribute = words.draw_attributes(rng, subject, (0.6, 0))[0].repeat(_SENTENCES)
            brand = _brands(rng, subject, 0.3).repeat(_SENTENCES)
            stray = slice(_SENTENCES - 2, None, _SENTENCES)
            product[stray], attribute[stray], brand[stray] = (
                self._market.draw_products(rng, pages),
                NONE,
                NONE,
            )
            versions.append(
                words.write(
                    rng,
                    "sentence",
                    language,
                    _SENTENCES,
                    product=say(rng, names, language, product),
                    first=say(rng, words.attributes, language, attribute),
                    brand=say(rng, words.brands, language, brand),
                )
            )
        return pl.concat(versions)


def _brands(rng: np.random.Generator, product: Ints, share: float) -> Ints:
    words = lexicon()
    brand = words.category[product] * words.brands_per_category + skewed(
        rng, words.brands_per_category, len(product)
    )
    return np.where(rng.random(len(product)) < share, brand, NONE)


def _queries(rng: np.random.Generator, language: Ints, product: Ints, is_new: np.ndarray) -> pl.Series:
    words, size = lexicon(), len(product)
    word = say(rng, words.products, language, product)
    word = np.where(rng.random(size) < 0.08, words.typos[word, skewed(rng, TYPOS, size)], word)
    first, second = words.draw_attributes(rng, product, (0.5, 0.2))
    intent = np.where(rng.random(size) < 0.4, skewed(rng, len(words.intent_effect) - 1, size), NONE)
    return words.write(
        rng,
        "query",
        language,
        product=np.where(is_new, say(rng, words.new_words, language, product), word),
        first=say(rng, words.attributes, language, first),
        second=say(rng, words.attributes, language, second),
        brand=say(rng, words.brands, language, _brands(rng, product, 0.15)),
        intent=say(rng, words.intents, language, intent),
    ).str.to_lowercase()
