from collections import Counter
from math import log, sqrt

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from clicklift.hashing import hash_strings
from clicklift.text.sparse import count, dot
from clicklift.text.tokens import Tokens, words
from clicklift.text.vocabulary import Vocabulary


def counts(*texts):
    return count(words(pl.Series(texts, dtype=pl.String)))


# Multiples of 16 all collide in a small table.
vectors = st.lists(
    st.lists(st.sampled_from([-16, 0, 1, 2, 15, 16, 32, 48]), max_size=6), min_size=1, max_size=5
)


@given(vectors, st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4)), max_size=30))
@example([[0, 16, 32], [0]], [(0, 0), (1, 0), (0, 0)] * 10)
def test_dot_products_equal_a_plain_reference(texts, pairs):
    keys = np.array([key for text in texts for key in text], np.int64)
    counted = count(Tokens(keys, np.cumsum([0, *map(len, texts)])))
    left, right = (np.array([pair[side] % len(texts) for pair in pairs], np.int64) for side in (0, 1))
    expected = [sum(Counter(texts[i])[key] for key in texts[j]) for i, j in zip(left, right, strict=True)]
    assert dot(counted, counted, left, right).tolist() == expected


def test_idf_counts_documents_over_batches():
    vocabulary = Vocabulary.fit([counts("a a b", "a"), counts("a c", None)])
    idf = vocabulary.idf(hash_strings(pl.Series(["a", "b", "unseen"])))
    assert idf == pytest.approx([log(5 / 3.5), log(5 / 1.5), log(5 / 0.5)])


@pytest.mark.parametrize("limit", [{"max_size": 2}, {"min_documents": 2}])
def test_a_limit_keeps_the_commonest_tokens(limit):
    vocabulary = Vocabulary.fit([counts("a b c", "a b", "a")], **limit)
    known = vocabulary.known(counts("c b b", "z", "a"))
    assert [part.tolist() for part in known] == [[1, 0], [2, 1], [0, 1, 1, 2]]


def test_tfidf_vectors_have_length_one_and_an_idf_floor():
    vocabulary = Vocabulary.fit([counts("a b", "a")])
    a, b = sqrt(2) * log(3 / 2.5), log(3 / 1.5)
    assert vocabulary.tfidf(counts("a b a", "")).values == pytest.approx(
        np.array([a, b]) / sqrt(a * a + b * b)
    )
    assert vocabulary.tfidf(counts("a b a", "a"), min_idf=0.5).values.tolist() == [1]


def test_a_vocabulary_of_no_documents_still_weighs():
    vocabulary = Vocabulary.from_arrays(Vocabulary.fit([]).to_arrays())
    assert vocabulary.bm25(counts("a")).values == pytest.approx([log(2)])
    assert len(vocabulary.tfidf(counts()).keys) == 0


def test_dot_products_of_long_vectors():
    counted = count(Tokens(np.r_[0:700, 100:900] * 7919, np.array([0, 700, 1500])))
    assert dot(counted, counted, np.array([0, 1]), np.array([1, 1])).tolist() == [600, 800]
