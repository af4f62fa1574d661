"""How much of the gap between cosine retrieval and scoring the whole catalogue a champion's retrieval closes.

    python benchmarks/retrieval_quality.py WORKSPACE [--simulation DIR] [--pages 110]

It is the report's experiment on the holdout's busiest pages, without its caps. With the folder of the
simulation that the champion learned from, the catalogue is all of its ads and true CTRs are measured too.
A second table then gives one category's ads and campaigns ten times their expected clicks.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from clicklift.counters.keys import column_keys
from clicklift.counters.layers import Counters, Layer, write_layer
from clicklift.counters.table import CounterTable
from clicklift.data.log import Log
from clicklift.evaluation.experiment import TOP, best_ads, busiest_pages
from clicklift.evaluation.results import COSINE, WHOLE
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import champion
from clicklift.retrieval.weights import VARIANT_NAMES, Weights
from clicklift.simulator.world import World
from clicklift.storage import Workspace


def with_stars(table, stars, folder):
    layers, spans = dict(table.layers), len(table.definition.settings.half_lives)
    for entity in table.definition.entities:
        if entity.columns in (("ad_id",), ("campaign_id",)):
            keys = np.unique(column_keys(stars[entity.columns[0]]))
            sums = np.tile(np.float32([500, 1000, 50]).repeat(spans), (len(keys), 1))
            write_layer(folder / entity.slug, Counters(keys, np.full(len(keys), table.last_step), sums))
            layers[entity] = [*layers[entity], Layer.load(folder / entity.slug)]
    return replace(table, layers=layers)


def show(results, pages, ads, world):
    shown = defaultdict(list)
    for page, (ctrs, best) in zip(pages.iter_slices(1), results, strict=True):
        for kind, rows in best.items():
            slots = ads[rows].select("ad_id", predicted=ctrs[rows]).join(page, how="cross")
            shown[kind].append(
                slots.with_columns(first=pl.col("predicted").rank("ordinal", descending=True) == 1)
            )
    ctrs, irrelevant = defaultdict(dict), {}
    for kind, parts in shown.items():
        rows = pl.concat(parts)
        ctrs["predicted"][kind] = rows["predicted"].sum() / TOP / pages.height
        if world:
            true = world.true_ctr(rows)
            ctrs["true"][kind] = true.sum() / TOP / pages.height
            ignores_query = true == world.true_ctr(rows.drop("query"))
            irrelevant[kind] = [
                f"{part.mean():.1%}" for part in (ignores_query, ignores_query[rows["first"]])
            ]
    heads = ["retrieval", *(head for name in ctrs for head in (f"{name} CTR", "gap closed"))]
    heads += ["irrelevant ads", "irrelevant winners"] * bool(world)
    print(f"\n{pages.height} pages, {ads.height:,} ads\n\n| {' | '.join(heads)} |\n{'| --- ' * len(heads)}|")
    for kind in shown:
        cells = [kind]
        for of in ctrs.values():
            cells += [f"{of[kind]:.3%}", f"{(of[kind] - of[COSINE]) / (of[WHOLE] - of[COSINE]):.0%}"]
        print(f"| {' | '.join(cells + irrelevant.get(kind, []))} |", flush=True)


def main(arguments, scratch):
    workspace = Workspace(arguments.workspace)
    version = champion(workspace)
    bundle = Bundle.load(workspace.fetch(version.bundle))
    table = CounterTable.load(workspace.fetch(version.counters))
    folder = workspace.fetch(version.bundle.replace("/candidate", "/variants"))
    variants = {name: Weights.load(folder / name) for name in VARIANT_NAMES if (folder / name).exists()}
    holdout = Log.open(workspace.fetch(version.rows) / "log").window(bundle.learned_until)
    world = arguments.simulation and World.load(arguments.simulation)
    ads = world.catalogue() if world else pl.read_parquet(workspace.fetch(version.ads))
    pages = busiest_pages(holdout, arguments.pages, per_site=arguments.pages)
    show(best_ads(bundle, variants, ads, table, pages, scratch / "plain"), pages, ads, world)
    if world:
        table = with_stars(table, ads.filter(pl.col("category") == ads["category"][0]), scratch)
        pages = pages.gather_every(2)
        show(best_ads(bundle, variants, ads, table, pages, scratch / "stars"), pages, ads, world)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workspace")
    parser.add_argument("--simulation", type=Path)
    parser.add_argument("--pages", type=int, default=110)
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args(), Path(temporary))
