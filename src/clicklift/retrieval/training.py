"""From a fitted stack and the rows before the holdout to its retriever."""

from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_lowercase
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from clicklift.arrays import Doubles, Floats, Ints
from clicklift.counters.definition import TRAFFIC, Definition
from clicklift.data.fields import HIT, ROW, WEIGHT, Fields
from clicklift.data.log import Log
from clicklift.data.pairs import distinct
from clicklift.data.sampling import SAMPLE_WEIGHT, Sampler
from clicklift.data.split import Split
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.features import Features, Side
from clicklift.retrieval import learning
from clicklift.retrieval.learning import Examples, TermPairs, fit_weights, relevance_floor
from clicklift.retrieval.regression import Block
from clicklift.retrieval.retriever import DSSM, NeighbourRule, Retriever
from clicklift.retrieval.scoring import PAIRS_AT_ONCE, Scorer, cheap_signals
from clicklift.retrieval.terms import Lexicon, Terms
from clicklift.retrieval.weights import DISTILLED, LEARNED, WITHOUT_STATIC, Weights
from clicklift.text.sparse import Sparse

_ROWS_PER_CLICK = 8
_MAX_ROWS = 200_000
_MAX_ADS = 30_000
_MATCHED, _RANDOM = 40, 40  # ads that the stack scores for each context
_PAIRS_PER_ROW = 4
_FLOOR_PAIRS = 20_000
_NONSENSE = 300
_CHANCE = 0.9  # a neighbour is always nearer than this share of random ads


class Trained(NamedTuple):
    retriever: Retriever
    variants: dict[str, Weights]
    """For the report's experiment, without floors."""


@dataclass(frozen=True)
class _Shown:
    """A sample of the stack's rows, and the counter features that each had when it was shown."""

    rows: pl.DataFrame
    counters: Floats

    @classmethod
    def read(cls, log: Log, split: Split, definition: Definition, joined: Path, cap: int) -> Self:
        window, stacks = split.stack_window(log), split.sampler
        cap = min(cap, _ROWS_PER_CLICK * max(window.totals.clicked_rows, 1000))
        own = Sampler.capped(window.totals, cap, stacks.seed)  # so it picks among the rows that have counters
        own.clicked_rate = min(own.clicked_rate, stacks.clicked_rate)
        own.unclicked_rate = min(own.unclicked_rate, stacks.unclicked_rate)
        rows = pl.concat(own.partitions(window, [HIT, *log.fields.all]))
        features = pl.scan_parquet(sorted(joined.iterdir()), glob=False)
        found = features.filter(pl.col(ROW).is_in(rows[ROW].implode())).collect()
        return cls(rows, found.select(definition.feature_names).to_numpy(order="fortran").T)


def can_retrieve(fields: Fields) -> bool:
    return bool(fields.context_text and fields.ad_text)


def train_retriever(
    bundle: Bundle, log: Log, split: Split, joined: Path, dssm_cosines: pl.DataFrame | None
) -> Trained:
    """`joined` is featurize's folder of features, and `dssm_cosines` DSSM's out-of-time column by `ROW`."""
    settings, schema = bundle.config.retrieval, bundle.schema
    fields, rng = schema.fields, np.random.default_rng(bundle.config.seed)
    shown = _Shown.read(log, split, schema.counters, joined, min(_MAX_ROWS, settings.max_pairs))
    last = np.flatnonzero(shown.rows["ad_id"].is_last_distinct().to_numpy())
    terms = Terms.fit(shown.rows[last], fields)
    of_ads = tuple(e for e in schema.counters.entities if e.columns and set(e.columns) <= set(fields.ad))
    counters = Definition(entities=(TRAFFIC, *of_ads), settings=schema.counters.settings)
    history = {
        name: shown.counters[schema.counters.feature_names.index(name)]
        for name in counters.feature_names[counters.entity_rows]
    }

    clicks = _click_examples(bundle, terms, shown.rows, history)
    variants = {WITHOUT_STATIC: fit_weights(clicks, static=False), LEARNED: fit_weights(clicks)}
    neighbours = None
    if cheap_signals(bundle):
        pairs = min(settings.max_pairs, _PAIRS_PER_ROW * shown.rows.height)
        lesson = _Lesson.of(bundle, terms, shown, last[-_MAX_ADS:], history, pairs, rng)
        variants[DISTILLED] = fit_weights(lesson.examples)
    weights = variants.get(DISTILLED if settings.fit == "distilled" else LEARNED, variants[LEARNED])
    if DSSM in bundle.signals and settings.neighbours and dssm_cosines is not None:
        # Out of time, since the final tower has seen every click. The newest fold is the most like it.
        recent = shown.rows.filter(pl.col("clicks") > 0, pl.col("timestamp") >= split.folds[-1])
        neighbours = lesson.neighbour_rule(weights, recent.select(ROW).join(dssm_cosines, on=ROW)[:, 1])
    if settings.relevance_floor:
        weights = replace(weights, floor=_match_floor(clicks, weights, rng))
    return Trained(Retriever(terms, weights, counters, neighbours, settings.objective == "revenue"), variants)


