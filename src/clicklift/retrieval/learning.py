"""Fits the retrieval score, Σ wd[i] q[i] a[i] + Σ ws[j] a[j] + Σ wb[k] q[k], and drops its third sum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack

from clicklift.arrays import Doubles, Floats, Ints
from clicklift.ranking.features import Features
from clicklift.retrieval.regression import Block, fit_logistic
from clicklift.retrieval.terms import Terms
from clicklift.retrieval.weights import Curve, Weights
from clicklift.text.sparse import Sparse

_KNOTS = 8
_MOST_CODES = 64  # a feature with no more distinct values has a knot at each, as a category needs
_LOOSE = 0.01
_CLICK_WORTH = 4  # a floor may lose 1% of the clicks for every 4% of the ads that it removes


@dataclass(frozen=True)
class Penalties:
    """Of L2, against a likelihood in which one click counts 1."""

    match: float
    wording: float
    curves: float
    context: float


ON_CLICKS = Penalties(match=0.3, wording=3, curves=30, context=3)
ON_PREDICTIONS = Penalties(match=0.03, wording=1, curves=3, context=0.1)


@dataclass(frozen=True)
class TermPairs:
    """Pair i is context `context[i]` with ad `ad[i]`; each side has a `Sparse` for each of its texts."""

    terms: Terms
    contexts: list[Sparse]
    ads: list[Sparse]
    context: Ints
    ad: Ints

    @cached_property
    def shared(self) -> csr_array:
        """q[i] × a[i] of each pair, in the order of `Weights.match`. Unknown words are left out."""
        parts = []
        for query in self.context_matrices:
            query.sort_indices()
            for text in self.ad_matrices:
                products = text[self.ad]
                owners = self.context.repeat(np.diff(products.indptr))
                if products.nnz:
                    products.data = products.data * query[owners, products.indices]
                products.eliminate_zeros()
                parts.append(products)
        return hstack(parts, "csr")

    @cached_property
    def context_matrices(self) -> list[csr_array]:
        return [self._matrix(vectors) for vectors in self.contexts]

    @cached_property
    def ad_matrices(self) -> list[csr_array]:
        return [self._matrix(vectors) for vectors in self.ads]

    def matches(self, weights: Weights) -> Doubles:
        """The first sum, for each pair that shares a word; NaN for the others."""
        return np.where(np.diff(self.shared.indptr) > 0, self.shared @ weights.match.ravel(), np.nan)

    def _matrix(self, vectors: Sparse) -> csr_array:
        keys, values, offsets = self.terms.vocabulary.known(vectors)
        return csr_array((values.astype(np.float64), keys, offsets), (len(offsets) - 1, self.terms.width))


@dataclass(frozen=True)
class Examples:
    pairs: TermPairs
    clicks: Doubles  # or the stack's CTRs
    weight: Doubles
    ad_features: Features
    ad_rows: Ints  # each pair's place in `ad_features`
    bias: Block  # what else shifts the CTR of a pair, and is dropped with the context's terms
    penalties: Penalties


def fit_weights(examples: Examples, static: bool = True) -> Weights:
    """A word's weight in `match` is one that all share plus its own, so a rare word keeps the cosine."""
    pairs, penalties = examples.pairs, examples.penalties
    shape = (len(pairs.contexts), len(pairs.ads), pairs.terms.width)
    shared = pairs.shared
    cosines = csr_array(
        (shared.data.copy(), shared.indices // shape[2], shared.indptr.copy()),
        (shared.shape[0], shape[0] * shape[1]),
    )
    cosines.sum_duplicates()
    blocks = [
        Block(shared, penalties.match),
        Block(cosines, _LOOSE),
        Block(hstack(pairs.context_matrices, "csr"), penalties.context, pairs.context),
        examples.bias,
    ]
    knots = {name: knots_of(values) for name, values in examples.ad_features.items()} if static else {}
    if static:
        blocks.append(Block(hstack(pairs.ad_matrices, "csr"), penalties.wording, pairs.ad))
        blocks.append(Block(hats(examples.ad_features, knots), penalties.curves, examples.ad_rows))
    own, common, _, _, *quality = fit_logistic(blocks, examples.clicks, examples.weight)
    match = own.reshape(shape) + common.reshape(*shape[:2], 1)
    if not static:
        return Weights(match.astype(np.float32), np.zeros(shape[1:], np.float32), {})
    heights = np.split(quality[1], np.cumsum([len(at) + 1 for at in knots.values()])[:-1])
    curves = {
        name: Curve(knots=at.tolist(), heights=found[:-1].tolist(), missing=found[-1])
        for (name, at), found in zip(knots.items(), heights, strict=True)
    }
    return Weights(match.astype(np.float32), quality[0].reshape(shape[1:]).astype(np.float32), curves)


def fit_slope(cosines: Floats, static: Floats, context: Ints, ctrs: Doubles) -> float:
    """How many units of the static score one of DSSM's cosine is worth, among the ads of one context."""
    if not len(context):
        return 1.0
    sides = np.column_stack([cosines - cosines.mean(), static - static.mean()])
    blocks = [Block(csr_array(sides), _LOOSE), one_hot(context, _LOOSE)]
    (of_cosine, of_static), _ = fit_logistic(blocks, ctrs, np.ones(len(ctrs)))
    return float(max(of_cosine, 0) / max(of_static, 0.1))


def relevance_floor(clicked: Doubles, random: Doubles) -> float | None:
    """The relevance below which random pairs are many and clicked pairs few; None if there is no such one.

    By Neyman and Pearson, that is where clicked pairs become `_CLICK_WORTH` times rarer than random ones.
    Where ads are clicked whatever their text, as news is, there is no floor. NaN is left out.

    >>> relevance_floor(np.linspace(0.7, 1, 100), np.linspace(-0.2, 0.5, 100))
    0.5
    >>> relevance_floor(np.linspace(0, 1, 100), np.linspace(0, 1, 100)) is None
    True
    """
    clicked, random = np.sort(clicked[~np.isnan(clicked)]), np.sort(random[~np.isnan(random)])
    if not len(clicked) or not len(random):
        return None
    lost = (clicked.searchsorted(random) + 1) / len(clicked)  # one more, so that a few clicks set no floor
    gains = random.searchsorted(random) / len(random) - _CLICK_WORTH * lost
    return float(random[gains.argmax()]) if gains.max() > 0.05 else None


def one_hot(rows: Ints, penalty: float) -> Block:
    return Block(eye_array(rows.max() + 1, format="csr"), penalty, rows)


def knots_of(values: Floats) -> Doubles:
    """Each distinct value if they are few, and else quantiles that reach far into both tails."""
    known = values[np.isfinite(values)].astype(np.float64)
    distinct = np.unique(known)
    if len(distinct) <= _MOST_CODES:
        return distinct if len(distinct) else np.zeros(1)
    return np.unique(np.quantile(distinct, [0.005, 0.05, *np.linspace(0.2, 0.8, _KNOTS - 4), 0.95, 0.995]))


def hats(features: Features, knots: dict[str, Doubles]) -> csr_array:
    """The columns whose coefficients are each `Curve`'s heights, and then its value for a missing one."""
    columns, shares, first = [], [], 0
    for name, at in knots.items():
        place = np.interp(features[name], at, np.arange(len(at)))
        place[np.isnan(features[name])] = len(at)
        below = place.astype(np.int32)
        columns += [first + below, first + np.minimum(below + 1, len(at))]
        shares += [1 - (place - below), place - below]
        first += len(at) + 1
    rows = len(columns[0])
    starts = np.arange(rows + 1) * len(columns)
    matrix = csr_array(
        (np.column_stack(shares).ravel(), np.column_stack(columns).ravel(), starts), (rows, first)
    )
    matrix.eliminate_zeros()
    return matrix
