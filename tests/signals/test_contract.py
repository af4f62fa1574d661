"""What the Protocol promises, checked for every signal that there is."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from clicklift.data.fields import Fields
from clicklift.data.pairs import Pairs
from clicklift.signals import signal_names, signal_type
from clicklift.signals.protocol import score_pairs
from logs import write_log

FIELDS = Fields(
    context_text=("query", "page"),
    context_ids=("user_id",),
    context_categorical=("site",),
    context_numeric=("age",),
    ad_text=("title", "description"),
    ad_categorical=("category",),
    pair_numeric=("position",),
)
START = datetime(2024, 1, 1, tzinfo=UTC)
HITS = 160
PRODUCTS = ["red shoes", "cheap flights", "дешевые ковры", "格安ホテル", "12|7", "green tea"]
STRANGE = [None, "", " !? ", "unheard of", "مرحبا بالعالم", "北京酒店", "ｼｭｰｽﾞ", "993|41", "🙂", "red " * 400]

_PAIR_MODEL = {"max_passes": 2, "batch_size": 16, "max_context_length": 6, "max_ad_length": 7}
SMALL = {
    "dssm": {"layers": (40, 16), "batch_size": 32},
    "linear": {"bits": 16},
    "encoder": {"model": "sentence-transformers/all-MiniLM-L6-v2", "max_tokens": 12},
    "deep_word_match": _PAIR_MODEL,
    "deep_char_match": _PAIR_MODEL,
    **{name: {"topics": 6, "passes": 4} for name in ("lsa", "plsa", "lda")},
}


def rows_of(queries, titles, **columns):
    texts = pl.DataFrame({"query": queries, "title": titles}, {"query": pl.String, "title": pl.String})
    plain = {"user_id": "u", "site": "s", "category": None, "page": None, "description": "free delivery"}
    return texts.with_columns(
        **{name: pl.lit(value, pl.String) for name, value in plain.items()},
        timestamp=START,
        ad_id="title",
        age=pl.lit(None, pl.Float64),
        position=1.0,
    ).with_columns(**columns)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Each hit shows three products, and its query's own is clicked."""
    rng = np.random.default_rng(0)
    shown = np.array([rng.choice(PRODUCTS, 3, replace=False) for _ in range(HITS)])
    titles = [f"{product} {rng.choice(['sale', 'online', 'today'])}" for product in shown.ravel()]
    hit = pl.int_range(pl.len()) // 3
    rows = rows_of(
        shown[:, 0].repeat(3).tolist(),
        titles,
        timestamp=START + timedelta(minutes=1) * hit,
        hit_id=hit.cast(pl.String),
        clicks=pl.int_range(pl.len()) % 3 == 0,
        user_id=(hit % 7).cast(pl.String),
        age=hit % 50,
    )
    return write_log(tmp_path_factory.mktemp("log"), rows, FIELDS, hits_per_partition=70)


@pytest.fixture(scope="module")
def pairs():
    """Every known and strange text with every other: more than any signal's smallest batch."""
    texts = PRODUCTS + STRANGE
    return rows_of([text for text in texts for _ in texts], texts * len(texts))


@pytest.fixture(scope="module", params=signal_names())
def name(request):
    if request.param == "encoder" and not os.environ.get("CI"):
        pytest.importorskip("sentence_transformers", reason="pip install '.[encoder]'")
    return request.param


@pytest.fixture(scope="module")
def signal(name, log):
    return fit(name, log)


@pytest.fixture(scope="module")
def scored(signal, pairs):
    return scores(signal, pairs)


def fit(name, log, earlier=None):
    kind = signal_type(name)
    return kind.fit(log, kind.settings_type(**SMALL.get(name, {})), 0, earlier)


def scores(signal, rows):
    return score_pairs(signal, Pairs.of(rows, FIELDS))


def saved(signal, folder):
    folder.mkdir()
    signal.save(folder)
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def row_by_row(arrays, size):
    """Each ad's part of every array, which fails unless they follow the catalogue's convention."""
    rows = {}
    for key, array in arrays.items():
        stem, _, kind = key.rpartition("_")
        if kind == "offsets":
            assert (len(array), array[0]) == (size + 1, 0)
        elif kind in ("keys", "values"):
            assert len(array) == arrays[f"{stem}_offsets"][-1]
            rows[key] = [part.tobytes() for part in np.split(array, arrays[f"{stem}_offsets"][1:-1])]
        else:
            assert len(array) == size
            rows[key] = [row.tobytes() for row in array]
    return rows


def test_any_text_gets_a_number_in_each_column(name, signal, pairs, scored):
    assert signal.applies(FIELDS)
    assert (scored.shape, scored.dtype) == ((len(set(signal.columns)), pairs.height), np.float32)
    assert all(column.startswith(f"{name}.") for column in signal.columns)
    assert np.isfinite(scored[0]).all()
    assert not np.isinf(scored).any()


