import polars as pl
import pytest

from clicklift.text.sparse import count
from clicklift.text.spelling import Spelling
from clicklift.text.tokens import words
from clicklift.text.vocabulary import Vocabulary

DOCUMENTS = ["faucet кровать x1000 rug paint", "paint", "point"]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("fauct faucets faucit fuacet", "faucet faucet faucet faucet"),
        ("кровати", "кровать"),
        ("pint point", "paint point"),
        ("x1001 rag fuacit 通販", "x1001 rag fuacit 通販"),
        (None, None),
    ],
)
def test_an_unknown_word_is_read_as_the_commonest_near_one(typed, read):
    vocabulary = Vocabulary.fit([count(words(pl.Series(DOCUMENTS)))])
    spelling = Spelling.fit(["point", "pints", *DOCUMENTS[0].split()], vocabulary)
    found = spelling.words(pl.Series(["rug", typed]), vocabulary)
    assert found.keys.tolist() == words(pl.Series(["rug", read])).keys.tolist()
