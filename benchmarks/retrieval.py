"""The top 1,000 from clicklift's inverted index, PISA and bm25s, on the same postings and one core.

    pip install pyterrier-pisa bm25s
    python benchmarks/retrieval.py [--ads 300000 3000000] [--keep DIR]

The postings are the 8-bit BM25 weights of a simulated catalogue's titles and descriptions. The peers have
no static score, so there is none. They get all queries in one call, and clicklift gets one at a time.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import bm25s
import numpy as np
import pandas as pd
import polars as pl
from pyterrier_pisa import PisaIndex, _pisathon
from scipy.sparse import csr_array, load_npz, save_npz

from clicklift.arrays import load_arrays, save_arrays
from clicklift.retrieval.postings import Postings, impacts_of
from clicklift.simulator.world import World
from clicklift.text.sparse import batches, concatenate, count
from clicklift.text.tokens import join_texts, words
from clicklift.text.vocabulary import Vocabulary

K, SHORT, PAGES, PAGE_TERMS = 1000, 100, 20, 50
ALGORITHMS = ("maxscore", "block_max_maxscore", "block_max_wand", "ranked_or")


def prepare(ads, folder):
    world = World(ads, users=1000)
    texts = join_texts(world.catalogue(), ["title", "description"])
    counts = [count(words(batch)) for batch in batches(texts, 100_000)]
    vocabulary = Vocabulary.fit(counts)
    vectors = concatenate([vocabulary.known(vocabulary.bm25(part)) for part in counts])
    vectors = vectors._replace(values=vectors.values / vectors.values.max())
    save_arrays(folder / "clicklift", Postings.of(vectors, len(vocabulary))._asdict())
    lists = csr_array((impacts_of(vectors.values), vectors.keys, vectors.offsets)).tocsc()
    save_npz(folder / "lists.npz", lists, compressed=False)
    write_pisa(lists, folder / "pisa")

    def terms(texts):
        found = vocabulary.known(count(words(texts)))
        return [part.tolist() for part in np.split(found.keys, found.offsets[1:-1]) if len(part)]

    contexts = world.contexts(5000)
    searches = contexts.filter(pl.col("site").str.contains("search|shop"))["query"]
    # A simulated page has about 12 words that ads use too, so pages of one site are joined.
    pages = contexts.filter(pl.col("site") == "news-en")["query"]
    joined = pl.Series([" ".join(pages[i : i + 12]) for i in range(0, len(pages), 12)])
    long = [found[:PAGE_TERMS] for found in terms(joined) if len(found) >= PAGE_TERMS]
    queries = {"short": terms(searches)[:SHORT], "50-term pages": long[:PAGES]}
    (folder / "queries.json").write_text(json.dumps(queries))


def write_pisa(lists, folder):
    """In PISA's binary format, since its indexer takes a Python dictionary for each ad."""
    folder.mkdir()
    ads, terms = lists.shape
    lengths = np.diff(lists.indptr)
    docs = np.insert(lists.indices, lists.indptr[:-1], lengths)
    np.append([1, ads], docs).astype(np.uint32).tofile(folder / "inv.docs")
    np.insert(lists.data.astype(np.uint32), lists.indptr[:-1], lengths).tofile(folder / "inv.freqs")
    np.append(ads, np.bincount(lists.indices, minlength=ads)).astype(np.uint32).tofile(folder / "inv.sizes")
    for source, lexicon, size in (("documents", "doclex", ads), ("terms", "termlex", terms)):
        (folder / f"fwd.{source}").write_text("".join(f"{i:08d}\n" for i in range(size)))
        _pisathon.build_binlex(str(folder / f"fwd.{source}"), str(folder / f"fwd.{lexicon}"))
    (folder / "pt_meta.json").write_text('{"type": "sparse_index", "format": "pisa", "stemmer": "none"}')
    PisaIndex(folder, stops="none").quantized()  # compresses the lists


def fastest(search, queries):
    """CPU milliseconds a query in the best of three rounds, and the ads found for each query."""
    search(queries[:1])
    times = []
    for _ in range(3):
        start = time.process_time()
        found = search(queries)
        times.append(time.process_time() - start)
    return 1000 * min(times) / len(queries), found


def measure(folder):
    lists, postings = load_npz(folder / "lists.npz"), Postings(**load_arrays(folder / "clicklift"))
    ads = lists.shape[0]
    static = np.zeros(ads, np.float32)
    peer = bm25s.BM25(backend="numba")
    peer.vocab_dict, peer.unique_token_ids_set = {}, set(range(lists.shape[1]))
    peer.nonoccurrence_array = None
    arrays = lists.data.astype(np.float32), lists.indices.astype(np.int32), lists.indptr.astype(np.int32)
    peer.scores = dict(zip(("data", "indices", "indptr"), arrays, strict=True), num_docs=ads)
    pisa = PisaIndex(folder / "pisa", stops="none")
    pisa = {name: pisa.quantized(K, query_algorithm=name, toks_scale=1) for name in ALGORITHMS}

    def ours(queries):
        return [postings.top(np.array(q), np.ones(len(q), np.float32), static, K) for q in queries]

    def by_bm25s(queries):
        return peer.retrieve(queries, k=K, show_progress=False, n_threads=1).documents

    def by_pisa(algorithm):
        def search(queries):
            tokens = [{f"{term:08d}": 1.0 for term in query} for query in queries]
            return pisa[algorithm](pd.DataFrame({"qid": range(len(queries)), "query_toks": tokens}))

        return search

    for kind, queries in json.loads((folder / "queries.json").read_text()).items():
        algorithm = min(ALGORITHMS, key=lambda name: fastest(by_pisa(name), queries[: len(queries) // 10])[0])
        (own, found), (pisas, frame), (bm25, rows) = (
            fastest(search, queries) for search in (ours, by_pisa(algorithm), by_bm25s)
        )
        for i, query in enumerate(queries):
            scores = lists[:, query].astype(np.int64).sum(axis=1)
            best = np.sort(scores[scores > 0])[::-1][:K]
            for answer in (found[i], frame["docno"][frame["qid"] == i].astype(int), rows[i]):
                np.testing.assert_array_equal(scores[answer][: len(best)], best)
        cells = f"{own:.2f} | {pisas:.2f} ({algorithm}) | {bm25:.2f} | {min(pisas, bm25) / own:.1f}×"
        yield f"| {ads:,} | {kind} | {cells} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ads", type=int, nargs="+", default=[300_000, 3_000_000])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the indexes for the next run")
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as temporary:
        for size in arguments.ads:
            place = (arguments.keep or Path(temporary)) / str(size)
            if not (place / "queries.json").exists():
                prepare(size, place)
            rows += measure(place)
    # Last, since PISA prints its progress.
    print("| ads | queries | clicklift, ms | PISA, ms | bm25s, ms | over the faster |\n" + "| --- " * 6 + "|")
    print(*rows, sep="\n")
