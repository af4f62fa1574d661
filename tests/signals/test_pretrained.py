"""The signals that bring knowledge from outside the log: word vectors and the sentence encoder."""

import os
import socket
import sys
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from clicklift.data.fields import Fields
from clicklift.data.pairs import Pairs
from clicklift.errors import InputError
from clicklift.signals import signal_type
from clicklift.signals.protocol import score_pairs
from logs import write_log

FIELDS = Fields(context_text=("query",), ad_text=("title",))
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TITLES = ["wool rug for floors", "wool carpet for floors", "cheap flights to Rome", "cheap tickets to Rome"]


def rows_of(query, titles):
    return pl.DataFrame({"query": query, "title": titles, "ad_id": titles, "hit_id": "hit"}).with_columns(
        timestamp=datetime(2024, 1, 1, tzinfo=UTC), clicks=0
    )


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path / "log", rows_of("sale", TITLES), FIELDS)


@pytest.fixture
def library():
    if not os.environ.get("CI"):
        pytest.importorskip("sentence_transformers", reason="pip install '.[encoder]'")
    return __import__("sentence_transformers")


def fit(name, log, **settings):
    kind = signal_type(name)
    return kind.fit(log, kind.settings_type(**settings), seed=0)


def cosines(signal, query, titles):
    return score_pairs(signal, Pairs.of(rows_of(query, titles), FIELDS))[0]


def test_learned_vectors_bring_words_with_the_same_neighbours_together(log):
    carpet, tickets = cosines(fit("word_vectors", log, dimensions=3), "rug", ["carpet", "tickets"])
    assert carpet > 0.9
    assert tickets < 0.1


def test_glove_matches_words_that_the_log_never_had(log, datasets):
    signal = fit("word_vectors", log, file=datasets / "glove" / "glove.6B.50d.top20k.txt.gz")
    near, far, unknown = cosines(signal, "Cars", ["used vehicles", "banana cake", "qzxqzx"])
    assert near > far + 0.4
    assert unknown == 0


def test_the_encoder_gives_its_models_cosines_and_needs_no_network(log, library, tmp_path, monkeypatch):
    titles = ["affordable airline tickets", "wool rug"]
    query, *vectors = library.SentenceTransformer(MODEL).encode(["cheap flights", *titles])
    fit("encoder", log, model=MODEL).save(tmp_path / "signal")

    def refuse(*_):
        pytest.fail("scoring used the network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    found = cosines(signal_type("encoder").load(tmp_path / "signal"), "<b>Cheap</b> flights", titles)
    assert found == pytest.approx(np.array(vectors) @ query, abs=1e-4)
    assert found[0] > found[1] + 0.5
    from_folder = fit("encoder", log, model=str(tmp_path / "signal" / "model"), exact=False)
    assert cosines(from_folder, "cheap flights", titles) == pytest.approx(found, abs=1e-4)


def test_a_model_that_cannot_be_loaded_is_bad_input(log, library, tmp_path):
    with pytest.raises(InputError, match=r"signals\.encoder\.model: cannot load"):
        fit("encoder", log, model=str(tmp_path))


def test_without_the_extra_the_error_says_how_to_install_it(log, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"pip install ..\[encoder\]"):
        fit("encoder", log)
