"""What a champion's index of a simulated catalogue costs, and its neighbours beside USearch's and exact ones.

    pip install usearch
    python benchmarks/retrieval_search.py WORKSPACE SIMULATION

Indexes are built on all cores and searched on one. Recall is the share of the 500 nearest ads that is found,
where an ad as near as the 500th counts. The filter allows a random tenth of the ads.
"""

import argparse
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from usearch.index import Index as Graph

from clicklift.counters.table import CounterTable
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import champion
from clicklift.retrieval.neighbours import Exact, build_neighbours
from clicklift.simulator.world import World
from clicklift.storage import Workspace

WANTED = 500


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def main(arguments, scratch):
    workspace, world = Workspace(arguments.workspace), World.load(arguments.simulation)
    version = champion(workspace)
    bundle, ads = Bundle.load(workspace.fetch(version.bundle)), world.catalogue()
    retriever, signals = bundle.retriever, {"dssm": bundle.signals["dssm"]}
    side = bundle.schema.encode_ads(ads, signals)
    _, first = timed(retriever.build_index, ads, side, scratch / "first")
    _, again = timed(retriever.build_index, ads, side, scratch / "again", scratch / "first")
    table = CounterTable.load(workspace.fetch(version.counters))
    index, counted = timed(retriever.open_index(scratch / "first", side).with_counters, table)
    print(f"{ads.height:,} ads: built in {first:.1f} s, again in {again:.1f} s; new counters {counted:.2f} s")

    contexts = world.contexts(400).with_columns(depth=4.0)
    asked = [(one, bundle.schema.encode_contexts(one, signals)) for one in contexts.iter_slices(1)]
    is_search = contexts["site"].str.contains("search|shop").to_numpy()
    tenth = np.random.default_rng(0).random(ads.height) < 0.1
    index.search(*asked[0], 1000)
    print("\n| `search`, ms | median | p99 |\n| --- | --- | --- |")
    for allowed, note in ((None, ""), (tenth, ", filtered")):
        times = 1000 * np.array([timed(index.search, *one, 1000, allowed)[1] for one in asked])
        for kind, part in (("queries", times[is_search]), ("pages", times[~is_search])):
            print(f"| {kind}{note} | {np.median(part):.2f} | {np.quantile(part, 0.99):.2f} |")

    vectors, floor = side.signals["dssm"]["vectors"], retriever.neighbours.min_cosine
    queries = [encoded.signals["dssm"]["vectors"][0] for _, encoded in asked[:100]]
    graph = Graph(ndim=vectors.shape[1], metric="cos", dtype="i8")

    def by_graph(query, allowed):
        found = graph.search(query, WANTED * (1 if allowed is None else 10), threads=1).keys
        return found if allowed is None else found[allowed[found]]  # its Python API has no filter

    def within(neighbours, query, allowed):
        return neighbours.within(query, floor, WANTED, allowed)[0]

    sources = {
        "Faiss IVF, 8 bits": (
            partial(within, index.neighbours),
            timed(build_neighbours, vectors, scratch)[1],
        ),
        "USearch HNSW, 8 bits": (by_graph, timed(graph.add, np.arange(len(vectors)), vectors)[1]),
        "exact": (partial(within, Exact(vectors)), 0),
    }
    cosines = np.array(queries) @ vectors.T
    print("\n| neighbours | build, s | ms | recall | filtered: ms | recall |\n" + "| --- " * 6 + "|")
    for name, (search, built) in sources.items():
        cells = [name, f"{built:.1f}"]
        for allowed in (None, tenth):
            answers, recalls = [timed(search, query, allowed) for query in queries], []
            for (found, _), exact in zip(answers, cosines, strict=True):
                pool = exact if allowed is None else exact[allowed]
                nearest = np.sort(pool[pool > floor])[-WANTED:]
                if len(nearest):
                    recalls.append(min((exact[found] >= nearest[0]).sum() / len(nearest), 1))
            cells += [f"{1000 * np.median([took for _, took in answers]):.2f}", f"{np.mean(recalls):.1%}"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace")
    parser.add_argument("simulation", type=Path)
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
