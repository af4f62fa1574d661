from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from scipy.special import digamma

from clicklift.data.fields import Fields
from clicklift.data.pairs import Pairs
from clicklift.errors import InputError
from clicklift.signals import signal_type
from clicklift.signals._topic_model import _digamma
from clicklift.signals.protocol import score_pairs
from logs import write_log

FIELDS = Fields(context_text=("query",), ad_text=("title",), ad_ids=("ad_id", "campaign_id"))
THEMES = [["rug", "carpet", "mat", "floor", "wool"], ["flight", "ticket", "plane", "trip", "seat"]]
METHODS = pytest.mark.parametrize("name", ["lsa", "plsa", "lda"])


def rows_of(titles, query=None, campaigns=None):
    return pl.DataFrame({"title": titles, "campaign_id": campaigns or "c"}).with_columns(
        query=pl.lit(query, pl.String),
        timestamp=datetime(2024, 1, 1, tzinfo=UTC),
        ad_id=pl.int_range(pl.len()).cast(pl.String),
        hit_id=pl.lit("hit"),
        clicks=0,
    )


def fit(name, folder, rows, **settings):
    kind = signal_type(name)
    return kind.fit(write_log(folder, rows, FIELDS), kind.settings_type(topics=2, **settings), seed=0)


def themed_titles():
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(THEMES[i % 2], 3, replace=False)) for i in range(60)]


@METHODS
def test_words_of_one_theme_are_close(name, tmp_path):
    signal = fit(name, tmp_path, rows_of(themed_titles()))
    near, far, unknown = score_pairs(signal, Pairs.of(rows_of(["carpet", "plane", "xyz"], "rug"), FIELDS))[0]
    assert near > 0.99
    assert far < 0.65
    assert unknown == 0


@pytest.mark.parametrize("name", ["plsa", "lda"])
def test_the_second_column_is_the_kullback_leibler_divergence(name, tmp_path):
    signal = fit(name, tmp_path, rows_of(themed_titles()))
    p, q = signal.model.vectors(pl.Series(["rug mat", "trip seat wool"]))
    found = score_pairs(signal, Pairs.of(rows_of(["trip seat wool", "xyz"], "rug mat"), FIELDS))[1]
    assert found == pytest.approx([p @ np.log(p / q), np.nan], abs=1e-5, nan_ok=True)


def test_a_campaigns_titles_can_be_one_document(tmp_path):
    """No title has two words, so only the campaigns show which belong together."""
    titles = [word for _ in range(6) for theme in THEMES for word in theme]
    order = np.random.default_rng(0).permutation(len(titles))
    rows = rows_of([titles[i] for i in order], campaigns=[str(i // 5) for i in order])
    signal = fit("lsa", tmp_path, rows, join_by=["campaign_id"])
    found = score_pairs(signal, Pairs.of(rows_of(["carpet", "plane"], "rug"), FIELDS))[0]
    assert found == pytest.approx([1, 0], abs=1e-3)
    with pytest.raises(InputError, match="'user_id', which this log lacks"):
        fit("lsa", tmp_path, rows, join_by=["user_id"])


def test_digamma_equals_scipys():
    points = np.geomspace(1e-3, 1e3, 20)
    assert [_digamma(x) for x in points] == pytest.approx(digamma(points), abs=2e-6)
