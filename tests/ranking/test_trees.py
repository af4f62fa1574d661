import subprocess
import sys

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clicklift.ranking.trees import Forest

EDGES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-35, -1e-35, 1e-36, 2e-35, -0.5, -1, 31, 32, 70.5, 3e38, -3e38]


def make_features(rng, rows):
    """Plain, with NaN, with zeros, with infinities, few categories, many categories with NaN."""
    features = rng.normal(size=(6, rows))
    features[4], features[5] = rng.integers(0, 3, rows), rng.integers(0, 70, rows)
    for column, value in [(1, np.nan), (2, 0), (3, np.inf), (3, -np.inf), (5, np.nan)]:
        features[column, rng.random(rows) < 0.2] = value
    return features.astype(np.float32)


def train(rng, trees=12, rows=1500, **parameters):
    features = make_features(rng, rows)
    target = np.sin(3 * np.nan_to_num(features, nan=2, posinf=1, neginf=-1)).sum(0) + rng.normal(size=rows)
    parameters = {
        "verbose": -1,
        "num_threads": 1,
        "min_data_in_leaf": 2,
        "min_data_per_group": 5,
    } | parameters
    data = lightgbm.Dataset(features.T, target, categorical_feature=[4, 5], params=parameters)
    return lightgbm.train(parameters, data, trees)


def awkward_features(rng, forest, rows):
    """Ordinary values mixed with edge cases, the thresholds themselves and their neighbours."""
    thresholds = forest.layout.thresholds[np.isfinite(forest.layout.thresholds)]
    pool = np.concatenate([[0], thresholds, np.nextafter(thresholds, np.float32(np.inf))])
    choices = [make_features(rng, rows), rng.choice(EDGES, (6, rows)), rng.choice(pool, (6, rows))]
    return np.choose(rng.integers(0, 3, (6, rows)), choices).astype(np.float32)


def assert_same_scores(forest, booster, features):
    expected = booster.predict(features.T, raw_score=True, num_threads=1)
    np.testing.assert_array_equal(forest.raw_scores(features), expected)


@given(
    seed=st.integers(0, 2**32),
    leaves=st.sampled_from([2, 31, 64, 256]),
    missing=st.sampled_from([{}, {"zero_as_missing": True}, {"use_missing": False}]),
    rows=st.sampled_from([1, 2, 127, 1000, 1025, 2500]),
    constant=st.lists(st.integers(0, 5)),
)
def test_scores_equal_lightgbms_to_the_bit(seed, leaves, missing, rows, constant):
    rng = np.random.default_rng(seed)
    booster = train(rng, num_leaves=leaves, **missing)
    forest = Forest.from_lightgbm(booster)
    features = awkward_features(rng, forest, rows)
    features[constant] = features[constant, :1]
    assert_same_scores(forest, booster, features)


def test_a_column_may_have_more_thresholds_than_a_byte_has_values():
    rng = np.random.default_rng(0)
    booster = train(rng, trees=40, rows=4000, num_leaves=256, max_bin=2000)
    forest = Forest.from_lightgbm(booster)
    assert (forest.layout.lanes[:, 0] == 0).sum() > 1
    assert_same_scores(forest, booster, awkward_features(rng, forest, 5000))


def test_a_row_scores_the_same_alone_and_in_a_batch():
    rng = np.random.default_rng(1)
    forest = Forest.from_lightgbm(train(rng))
    features = awkward_features(rng, forest, 300)
    alone = [forest.raw_scores(features[:, [row]])[0] for row in range(300)]
    np.testing.assert_array_equal(alone, forest.raw_scores(features))


def test_a_single_leaf_no_trees_and_no_rows(tmp_path):
    rng = np.random.default_rng(2)
    features = make_features(rng, 5)
    stump = train(rng, min_gain_to_split=1e9)
    assert stump.dump_model()["tree_info"][0]["num_leaves"] == 1
    assert_same_scores(Forest.from_lightgbm(stump), stump, features)

    untrained = lightgbm.Booster({"verbose": -1}, lightgbm.Dataset(features.T, np.zeros(5)))
    Forest.from_lightgbm(untrained).save(tmp_path)
    assert Forest.load(tmp_path).raw_scores(features).tolist() == [0] * 5
    assert Forest.from_lightgbm(stump).raw_scores(features[:, :0]).shape == (0,)


def test_trees_after_the_best_iteration_are_left_out():
    rng = np.random.default_rng(3)
    booster = train(rng)
    booster.best_iteration = 4
    forest = Forest.from_lightgbm(booster)
    assert len(forest.layout.roots) == 4
    assert_same_scores(forest, booster, make_features(rng, 50))


def test_a_saved_forest_scores_without_lightgbm(tmp_path):
    booster = train(np.random.default_rng(4))
    Forest.from_lightgbm(booster).save(tmp_path)
    script = (
        "import pathlib, sys, numpy; from clicklift.ranking.trees import Forest;"
        "score = Forest.load(pathlib.Path(sys.argv[1])).raw_scores(numpy.ones((6, 1), 'f'))[0];"
        "print(score, 'lightgbm' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert printed.split() == [str(booster.predict(np.ones((1, 6)), raw_score=True)[0]), "False"]


def test_what_it_cannot_score_is_refused():
    rng = np.random.default_rng(5)
    with pytest.raises(ValueError, match="256 or fewer"):
        Forest.from_lightgbm(train(rng, trees=1, num_leaves=257))
    with pytest.raises(ValueError, match="linear trees"):
        Forest.from_lightgbm(train(rng, trees=2, linear_tree=True))
    with pytest.raises(ValueError, match=r"\(6, rows\), got \(9, 6\)"):
        Forest.from_lightgbm(train(rng)).raw_scores(np.zeros((9, 6), np.float32))
