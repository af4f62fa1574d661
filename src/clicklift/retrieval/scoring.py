"""The stack's CTR for pairs that were never shown, as ranking would compare them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Ints
from clicklift.data.log import microseconds
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Batch, Counters, Side
from clicklift.signals.protocol import Signal

PAIRS_AT_ONCE = 50_000


def cheap_signals(bundle: Bundle) -> dict[str, Signal]:
    return {name: signal for name, signal in bundle.signals.items() if not signal.costly}


@dataclass(frozen=True)
class Scorer:
    """Of a bundle with a pair model, it uses the first phase, which is what meets every retrieved ad."""

    bundle: Bundle
    ads: Side

    @classmethod
    def of(cls, bundle: Bundle, ads: pl.DataFrame) -> Self:
        return cls(bundle, bundle.schema.encode_ads(ads, cheap_signals(bundle)))

    def encode(self, contexts: pl.DataFrame) -> Side:
        return self.bundle.schema.encode_contexts(contexts, cheap_signals(self.bundle))

    def ctrs(
        self, contexts: pl.DataFrame, encoded: Side, context: Ints, ad: Ints, counters: Counters
    ) -> Doubles:
        """In the default slot, and with the caller's numbers for a pair missing."""
        schema = self.bundle.schema
        slot = {
            name: np.full(len(ad), schema.defaults.get(name, np.nan)) for name in schema.fields.pair_numeric
        }
        own = schema.encode_own(pl.DataFrame(slot))
        batch = Batch(encoded, self.ads, own, context, ad, microseconds(contexts))
        stack = self.bundle.first_stack or self.bundle.stack
        return stack.predict(schema.features(batch, counters, cheap_signals(self.bundle)))