def _click_examples(bundle: Bundle, terms: Terms, rows: pl.DataFrame, history: Features) -> Examples:
    """The rows, and each again as a non-click with another row's ad.

    Nearly every shown ad is relevant, so the rows alone would teach that matching hardly matters.
    """
    fields = terms.fields
    contexts, context = distinct(rows.select(fields.context_text))
    ads, ad = distinct(rows.select(fields.ad_text))
    batch = bundle.schema.encode(rows, {})
    values = batch.values()
    others = {name: column for name, column in values.items() if name not in batch.ads.values}
    others = others or {"none": np.zeros(rows.height, np.float32)}
    bias = learning.hats(others, {name: learning.knots_of(column) for name, column in others.items()})
    # Aggregated rows would otherwise drown the penalties, though they are no more varied for it.
    clicks, weight = ((rows[name] * rows[SAMPLE_WEIGHT]).to_numpy() for name in ("clicks", WEIGHT))
    scale = (np.count_nonzero(clicks) + 1) / (clicks.sum() + 1)
    own = np.arange(rows.height)
    twice = np.tile(own, 2)
    ad_rows = np.append(own, np.random.default_rng(bundle.config.seed).permutation(own))
    return Examples(
        TermPairs(terms, terms.of_contexts(contexts), terms.of_ads(ads), context[twice], ad[ad_rows]),
        np.append(clicks * scale, np.zeros(rows.height)),
        weight[twice] * scale,
        ad_features=history | {name: values[name] for name in batch.ads.values},
        ad_rows=ad_rows,
        bias=Block(bias, 1.0, twice),
        penalties=learning.ON_CLICKS,
    )


def _match_floor(clicks: Examples, weights: Weights, rng: np.random.Generator) -> float | None:
    """Sets the clicked pairs against the same contexts with random ads."""
    pairs, clicked = clicks.pairs, np.flatnonzero(clicks.clicks)
    if not len(clicked):
        return None
    context = np.sort(pairs.context[rng.choice(clicked, _FLOOR_PAIRS)])
    random = replace(pairs, context=context, ad=rng.integers(pairs.ad.max() + 1, size=_FLOOR_PAIRS))
    return relevance_floor(pairs.matches(weights)[clicked], random.matches(weights))


