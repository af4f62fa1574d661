import subprocess
import sys
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
import torch

from clicklift.data.fields import Fields
from clicklift.errors import InputError
from clicklift.signals.dssm.clicks import Clicks, wrong_title_rate
from clicklift.signals.dssm.network import DENSE_SHARE, EPSILON, Network
from clicklift.signals.dssm.settings import STUDY, DssmSettings
from clicklift.signals.dssm.signal import WRONG_TITLE, Dssm
from clicklift.signals.dssm.tower import Tower, token_counts
from clicklift.signals.dssm.training import Trainer
from logs import write_log

FIELDS = Fields(context_text=("query",), ad_text=("title", "description"))
START = datetime(2024, 1, 1, tzinfo=UTC)
SMALL = DssmSettings(layers=(50, 30, 16), batch_size=64)
TEXTS = pl.Series(
    ["cheap flights", "cheap hotels in Rome", "авиабилеты в Рим", "格安航空券", "12|7", "in in"]
)

_letters = np.random.default_rng(0).choice
QUERIES = ["".join(_letters(list("abcdefghijklm"), 6)) for _ in range(20)]
TITLES = ["".join(_letters(list("nopqrstuvwxyz"), 6)) for _ in range(20)]


def at(hit):
    return START + timedelta(minutes=hit)


def log_of(folder, rows):
    """`rows` are (hit, query, title, clicks, impressions)."""
    frame = pl.DataFrame(rows, ["hit", "query", "title", "clicks", "impressions"], orient="row")
    frame = frame.with_columns(
        timestamp=pl.lit(START) + pl.duration(minutes="hit"),
        hit_id=pl.col("hit").cast(pl.String),
        ad_id="title",
        description=pl.lit("free delivery"),
    )
    return write_log(folder, frame, FIELDS, hits_per_partition=400)


@pytest.fixture(scope="module")
def synonyms(tmp_path_factory):
    """1,200 hits in which query i clicks title i, with which it shares no letter, and skips two others."""
    rng = np.random.default_rng(0)
    rows = [
        (hit, QUERIES[shown[0]], TITLES[title], int(title == shown[0]), 1)
        for hit in range(1200)
        for shown in [rng.choice(20, 3, replace=False)]
        for title in shown
    ]
    return log_of(tmp_path_factory.mktemp("log"), rows)


@pytest.fixture(scope="module")
def fitted(synonyms):
    return Dssm.fit(synonyms.window(end=at(1000)), SMALL, seed=0)


def cosine(signal, queries, titles):
    contexts = signal.encode_contexts(pl.DataFrame({"query": queries}, {"query": pl.String}))
    ads = signal.encode_ads(pl.DataFrame({"title": titles}, {"title": pl.String}))
    return signal.score(contexts, ads, np.arange(len(queries)), np.arange(len(titles)))[0]


def saved_bytes(signal, folder):
    signal.save(folder)
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def counts_of(texts, settings=SMALL):
    return list(token_counts(pl.Series(texts), settings))


def random_tower(settings):
    rng = np.random.default_rng(0)
    tower = Tower.start(counts_of([*TEXTS, *TEXTS[:3]]), settings, rng)
    for bias in tower.parameters[1::2]:
        bias += rng.normal(0, 0.1, bias.shape)
    return tower


@pytest.mark.parametrize(
    "changes", [{}, {"words": False}, {"share_negatives": False}, {"negatives": "same_hit"}], ids=str
)
def test_it_learns_synonyms_that_share_no_letters(synonyms, changes):
    signal = Dssm.fit(synonyms.window(end=at(1000)), SMALL.model_copy(update=changes), seed=0)
    diagnostics = signal.diagnose(synonyms.window(start=at(1000)))
    losses, errors = diagnostics.curves.values()
    assert diagnostics.figures[WRONG_TITLE] < 0.01
    assert errors[0][1] > 0.5
    assert losses[-1][1] < losses[0][1]


