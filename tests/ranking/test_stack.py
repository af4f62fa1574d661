"""The stack on made-up features whose true CTR is known."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

from clicklift.counters.definition import Definition
from clicklift.counters.settings import CounterSettings
from clicklift.data.fields import Fields
from clicklift.evaluation.metrics import calibration, llp
from clicklift.ranking.boosting import fit_stack, importance, lightgbm_predictions
from clicklift.ranking.examples import Examples, Role, feature_roles
from clicklift.ranking.features import Schema
from clicklift.ranking.offset import Term
from clicklift.ranking.regression import fit_offset
from clicklift.ranking.settings import StackSettings
from clicklift.ranking.stack import Stack, sigmoid
from counted import START

FIELDS = Fields(ad_text=("title",), context_categorical=("site",), pair_numeric=("position",))
SCHEMA = Schema(
    fields=FIELDS,
    counters=Definition.of(FIELDS, CounterSettings()),
    calendar=[],
    categories={"site": [1, 2, 3]},
    defaults={},
)
ROLES = {"position": Role(), "site": Role(linear=False), "match": Role(1), "wave": Role(), "noise": Role()}


def world(rows=20_000, seed=0, impressions=1, slope=1.0):
    """Examples, and their true CTRs."""
    rng = np.random.default_rng(seed)
    columns = {name: rng.normal(size=rows) for name in ("match", "wave", "noise")}
    columns |= {"position": rng.integers(1, 6, rows), "site": rng.integers(0, 3, rows)}
    columns |= {"traffic.clicks_2d": np.full(rows, 1e4), "traffic.impressions_2d": np.full(rows, 1e5)}
    logits = slope * columns["match"] - np.log(columns["position"]) + (columns["site"] == 1)
    true = sigmoid(logits + np.cos(2 * columns["wave"]) - 2.5)
    shown = np.broadcast_to(impressions, rows).astype(float)
    features = {name: column.astype(np.float32) for name, column in columns.items()}
    clicks = rng.binomial(shown.astype(int), true).astype(float)
    return Examples(SCHEMA, features, clicks, shown, shown, np.arange(rows) >= 0.75 * rows), true


def fit(examples):
    return fit_stack(examples, ROLES, StackSettings(), 0).stack


def judge(metric, stack, examples):
    return metric(stack.predict(examples.features), examples.clicks, examples.weight)


@pytest.fixture(scope="module")
def stack():
    return fit(world()[0])


def test_it_nears_the_true_ctr_where_a_line_alone_cannot(stack):
    later, true = world(seed=1)
    best = llp(true, later.clicks, later.weight)
    assert judge(llp, stack, later) > 0.92 * best
    assert llp(sigmoid(stack.layout.offset.logits(later.features)), later.clicks, later.weight) < 0.75 * best
    assert judge(calibration, stack, later) == pytest.approx(1, abs=0.05)


def test_the_regression_is_scikit_learns_on_standardized_features():
    examples, _ = world(rows=5000)
    roles = dict.fromkeys(["match", "wave", "noise"], Role())
    offset = fit_offset(examples, roles, np.ones(5000, bool), 0)
    cut = np.array(
        [examples.features[name].clip(term.low, term.high) for name, term in offset.terms.items()]
    ).T
    standard = (cut - cut.mean(axis=0)) / cut.std(axis=0)
    reference = LogisticRegression(C=1 / 200, tol=1e-8).fit(standard, examples.clicks)
    np.testing.assert_allclose(
        offset.logits(examples.features), reference.decision_function(standard), atol=0.01
    )


def test_a_similarity_never_lowers_the_ctr_even_if_the_log_says_so():
    examples, _ = world(slope=-0.5)
    stack, rows = fit(examples), examples.head(200, 0.25).features
    ctrs = [
        stack.predict(rows | {"match": np.full(200, value, np.float32)}) for value in np.linspace(-5, 5, 30)
    ]
    assert (np.diff(ctrs, axis=0) >= 0).all()


def test_a_shift_of_all_traffic_moves_every_pairs_odds(stack):
    rows = world(rows=100)[0].features
    before, after = (
        stack.predict(rows | {"traffic.clicks_2d": np.full(100, clicks)}) for clicks in (1e4, 5e3)
    )
    np.testing.assert_allclose(after / (1 - after), before / (1 - before) * (5 / 95) / (10 / 90), rtol=0.02)


def test_a_saved_stack_equals_lightgbm_in_a_batch_and_alone_on_any_values(stack, tmp_path):
    stack.save(tmp_path)
    loaded, rows = Stack.load(tmp_path), world(rows=300, seed=2)[0].features
    rng = np.random.default_rng(0)
    for name in ROLES:
        rows[name][rng.integers(0, 300, 60)] = rng.choice([np.nan, np.inf, -np.inf, 0, -1, 3e38], 60)
    ctrs = loaded.predict(rows)
    assert ((ctrs > 0) & (ctrs < 1)).all()
    np.testing.assert_allclose(ctrs, lightgbm_predictions(stack, rows), rtol=1e-12)
    alone = [
        loaded.predict({name: column[i : i + 1] for name, column in rows.items()})[0] for i in range(300)
    ]
    np.testing.assert_allclose(ctrs, alone, rtol=1e-12)


@pytest.mark.parametrize(("log", "scale"), [(False, lambda x: x), (True, np.log)])
def test_a_term_is_linear_between_its_bounds_and_zero_where_missing(log, scale):
    values = np.array([np.nan, -np.inf, 2, 2, np.nan, 3, 9], np.float32)
    expected = np.nan_to_num(2 * (scale(np.array([np.nan, 1, 2, 2, np.nan, 3, 4])) - 0.5))
    np.testing.assert_allclose(Term(low=1, high=4, log=log, centre=0.5, slope=2).apply(values), expected)


def test_aggregated_rows_are_calibrated_by_their_impressions():
    impressions = np.random.default_rng(0).choice([10, 5000], 3000)
    stack, later = fit(world(rows=3000, impressions=impressions)[0]), world(seed=1, impressions=100)[0]
    assert judge(calibration, stack, later) == pytest.approx(1, abs=0.05)
    assert judge(llp, stack, later) > 0.85 * llp(world(seed=1)[1], later.clicks, later.weight)


def test_after_drift_the_newest_rows_set_the_level():
    examples, drifted = world(impressions=10)[0], np.arange(20_000) >= 19_000
    examples.clicks[drifted] /= 2
    stack = fit(replace(examples, drifted=drifted))
    assert judge(calibration, stack, world(seed=1)[0]) == pytest.approx(0.5, abs=0.05)


def test_weighted_non_clicks_give_the_whole_logs_ctrs():
    examples, _ = world(rows=40_000)
    kept = (examples.clicks > 0) | (np.random.default_rng(0).random(40_000) < 0.1)
    clicks = examples.clicks[kept]
    features = {name: column[kept] for name, column in examples.features.items()}
    sampled = Examples(
        SCHEMA, features, clicks, 10 - 9 * clicks, np.ones(len(clicks)), examples.stopping[kept]
    )
    assert judge(calibration, fit(sampled), world(seed=1)[0]) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("stopping", [0, 12, 50])
def test_fifty_rows_give_about_their_own_ctr(stopping):
    examples = replace(world(rows=50)[0], stopping=np.arange(50) >= 50 - stopping)
    examples.features["noise"][:] = np.nan
    assert judge(calibration, fit(examples), examples) == pytest.approx(1, abs=0.02)


def test_importance_counts_both_the_terms_and_the_trees(stack):
    shares = importance(stack, world()[0])
    assert sum(shares.values()) == pytest.approx(1)
    assert min(shares["match"], shares["wave"]) > 0.15 > 0.02 > shares.get("noise", 0)


def test_only_a_stack_with_signals_reads_the_title_and_none_reads_a_clock():
    plain = feature_roles(SCHEMA, {})
    with_text = feature_roles(SCHEMA, {"lda": SimpleNamespace(columns=("lda.cosine", "lda.kl"))})
    assert set(with_text) - set(plain) == {*SCHEMA.title_names, "lda.cosine", "lda.kl"}
    assert [with_text[name].direction for name in ("lda.cosine", "lda.kl", "ad.lift_2d")] == [1, -1, 1]
    assert "ad.impressions" in plain
    assert not {"site.impressions", "position.lift_2d", "traffic.clicks_2d"} & set(plain)


@pytest.mark.parametrize("titles", [["Buy now! Why?", None, "なぜ？"], []])
def test_a_titles_shape(titles):
    ads = pl.DataFrame(
        {"title": titles, "ad_id": ["a"] * len(titles)}, {"title": pl.String, "ad_id": pl.String}
    )
    values = SCHEMA.encode_ads(ads, {}).values
    shapes = np.array([values[name] for name in SCHEMA.title_names]).T.tolist()
    assert shapes == [[13, 2, 1, 1], [0, 0, 0, 0], [3, 0, 1, 0]][: len(titles)]


@pytest.mark.parametrize(
    ("positions", "defaults"),
    [([2, 0, None, *[1, 2, 2] * 20], {"position": 1}), ([1, 0], {"position": 0}), ([None], {})],
)
def test_a_stray_position_is_not_the_default(positions, defaults):
    rows = pl.DataFrame({"position": pl.Series(positions, dtype=pl.Float64)}).with_columns(
        timestamp=START, site=pl.lit("a")
    )
    assert Schema.fit(rows, FIELDS, SCHEMA.counters).defaults == defaults
