from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from clicklift.data.fields import Fields
from clicklift.data.pairs import Pairs
from clicklift.errors import InputError
from clicklift.hashing import hash_strings, key_of
from clicklift.signals.linear import ftrl
from clicklift.signals.linear.settings import LinearSettings
from clicklift.signals.linear.signal import Linear, prepare, start_learner
from clicklift.signals.protocol import score_pairs
from logs import write_log

FIELDS = Fields(
    context_text=("query",), context_categorical=("site",), context_numeric=("age",), ad_text=("title",)
)
START = datetime(2024, 1, 1, tzinfo=UTC)
ROWS = 6000


def rows_of(**columns):
    rows = pl.DataFrame(columns)
    usual = {"query": "rug", "title": "lamp", "site": "a", "age": 20.0, "ad_id": "ad", "timestamp": START}
    return rows.with_columns(**{name: pl.lit(value) for name, value in usual.items() if name not in columns})


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """The logit rises by 1 for "free", for an age from 30 to 50, and for "rug" with "carpet"."""
    rng = np.random.default_rng(0)
    query, product = rng.choice(["rug", "sofa"], ROWS), rng.choice(["carpet", "couch", "lamp"], ROWS)
    offer, age = rng.choice(["free", "new"], ROWS), rng.uniform(10, 70, ROWS)
    logit = -3.0 + (offer == "free") + ((age > 30) & (age < 50)) + ((query == "rug") & (product == "carpet"))
    rows = rows_of(
        timestamp=[START + timedelta(minutes=i) for i in range(ROWS)],
        hit_id=np.arange(ROWS).astype(str),
        query=query,
        title=np.char.add(np.char.add(offer, " "), product),
        ad_id=np.arange(ROWS).astype(str),
        age=age,
        impressions=np.full(ROWS, 20),
        clicks=rng.binomial(20, 1 / (1 + np.exp(-logit))),
    )
    return write_log(tmp_path_factory.mktemp("log"), rows, FIELDS, hits_per_partition=2500)


def fit(log, earlier=None, **settings):
    return Linear.fit(log, LinearSettings(**{"bits": 16} | settings), 0, earlier)


def logits(signal, **columns):
    return score_pairs(signal, Pairs.of(rows_of(**columns), FIELDS))[0]


def crossed_effect(signal):
    found = logits(signal, query=["rug", "rug", "sofa", "sofa"], title=["new carpet", "new lamp"] * 2)
    return found @ [1, -1, -1, 1]


@pytest.mark.parametrize("weighting", ["tfidf", "words"])
def test_it_recovers_words_buckets_and_crosses(log, weighting):
    signal = fit(log, weighting=weighting)
    assert logits(signal, title=["free lamp", "new lamp"]) @ [1, -1] == pytest.approx(1, abs=0.2)
    assert logits(signal, age=[15.0, 40.0, 65.0]) @ [-0.5, 1, -0.5] == pytest.approx(1, abs=0.2)
    assert crossed_effect(signal) == pytest.approx(1, abs=0.2)


def test_crosses_can_be_named_or_left_out(log):
    assert crossed_effect(fit(log, crosses=[])) == pytest.approx(0, abs=1e-5)
    with pytest.raises(InputError, match="did you mean 'title'"):
        fit(log, crosses=[("query", "titel")])


def test_topic_vectors_can_be_crossed(log):
    signal = fit(log, crosses=[("site", "topics")], topics={"topics": 4})
    without = fit(log, crosses=[])
    assert signal.columns == (*without.columns, "linear.crossed_text")
    assert logits(signal, title=["free lamp", "new lamp"]) @ [1, -1] == pytest.approx(1, abs=0.25)


def test_an_idf_floor_drops_common_words(log):
    assert np.ptp(logits(fit(log, min_idf=5), title=["free lamp", "new couch"])) == 0


def test_l1_zeroes_weights(log):
    assert 0 < np.count_nonzero(fit(log, l1=100).weights) < np.count_nonzero(fit(log).weights) / 1.5


def test_learning_follows_the_published_update(log):
    """With no bias to learn, against FTRL-Proximal as McMahan et al. write it."""
    settings = LinearSettings(bits=16, l1=0.05, l2=2, learning_rate=0.3, dispersion=0, crosses=[])
    rows = next(log.partitions()).head(50)
    _, (contexts, ads, terms, context, ad, outcomes) = next(
        prepare(fit(log, **dict(settings)).features, rows)
    )
    learner, z, n = start_learner(settings), np.zeros(1 << 16), np.zeros(1 << 16)
    for row in range(50):
        x = np.zeros(1 << 16)
        for left, right, salt, *_ in terms:
            side, block, i = (contexts, left, context[row]) if right < 0 else (ads, right, ad[row])
            entries = slice(*side.offsets[i] + side.bounds[i, block : block + 2])
            x[(side.keys[entries] ^ salt) & 0xFFFF] = side.values[entries]
        w = np.where(abs(z) > 0.05, -(z - np.sign(z) * 0.05) / (np.sqrt(n) / 0.3 + 2), 0)
        p = 1 / (1 + np.exp(-w @ x))
        gradient = (20 * p - outcomes.clicks[row]) * x
        z += gradient - (np.sqrt(n + gradient**2) - np.sqrt(n)) / 0.3 * w
        n += gradient**2
        learner.level[ftrl.BIAS], one = 0, slice(row, row + 1)
        outcome = ftrl.Outcomes(*(part[one] for part in outcomes))
        assert ftrl.learn(learner, contexts, ads, terms, context[one], ad[one], outcome) == pytest.approx(
            p, 1e-4
        )


def test_scoring_adds_up_the_features_that_learning_does(log):
    signal = fit(log)
    rows = next(log.partitions()).head(40).with_columns(query=pl.col("query") + " " + pl.col("title").shift())
    _, (*pairs, outcomes) = next(prepare(signal.features, rows))
    ctr = ftrl.learn(signal.learner, *pairs, outcomes._replace(clicks=np.zeros(40), weight=np.zeros(40)))
    shift = signal.learner.level[ftrl.BIAS] + sum(signal.manifest.centres)
    found = score_pairs(signal, Pairs.of(rows, FIELDS))[0]
    np.testing.assert_allclose(found + shift, np.log(ctr / (1 - ctr)), atol=1e-5)


def test_a_later_fit_carries_on_where_the_earlier_one_stopped(log):
    earlier = fit(log.window(end=START + timedelta(minutes=3000)))
    assert sum(rows for rows, *_ in fit(log, earlier).manifest.losses) == ROWS


def test_the_hash_never_changes(log):
    strings = ["site", "格安", "", None]
    assert [key_of(string) for string in strings] == hash_strings(pl.Series(strings)).tolist()
    signal = fit(log.window(end=START + timedelta(minutes=2)), bits=22, crosses=[("site", "ad_id")])
    assert np.flatnonzero(signal.weights)[:3].tolist() == [261555, 637095, 1129298]
