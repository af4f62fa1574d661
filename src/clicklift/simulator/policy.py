"""The simulated system in production: which ads it shows for a context, and in what order."""

import numpy as np

from clicklift.arrays import Doubles, Ints
from clicklift.simulator.audience import days
from clicklift.simulator.lexicon import FAMILY, lexicon
from clicklift.simulator.market import Market
from clicklift.simulator.truth import Contexts, Truth

_EXACT, _RELATED, _RANDOM = 5, 2, 1  # ads fetched for a hit, by how their product is chosen


def show(
    rng: np.random.Generator, market: Market, truth: Truth, contexts: Contexts
) -> tuple[Ints, Ints, Ints, Doubles]:
    """The hit, ad, position and `Truth.match` of each ad shown, by hit and position.

    It ranks the fetched ads that are running by a noisy guess at their revenue, and fills 3 to 5 slots.
    """
    hits, products = len(contexts.time), len(lexicon().category)
    language, product = np.divmod(contexts.meaning.topic[:, None], products)
    place = np.zeros(products, np.int64)
    place[market.sold] = np.arange(len(market.sold))
    relative = place[product] // FAMILY * FAMILY + rng.integers(FAMILY, size=(hits, _RELATED))
    fetched = [
        product.repeat(_EXACT, axis=1),
        market.sold[relative.clip(max=len(market.sold) - 1)],
        rng.choice(market.sold, (hits, _RANDOM)),
    ]
    ads = np.sort(market.draw_ads(rng, language * products + np.hstack(fetched)), axis=1)
    usable = market.is_running(ads, days(contexts.time)[:, None]) & (np.diff(ads, axis=1, prepend=-1) != 0)

    match = truth.match(contexts, np.arange(hits)[:, None], ads)
    guess = (
        0.7 * match
        + 0.5 * market.quality[ads]
        + 0.5 * np.log(market.bid[ads])
        + rng.normal(0, 0.8, ads.shape)
    )
    order = np.argsort(np.where(usable, -guess, np.inf), axis=1)
    depth = np.minimum(rng.integers(3, 6, hits), usable.sum(axis=1))
    hit, slot = np.nonzero(np.arange(ads.shape[1]) < depth[:, None])
    return hit, ads[hit, order[hit, slot]], slot + 1, match[hit, order[hit, slot]]