def test_the_recipe_of_the_study_lowers_its_loss(synonyms):
    losses = Dssm.fit(synonyms, STUDY, seed=0).manifest.training.curves["training loss"]
    assert np.log(5) + 0.05 > losses[0][1] > losses[-1][1]


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_the_sparse_update_equals_plain_autograd(optimizer):
    tower = random_tower(SMALL.model_copy(update={"optimizer": optimizer}))
    inputs = tower.inputs(*counts_of(TEXTS))
    dense = np.zeros((len(TEXTS), len(tower.parameters[0])), np.float32)
    np.add.at(dense, (inputs.owners(), inputs.keys), inputs.values)
    plain = [torch.tensor(array, requires_grad=True) for array in tower.parameters]
    squares = [0] * len(plain)
    network = Network(tower, inputs)

    def loss_of(vectors):
        return (vectors[0] - vectors[1:]).square().sum()

    for texts in np.array([[0, 1, 5], [3, 1, 2], [4, 0, 0]]):
        network.step(texts, loss_of)
        hidden = torch.from_numpy(dense[texts])
        for weights, bias in zip(plain[::2], plain[1::2], strict=True):
            hidden = torch.tanh(hidden @ weights + bias)
        gradients = torch.autograd.grad(loss_of(hidden / hidden.norm(dim=1, keepdim=True)), plain)
        for i, gradient in enumerate(gradients):
            squares[i] = squares[i] + gradient.square().mean(dim=1, keepdim=True)
            adagrad = (DENSE_SHARE if i else 1) / (squares[i] + EPSILON).sqrt()
            plain[i].data -= SMALL.learning_rate * gradient * (adagrad if optimizer == "adagrad" else 1)
    network.keep()
    for ours, theirs in zip(tower.parameters, plain, strict=True):
        np.testing.assert_allclose(ours, theirs.detach(), atol=2e-5)


@pytest.mark.parametrize("settings", [DssmSettings(), STUDY, SMALL, DssmSettings(layers=(7,))])
def test_the_serving_encoder_equals_the_torch_tower(settings):
    tower = random_tower(settings)
    expected = Network(tower, tower.inputs(*counts_of(TEXTS))).encode(np.arange(len(TEXTS)))
    np.testing.assert_allclose(tower.encode(TEXTS), expected, atol=1e-5)


def test_a_catalogue_gets_the_same_bits_from_torch(monkeypatch):
    tower = random_tower(DssmSettings())
    expected = tower.encode(TEXTS)
    monkeypatch.setattr("clicklift.signals.dssm.tower._WORTH_A_GPU", 1)
    assert np.array_equal(tower.encode(TEXTS), expected)


@pytest.mark.parametrize("settings", [DssmSettings(), SMALL])
def test_a_vector_is_the_same_to_the_bit_in_any_batch(settings):
    tower = random_tower(settings)
    order = np.random.default_rng(0).integers(0, len(TEXTS), 1031)
    alone = np.concatenate([tower.encode(TEXTS[i : i + 1]) for i in range(len(TEXTS))])
    assert np.array_equal(tower.encode(TEXTS.gather(order)), alone[order])


def test_repeated_texts_score_as_they_do_alone(fitted):
    together = cosine(fitted, QUERIES * 5 + [None], TITLES[::-1] * 5 + ["x"])
    assert np.array_equal(together, [*np.tile(cosine(fitted, QUERIES, TITLES[::-1]), 5), 0])


@pytest.mark.parametrize("share", [True, False])
def test_a_repeat_of_the_clicked_title_is_no_negative(tmp_path, share):
    settings = SMALL.model_copy(update={"share_negatives": share})
    clicks = Clicks.read(
        log_of(tmp_path, [(i, QUERIES[i], "one", 1, 1) for i in range(9)]), ["title"], settings
    )
    trainer = Trainer(random_tower(settings), clicks, counts_of(clicks.texts), np.random.default_rng(0))
    assert trainer.step(np.arange(9)) == 0


def test_aggregated_rows_count_by_their_clicks(tmp_path):
    rows = [
        (hit, QUERIES[query], TITLES[title], 30 if query == title else 1, 100)
        for hit in range(60)
        for query in [hit % 6]
        for title in range(6)
    ]
    signal = Dssm.fit(log_of(tmp_path, rows), SMALL, seed=0)
    scores = cosine(signal, np.repeat(QUERIES[:6], 6), TITLES[:6] * 6).reshape(6, 6)
    assert scores.argmax(axis=1).tolist() == list(range(6))


def test_the_wrong_title_rate_counts_ties_and_chance(synonyms):
    clicks = Clicks.read(synonyms, ["title"], SMALL)
    rate = partial(wrong_title_rate, clicks, np.arange(len(clicks)))
    rng = np.random.default_rng(0)
    assert rate(lambda texts: np.zeros((len(texts), 4), np.float32)) == 1
    by_chance = [rate(lambda texts: rng.standard_normal((len(texts), 64), np.float32)) for _ in range(30)]
    assert np.mean(by_chance) == pytest.approx(0.8, abs=0.03)