def test_it_tells_a_querys_product_from_the_others_in_every_script(name, scored):
    table = scored[0].reshape(len(PRODUCTS + STRANGE), -1)[: len(PRODUCTS), : len(PRODUCTS)]
    misses = np.count_nonzero(table.diagonal() <= table.mean(axis=1))
    assert misses <= (name == "lda")  # it gives a short text one topic, which one added word can change


def test_a_pair_scores_the_same_to_the_bit_in_any_batch(signal, pairs, scored):
    for row in range(0, pairs.height, 19):
        np.testing.assert_array_equal(scores(signal, pairs[row]), scored[:, [row]])
    order = np.random.default_rng(0).permutation(pairs.height)[:100]
    contexts, ads = signal.encode_contexts(pairs[order]), signal.encode_ads(pairs[order[::-1].copy()])
    each = np.arange(len(order))
    np.testing.assert_array_equal(signal.score(contexts, ads, each, each[::-1].copy()), scored[:, order])


def test_a_catalogue_can_be_updated_ad_by_ad(signal, pairs):
    ads, changed = pairs.head(80).select(FIELDS.ad), [79, 3, 6, 15, 3]
    whole = row_by_row(signal.encode_ads(ads), ads.height)
    part = row_by_row(signal.encode_ads(ads[changed]), len(changed))
    assert part == {key: [rows[i] for i in changed] for key, rows in whole.items()}


def test_no_rows_give_no_scores(signal, pairs):
    assert scores(signal, pairs.clear()).shape == (len(signal.columns), 0)


def test_equal_fits_save_equal_bytes_and_load_to_equal_scores(name, log, signal, pairs, scored, tmp_path):
    files = saved(signal, tmp_path / "first")
    assert files == saved(fit(name, log), tmp_path / "second")
    assert {file.suffix for file in files} <= {".json", ".npy", ".safetensors"}
    loaded = type(signal).load((tmp_path / "first").rename(tmp_path / "moved"))
    np.testing.assert_array_equal(scores(loaded, pairs), scored)
    assert saved(loaded, tmp_path / "third") == files


@pytest.mark.parametrize("hits", [0, 1])
def test_a_tiny_window_gives_a_signal_that_a_later_fit_can_follow(name, log, signal, pairs, hits, tmp_path):
    window, few = log.window(end=START + timedelta(minutes=hits)), pairs[::51]
    saved(tiny := fit(name, window), tmp_path / "tiny")
    loaded = type(tiny).load(tmp_path / "tiny")
    assert loaded.columns == signal.columns
    assert np.isfinite(scores(loaded, few)[0]).all()
    assert np.isfinite(list(loaded.diagnose(window).figures.values())).all()
    if signal.supervised:
        assert np.isfinite(scores(fit(name, log.window(end=START + timedelta(minutes=9)), tiny), few)).all()


def test_a_log_whose_texts_are_all_empty_gives_a_signal(name, log, pairs, tmp_path):
    rows = pl.concat(log.partitions()).with_columns(
        pl.lit(None, pl.String).alias(text) for text in FIELDS.ad_text
    )
    empty = write_log(tmp_path, rows.head(180).with_columns(query=pl.lit("?")), FIELDS)
    assert np.isfinite(scores(fit(name, empty), pairs[::51])[0]).all()


def test_diagnostics_are_finite(signal, log):
    diagnostics = signal.diagnose(log.window(START + timedelta(minutes=HITS - 20)))
    assert bool(diagnostics.curves) == signal.supervised
    assert all(np.isfinite(curve).all() for curve in diagnostics.curves.values())
    assert np.isfinite(list(diagnostics.figures.values())).all()


def test_importing_every_signal_loads_no_heavy_library():
    script = """
import sys
from clicklift.signals import signal_names, signal_type
[signal_type(name).settings_type() for name in signal_names()]
print(*{"torch", "sklearn", "transformers", "scipy.sparse", "pandas"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["dssm", "deep_word_match", "deep_char_match", "encoder"])
def test_a_signal_fitted_on_a_gpu_scores_the_same_on_a_cpu(name, log, pairs, tmp_path, monkeypatch):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    monkeypatch.setattr("clicklift.signals.dssm.tower._WORTH_A_GPU", 1)
    saved(fit(name, log), tmp_path / "signal")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    on_gpu = scores(signal_type(name).load(tmp_path / "signal"), pairs)
    assert torch.cuda.max_memory_allocated() > before
    pairs.write_parquet(tmp_path / "pairs.parquet")
    script = """
import sys, numpy, pathlib, polars
from clicklift.signals import signal_type
signal, rows = signal_type(sys.argv[1]).load(pathlib.Path("signal")), polars.read_parquet("pairs.parquet")
each = numpy.arange(rows.height)
numpy.save("scores", signal.score(signal.encode_contexts(rows), signal.encode_ads(rows), each, each))
"""
    no_gpu = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", script, name], cwd=tmp_path, env=no_gpu, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "scores.npy"), on_gpu)
