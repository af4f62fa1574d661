import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from clicklift.retrieval.postings import MAX_IMPACT, Postings
from clicklift.text.sparse import Sparse


def index(impacts):
    rows = csr_array(impacts)
    values = (rows.data / MAX_IMPACT).astype(np.float32)
    return Postings.of(Sparse(rows.indices.astype(np.int64), values, rows.indptr), impacts.shape[1])


def random_impacts(rng, ads, highest):
    """From terms that no ad has to terms that all have, so some are lists and some are columns."""
    shares = np.array([0, 0.0005, 0.002, 0.01, 0.03, 0.06, 0.07, 0.1, 0.3, 0.5, 0.9, 1])
    return rng.integers(1, highest + 1, (ads, len(shares))) * (rng.random((ads, len(shares))) < shares)


def exhaustive(impacts, terms, weights, static, allowed, floor):
    """Every ad's score, or -inf where it may not be returned."""
    own = impacts[:, terms[terms >= 0]]
    match = own @ weights[terms >= 0].astype(np.float64)
    return np.where(own.any(axis=1) & allowed & (match >= floor), match + static, -np.inf)


@settings(max_examples=200)
@given(
    seed=st.integers(0, 2**32),
    ads=st.sampled_from([0, 1, 50, 4096, 4097, 40_000]),
    query=st.lists(st.tuples(st.integers(-1, 11), st.integers(-64, 64)), max_size=14),
    k=st.sampled_from([1, 7, 300, 50_000]),
    highest=st.sampled_from([1, MAX_IMPACT]),
    spread=st.sampled_from([0, 1, 100]),
    share_allowed=st.sampled_from([None, 0, 0.01, 0.7]),
    floor=st.sampled_from([-np.inf, 0, 0.5, 40]),
)
def test_it_equals_exhaustive_scoring(seed, ads, query, k, highest, spread, share_allowed, floor):
    """In 64ths no sum is rounded, so the order of ties is checked too."""
    rng = np.random.default_rng(seed)
    impacts = random_impacts(rng, ads, highest)
    terms, weights = np.array(query, np.int64).reshape(-1, 2).T
    weights = (weights / 64).astype(np.float32)
    static = (rng.integers(-64, 65, ads) * spread / 64).astype(np.float32)
    # Rising, the threshold never settles. Falling, the bet that later blocks are as good is lost.
    static = [static, np.sort(static), -np.sort(-static)][seed % 3]
    allowed = None if share_allowed is None else rng.random(ads) < share_allowed
    scores = exhaustive(impacts, terms, weights, static, True if allowed is None else allowed, floor)
    expected = np.argsort(-scores, kind="stable")[: min(k, np.isfinite(scores).sum())]
    assert index(impacts).top(terms, weights, static, k, allowed, floor).tolist() == expected.tolist()


@given(seed=st.integers(0, 2**32), scale=st.sampled_from([1e-6, 1e-2, 1e3]))
def test_rounding_loses_no_better_ad(seed, scale):
    rng = np.random.default_rng(seed)
    impacts, terms = random_impacts(rng, 30_000, MAX_IMPACT), np.arange(12)
    weights, static = (rng.normal(0, size, n).astype(np.float32) for size, n in ((scale, 12), (1, 30_000)))
    scores = exhaustive(impacts, terms, weights, static, True, -np.inf)
    found = index(impacts).top(terms, weights, static, 20)
    np.testing.assert_allclose(scores[found], np.sort(scores)[::-1][:20], rtol=1e-5, atol=1e-3 * scale)


def test_a_mask_of_another_catalogue_is_refused():
    postings, nothing = index(np.ones((5, 1), int)), np.zeros(5, np.float32)
    with pytest.raises(ValueError, match="5 ads"):
        postings.top(np.array([0]), nothing[:1], nothing, 3, np.ones(4, bool))