def test_same_hit_negatives_are_the_unclicked_titles_of_the_hit(tmp_path):
    rows = [(0, "q", "a", 1, 1), (0, "q", "b", 0, 1), (0, "q", "c", 0, 1), (1, "q", "d", 0, 1)]
    rows += [(2, "q", "e", 1, 1), (3, "q", "f", 0, 1), (3, "q", "g", 1, 1), (4, "q", "h", 2, 9)]
    clicks = Clicks.read(log_of(tmp_path, rows), ["title"], DssmSettings(negatives="same_hit"))
    drawn = clicks.negatives(np.arange(len(clicks)), 50, np.random.default_rng(0))
    assert [set(clicks.texts.gather(titles)) for titles in drawn] == [{"b", "c"}, {"f"}]


@pytest.mark.parametrize("cap", [{"max_clicks": 500}, {"max_text_bytes": 500 * 12}])
def test_caps_keep_the_newest_clicks(synonyms, cap):
    assert Clicks.read(synonyms, ["title"], DssmSettings(**cap)).hit.tolist() == list(range(700, 1200))


def test_the_same_seed_gives_the_same_bytes(synonyms, fitted, tmp_path):
    again, other = (Dssm.fit(synonyms.window(end=at(1000)), SMALL, seed) for seed in (0, 1))
    assert saved_bytes(fitted, tmp_path / "a") == saved_bytes(again, tmp_path / "b")
    assert saved_bytes(fitted, tmp_path / "c") != saved_bytes(other, tmp_path / "d")


def test_a_later_fit_starts_from_the_earlier_one(synonyms, fitted):
    later = Dssm.fit(synonyms, SMALL, 0, earlier=fitted)
    assert later.manifest.last_hit == 1199
    assert later.manifest.training.curves["wrong title among 5, validation"][0][1] < 0.01


def test_a_new_vocabulary_keeps_what_each_token_learned(fitted):
    texts = pl.Series([*QUERIES, *TITLES] * 2 + ["new words"] * 9)
    tower = fitted.tower.continued(counts_of(texts))
    assert len(tower.vocabulary) > len(fitted.tower.vocabulary)
    old, new = (each.parameters[0][each.inputs(*counts_of(QUERIES)).keys] for each in (fitted.tower, tower))
    assert np.array_equal(old, new)


@pytest.mark.parametrize("negatives", ["random", "same_hit"])
@pytest.mark.parametrize("hits", [0, 1, 60])
def test_few_clicks_still_give_a_signal(synonyms, hits, negatives):
    window = synonyms.window(end=at(hits))
    signal = Dssm.fit(window, DssmSettings(negatives=negatives), seed=0)
    near, far = cosine(signal, ["red running shoes"] * 2, ["running shoes", "hotels in Rome"])
    assert near > far + 0.3
    assert bool(signal.diagnose(window).figures) == bool(hits)


def test_unseen_scripts_match_themselves_and_empty_texts_score_zero(fitted):
    found = cosine(fitted, ["格安航空券", "Билеты", None, "a", "!"], ["格安航空券", "билеты", "a", "", None])
    assert found == pytest.approx([1, 1, 0, 0, 0], abs=1e-4)


def test_other_ad_texts_are_read_on_request(synonyms):
    signal = Dssm.fit(synonyms.window(end=START), DssmSettings(ad_texts=["title", "description"]), seed=0)
    ads = signal.encode_ads(pl.DataFrame({"title": ["red"], "description": ["shoes"]}))
    assert np.array_equal(ads["vectors"], signal.tower.encode(pl.Series(["red shoes"])))
    with pytest.raises(InputError, match="did you mean 'title'"):
        Dssm.fit(synonyms, DssmSettings(ad_texts=["titel"]), seed=0)


def test_a_loaded_signal_gives_the_same_vectors_without_torch(fitted, tmp_path):
    fitted.save(tmp_path)
    script = """
import pathlib, sys, polars
from clicklift.signals import signal_type
signal = signal_type("dssm").load(pathlib.Path(sys.argv[1]))
print(signal.encode_ads(polars.DataFrame({"title": [sys.argv[2]]}))["vectors"].tobytes().hex())
print("torch" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path, TITLES[0]], text=True)
    assert printed.split() == [fitted.tower.encode(pl.Series(TITLES[:1])).tobytes().hex(), "False"]
