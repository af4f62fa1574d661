from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
import torch

from clicklift.components.work import team
from clicklift.data.fields import Fields
from clicklift.hashing import hash_strings
from clicklift.signals import signal_type
from clicklift.signals._deep_match.inputs import Examples
from clicklift.signals._deep_match.network import Network, Scorer
from clicklift.storage import Workspace
from logs import write_log
from naive_cross import naive_logits, randomize

FIELDS = Fields(context_text=("query",), ad_text=("title",))
START = datetime(2024, 1, 1, tzinfo=UTC)
QUERIES, TITLES = ["rug", "sofa", "lamp", "pail"], ["carpet", "couch", "light", "bucket"]


@pytest.fixture(scope="module")
def synonyms(tmp_path_factory):
    """Aggregated rows, in which a query's synonym has ten times the CTR of the other titles."""
    rows = [
        (
            START + timedelta(minutes=hit),
            str(hit),
            QUERIES[hit % 4],
            title,
            title,
            30 if i == hit % 4 else 3,
            100,
        )
        for hit in range(200)
        for i, title in enumerate(TITLES)
    ]
    names = ["timestamp", "hit_id", "query", "title", "ad_id", "clicks", "impressions"]
    return write_log(tmp_path_factory.mktemp("log"), pl.DataFrame(rows, names, orient="row"), FIELDS)


@pytest.fixture
def vector_file(tmp_path):
    rng, words = np.random.default_rng(0), [*QUERIES, *TITLES[:3], "unshown"]
    lines = (" ".join([word, *map(str, rng.normal(size=8))]) for word in words)
    (tmp_path / "vectors.txt").write_text("\n".join(lines))
    return tmp_path / "vectors.txt"


def fit(log, name="deep_word_match", **settings):
    kind = signal_type(name)
    return kind.fit(log, kind.settings_type(**{"batch_size": 32, "max_passes": 3} | settings), seed=0)


@pytest.mark.parametrize("lengths", [(30, 30), (4, 4), (5, 7), (7, 13)])
def test_the_split_cross_equals_the_naive_one(lengths):
    rng, network = np.random.default_rng(0), randomize(Network.seeded(10, lengths, seed=0))
    vectors = rng.normal(size=(50, 10)).astype(np.float32)
    contexts, ads = (rng.integers(50, size=(3, length)) for length in lengths)
    context, ad = np.array([0, 2, 2, 1]), np.array([1, 1, 0, 2])
    weights = {name: value.cpu().double() for name, value in network.state_dict().items()}
    expected = naive_logits(
        weights, *(torch.tensor(vectors[t]).double() for t in (contexts[context], ads[ad]))
    )
    assert expected.std() > 1e-3
    np.testing.assert_allclose(
        Scorer(network, vectors).logits(contexts, ads, context, ad), expected, rtol=1e-9
    )


@pytest.mark.parametrize("name", ["deep_word_match", "deep_char_match"])
def test_it_learns_synonyms_from_aggregated_rows(synonyms, name):
    signal = fit(synonyms, name, batch_size=16, learning_rate=0.002)
    assert best_titles(signal) == [0, 1, 2, 3]


def test_two_processes_of_one_pod_learn_them_together(synonyms, tmp_path):
    kind = signal_type("deep_word_match")
    settings = kind.settings_type(batch_size=16, learning_rate=0.002, max_passes=3)
    with team.hosted(Workspace(tmp_path), "meetings", pods=1, processes=2) as meeting:
        signal = team.together(meeting, 0, partial(kind.fit, synonyms, settings, 0))
    assert best_titles(signal) == [0, 1, 2, 3]


def best_titles(signal):
    contexts = signal.encode_contexts(pl.DataFrame({"query": QUERIES}))
    ads = signal.encode_ads(pl.DataFrame({"title": TITLES}))
    logits = signal.score(contexts, ads, np.arange(16) // 4, np.arange(16) % 4).reshape(4, 4)
    return logits.argmax(axis=1).tolist()


@pytest.mark.parametrize(("tune", "moves"), [(None, False), (True, True)])
def test_a_files_vectors_are_frozen_unless_tuned(synonyms, vector_file, tune, moves):
    start, signal = (
        fit(synonyms, file=vector_file, max_rows=10),
        fit(synonyms, file=vector_file, tune_vectors=tune),
    )
    words = hash_strings(pl.Series(["rug", "bucket", "unshown"]))
    rug, bucket, unshown = signal.table.vectors[signal.table.vocabulary.find(words)]
    assert np.array_equal(rug, start.table.vectors[start.table.vocabulary.find(words)[0]]) != moves
    assert bucket.any() == moves
    assert unshown.any()


def test_stop_words_and_markup_are_dropped_and_long_texts_cut(synonyms):
    signal = fit(synonyms, max_rows=10)
    titles = ["<b>The</b> couch and a light", "couch light", "couch xyz light couch light", None]
    plain, same, long, empty = signal.encode_ads(pl.DataFrame({"title": titles}))["tokens"].tolist()
    couch, light = plain[:2]
    assert (plain, long, empty) == (same, [couch, 0, light, couch], [0] * 4)


def test_non_clicks_are_drawn_by_their_number_and_from_nearby():
    others = np.tile([0.0, 1, 3], 3000)
    examples = Examples(None, None, None, None, others)
    drawn = examples.non_clicks_near(np.full(4000, 8997), np.random.default_rng(0))
    assert np.bincount(drawn % 3) / 4000 == pytest.approx([0, 0.25, 0.75], abs=0.02)
    assert drawn.min() > 7000
