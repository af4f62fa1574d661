from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from clicklift.counters.definition import Definition
from clicklift.counters.settings import CounterSettings
from clicklift.data.ads import last_seen
from clicklift.data.fields import Fields
from clicklift.ranking.features import Side
from clicklift.retrieval.learning import ON_CLICKS, Examples, TermPairs, fit_weights, one_hot, relevance_floor
from clicklift.retrieval.regression import Block, fit_logistic
from clicklift.retrieval.retriever import Retriever
from clicklift.retrieval.terms import Terms
from logs import write_log

FIELDS = Fields(context_text=("query", "interests"), ad_text=("title",))
CONTEXTS = pl.DataFrame({"query": ["shoes", "free shoes", "hats", "free hats"]}).join(
    pl.DataFrame({"interests": ["golf", "chess", None]}), how="cross"
)
TITLES = [
    f"{price} {sport} {product} {tone}"
    for product in ("shoes", "hats")
    for price in ("paid", "free")
    for sport in ("chess", "golf")
    for tone in ("dull", "superb")
]
ADS, NO_SIDE = pl.DataFrame({"title": TITLES}), Side({}, {}, {})


def test_the_regression_reaches_the_optimum():
    rng = np.random.default_rng(0)
    own, side, rows = rng.normal(size=(2000, 3)), rng.normal(size=(30, 4)), rng.integers(30, size=2000)
    features, weight = np.hstack([own, side[rows]]), rng.integers(1, 9, 2000).astype(float)
    clicks = weight / (1 + np.exp(2 - features @ rng.normal(0, 0.5, 7)))
    blocks = [Block(csr_array(own), 2.0), Block(csr_array(side), 50.0, rows)]
    found = np.concatenate(fit_logistic(blocks, clicks, weight))
    odds = (clicks.sum() + 0.5) / (weight.sum() + 0.5 - clicks.sum()) * np.exp(features @ found)
    gradient = features.T @ (weight * odds / (1 + odds) - clicks) + np.repeat([2, 50], [3, 4]) * found
    assert np.abs(gradient).max() < 0.5  # from about 500


@pytest.fixture(scope="module")
def retriever():
    """Matching on "free" harms, "superb" ads are better, and chess players click four times as much."""
    context, ad = (part.ravel() for part in np.indices((CONTEXTS.height, ADS.height)))
    pairs = CONTEXTS[context].hstack(ADS[ad]).fill_null("")
    logits = [
        -4
        + 2 * (query.split()[-1] in title)
        - ("free" in query and "free" in title)
        + 0.5 * (interest in title.split())
        + 0.25 * ("superb" in title)
        + 1.4 * (interest == "chess")
        for query, interest, title in pairs.iter_rows()
    ]
    terms, weight = Terms.fit(ADS, FIELDS), np.full(len(ad), 1e5)
    examples = Examples(
        TermPairs(terms, terms.of_contexts(CONTEXTS), terms.of_ads(ADS), context, ad),
        weight / (1 + np.exp(-np.array(logits))),
        weight,
        {"age": np.zeros(ADS.height, np.float32)},
        ad,
        one_hot(np.zeros_like(ad), 1.0),
        ON_CLICKS,
    )
    return Retriever(terms, fit_weights(examples), Definition.of(FIELDS, CounterSettings()), None, True)


def search(retriever, folder, ads, query, interests=None):
    retriever.build_index(ads, NO_SIDE, folder)
    context = pl.DataFrame([(query, interests)], dict.fromkeys(FIELDS.context_text, pl.String), orient="row")
    return ads["title"][retriever.open_index(folder, NO_SIDE).search(context, NO_SIDE, 100)].to_list()


def test_it_learns_page_and_user_terms_a_negative_weight_and_quality(retriever, tmp_path):
    assert search(retriever, tmp_path, ADS, "free shoes", "golf")[:5] == [
        "paid golf shoes superb",
        "paid golf shoes dull",
        "paid chess shoes superb",
        "paid chess shoes dull",
        "free golf shoes superb",
    ]


def test_a_keen_user_is_no_reason_to_prefer_a_match(retriever):
    golf, chess = retriever.terms.places(retriever.terms.of_ads(pl.DataFrame({"title": ["golf chess"]}))[0])
    assert retriever.weights.match[1, 0, chess] == pytest.approx(retriever.weights.match[1, 0, golf], rel=0.2)


def test_for_revenue_a_bid_can_outweigh_quality(retriever, tmp_path):
    ads = pl.DataFrame({"title": ["hats superb", "hats dull", "hats dull dull"], "bid": [1.0, 3.0, None]})
    assert search(retriever, tmp_path, ads, "hats") == ["hats dull", "hats superb", "hats dull dull"]
    assert search(retriever, tmp_path, ads.drop("bid"), "hats")[0] == "hats superb"


@pytest.mark.parametrize(
    ("titles", "found"),
    [(["новое слово", "hats", None], ["новое слово"]), ([None, ""], []), ([], [])],
)
def test_unknown_words_match_and_empty_catalogues_are_searched(retriever, tmp_path, titles, found):
    assert (
        search(retriever, tmp_path, pl.DataFrame({"title": titles}, {"title": pl.String}), "Слово") == found
    )


def test_a_floor_needs_enough_clicks():
    random = np.linspace(0, 0.5, 1000)
    assert relevance_floor(np.full(3, 0.9), random) is None
    assert relevance_floor(np.full(300, 0.9), random) == 0.5


def test_each_ad_is_listed_as_it_was_last_seen(tmp_path):
    times = [datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hour) for hour in range(6)]
    columns = {"ad_id": [*"abcaab"], "title": [*"uvwxyz"], "bid": [1.0, 2, 3, 4, 5, None]}
    rows = pl.DataFrame({"timestamp": times, "hit_id": [*"012345"], "clicks": [0] * 6, **columns})
    ads = last_seen(write_log(tmp_path, rows, Fields(ad_text=("title",)), hits_per_partition=2))
    assert ads.rows() == [("c", "w", 3, times[2]), ("a", "y", 5, times[4]), ("b", "z", None, times[5])]