@dataclass(frozen=True)
class _Lesson:
    """The stack's CTRs for contexts with the ads that match them best and with random ones."""

    bundle: Bundle
    examples: Examples
    contexts: Side
    ads: Side
    is_random: np.ndarray

    @classmethod
    def of(
        cls,
        bundle: Bundle,
        terms: Terms,
        shown: _Shown,
        ad_rows: Ints,
        history: Features,
        pairs: int,
        rng: np.random.Generator,
    ) -> Self:
        hits = np.flatnonzero(shown.rows[HIT].is_first_distinct().to_numpy())
        hits = np.sort(rng.permutation(hits)[: pairs // (_MATCHED + _RANDOM)])
        contexts, ads = shown.rows[hits], shown.rows[ad_rows]
        queries, texts = terms.of_contexts(contexts), terms.of_ads(ads)
        context, ad, is_random = _unshown_pairs(queries, Lexicon.of(texts), len(texts), ads.height, rng)

        scorer = Scorer.of(bundle, ads)
        encoded, ctrs = scorer.encode(contexts), []
        for start in range(0, len(ad), PAIRS_AT_ONCE):
            these = context[start : start + PAIRS_AT_ONCE], ad[start : start + PAIRS_AT_ONCE]
            counters = _crossed(bundle, shown.counters, hits[these[0]], ad_rows[these[1]])
            ctrs.append(scorer.ctrs(contexts, encoded, *these, counters))
        examples = Examples(
            TermPairs(terms, queries, texts, context, ad),
            np.concatenate(ctrs),
            np.ones(len(ad)),
            ad_features={name: values[ad_rows] for name, values in history.items()} | scorer.ads.values,
            ad_rows=ad,
            bias=learning.one_hot(context, 0.01),
            penalties=learning.ON_PREDICTIONS,
        )
        return cls(bundle, examples, encoded, scorer.ads, is_random)

    def neighbour_rule(self, weights: Weights, clicked: pl.Series) -> NeighbourRule:
        settings, pairs = self.bundle.config.retrieval, self.examples.pairs
        sides = self.contexts.signals[DSSM], self.ads.signals[DSSM]
        found = self.bundle.signals[DSSM].score(*sides, pairs.context, pairs.ad)[0]
        random: Doubles = found[self.is_random].astype(np.float64)
        learned = relevance_floor(clicked.cast(pl.Float64).to_numpy(), random) or 0
        chance = float(np.quantile(random, _CHANCE))
        floor = settings.min_cosine or max(learned, chance, 0.01)
        wording = weights.wording_scores(pairs.terms, pairs.ads)
        static, near = wording + weights.curve_scores(self.examples.ad_features), found > floor
        slope = learning.fit_slope(
            found[near], static[pairs.ad[near]], pairs.context[near], self.examples.clicks[near]
        )
        # Where clicks hardly tell near ads from random ones, the places are better spent on terms.
        telling = (clicked > chance).sum() > len(clicked) / 2
        share = settings.neighbours if telling else settings.neighbours / 5
        return NeighbourRule(min_cosine=floor, chance_cosine=self._chance_cosine(), slope=slope, share=share)

    def _chance_cosine(self) -> float:
        """The tower gives any text a vector, and among many ads some are near it."""
        rng = np.random.default_rng(0)
        texts = ["".join(rng.choice([*ascii_lowercase, " "], 10)) for _ in range(_NONSENSE)]
        nonsense = pl.DataFrame(dict.fromkeys(self.bundle.schema.fields.context_text, texts))
        vectors = self.bundle.signals[DSSM].encode_contexts(nonsense)["vectors"]
        nearest = (vectors @ self.ads.signals[DSSM]["vectors"].T).max(axis=1)
        return float(np.quantile(nearest, 0.99)) + 0.02  # a catalogue may be larger, and is rounded to 8 bits


def _unshown_pairs(
    queries: list[Sparse], lexicon: Lexicon, texts: int, ads: int, rng: np.random.Generator
) -> tuple[Ints, Ints, np.ndarray]:
    """Each context with a sample of its best ads by cosine, and with random ads; and which are random."""
    nothing, parts = np.zeros(ads, np.float32), []
    for row in range(len(queries[0].offsets) - 1):
        spans = [(query, slice(*query.offsets[row : row + 2])) for query in queries]
        keys = np.concatenate([query.keys[span] for query, span in spans])
        values = np.concatenate([query.values[span] for query, span in spans])
        best = lexicon.postings.top(lexicon.terms(keys, texts), np.tile(values, texts), nothing, 4 * _MATCHED)
        parts.append(np.append(rng.permutation(best)[:_MATCHED], ~rng.integers(ads, size=_RANDOM)))
    marked = np.concatenate(parts)
    context = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return context, np.where(marked < 0, ~marked, marked), marked < 0


def _crossed(bundle: Bundle, counters: Floats, context_rows: Ints, ad_rows: Ints) -> Floats:
    """Counter features for one row's context with another row's ad. The pair itself has no history."""
    definition, fields = bundle.schema.counters, bundle.schema.fields
    columns = {entity.name: set(entity.columns) for entity in definition.entities}
    crossed = np.zeros((len(counters), len(ad_rows)), np.float32)
    for row, name in enumerate(definition.feature_names):
        own = columns[name.rpartition(".")[0]]
        if own.isdisjoint(fields.ad):
            crossed[row] = counters[row][context_rows]
        elif own <= set(fields.ad):
            crossed[row] = counters[row][ad_rows]
    return crossed
