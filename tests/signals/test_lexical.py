from datetime import UTC, datetime, timedelta
from math import log, sqrt

import numpy as np
import polars as pl
import pytest

from clicklift.data.fields import Fields
from clicklift.data.pairs import Pairs
from clicklift.signals import signal_type
from clicklift.signals.protocol import score_pairs
from logs import write_log

FIELDS = Fields(context_text=("query", "page"), ad_text=("title", "description"))
START = datetime(2024, 1, 1, tzinfo=UTC)
every_signal = pytest.mark.parametrize("name", ["tfidf", "bm25", "trigram"])


def rows_of(**columns):
    rows = pl.DataFrame(columns, dict.fromkeys(columns, pl.String))
    absent = {name: pl.lit(None, pl.String) for name in FIELDS.all if name not in columns}
    times = pl.Series([START + timedelta(hours=i) for i in range(rows.height)])
    return rows.with_columns(**absent, timestamp=times, hit_id=times.cast(pl.String), clicks=0)


@pytest.fixture
def shown(tmp_path):
    titles = ["red shoes"] * 3 + ["red hat", "blue cap for kids"]
    return write_log(tmp_path / "log", rows_of(ad_id=list("aaabc"), title=titles), FIELDS, 2)


def fit(name, shown, **settings):
    kind = signal_type(name)
    return kind.fit(shown, kind.settings_type(**settings), seed=0)


def scores(signal, **columns):
    return score_pairs(signal, Pairs.of(rows_of(**columns), FIELDS))


def test_tfidf_takes_idf_from_distinct_ads(shown):
    red, shoes = log(4 / 2.5), log(4 / 1.5)
    found = scores(fit("tfidf", shown), query=["Shoes"], title=["red shoes"])
    assert found[0, 0] == pytest.approx(shoes / sqrt(red**2 + shoes**2))


def test_the_cap_keeps_the_ads_shown_last(shown):
    found = scores(fit("tfidf", shown, max_ads=2), query=["red"], title=["red hat"])
    assert found[0, 0] == pytest.approx(sqrt(0.5))


def test_bm25_follows_its_formula(shown):
    found = scores(fit("bm25", shown, k1=2, b=0.5), query=["red boots"], title=["red red hat"])
    assert found[0, 0] == pytest.approx(log(4 / 2.5) * 2 * 3 / (2 + 2 * (0.5 + 0.5 * 3 / (8 / 3))))


def test_only_trigrams_survive_a_typo(shown):
    pair = {"query": ["кросовки"], "title": ["Кроссовки"]}
    assert scores(fit("trigram", shown), **pair)[0, 0] > 0.7
    assert scores(fit("tfidf", shown), **pair)[0, 0] == 0


@every_signal
def test_each_pair_of_texts_has_its_column(name, shown):
    signal = fit(name, shown)
    found = scores(signal, query=["red"], page=["hat"], title=["hat"], description=["cap"])
    assert [signal.columns[i] for i in np.flatnonzero(found)] == [f"{name}.page_title"]
    assert len(signal.columns) == len(found) == 4


@every_signal
@pytest.mark.parametrize("end", [None, START], ids=["rows", "no rows"])
def test_unseen_words_match_and_empty_texts_score_zero(name, end, shown):
    queries, titles = ["格安ホテル", "7|993", "7|993", None, "red"], ["ﾎﾃﾙ予約", "993", "99", "red", "!"]
    found = scores(fit(name, shown.window(end=end)), query=queries, title=titles)
    assert np.sign(found[0]).tolist() == [1, 1, 0, 0, 0]


@every_signal
def test_a_loaded_signal_scores_a_pair_alone_as_in_a_batch(name, shown, tmp_path):
    rng = np.random.default_rng(0)
    known = ["red", "shoes", "hat", "blue", "cap", "for", "kids", "new"]
    queries, titles = ([" ".join(text) for text in rng.choice(known, (9000, 7))] for _ in range(2))
    signal = fit(name, shown)
    signal.save(tmp_path / "saved")
    loaded, together = type(signal).load(tmp_path / "saved"), scores(signal, query=queries, title=titles)
    for i in range(0, 9000, 999):
        assert np.array_equal(scores(loaded, query=[queries[i]], title=[titles[i]])[:, 0], together[:, i])
