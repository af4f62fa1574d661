"""The quality of `clicklift run` with the default config, beside its peers and the best possible.

    pip install vowpalwabbit catboost
    CLICKLIFT_DATASETS=DIR python benchmarks/quality.py [PART ...] [--folder DIR]

The parts are mind, upworthy, encoder, home_depot and simulated; by default all. `--folder` keeps the logs
and workspaces, so that a second run reuses finished steps.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import yaml

from clicklift.config import load_config
from clicklift.counters.definition import Definition
from clicklift.data.fields import HIT, ROW, WEIGHT, Fields
from clicklift.data.split import split_log
from clicklift.evaluation.evaluate import Holdout, evaluate
from clicklift.evaluation.metrics import llp
from clicklift.evaluation.results import Evaluation
from clicklift.evaluation.settings import GateSettings
from clicklift.importers.mind import import_mind
from clicklift.ranking.bundle import Bundle
from clicklift.ranking.examples import feature_roles
from clicklift.ranking.settings import DEFAULT_SIGNALS
from clicklift.registry.champion import EVALUATION
from clicklift.simulator.world import write_simulation
from logs import home_depot_log, validated

ENCODER = {"model": "sentence-transformers/all-MiniLM-L6-v2", "exact": False}
UPWORTHY = {
    "columns": {
        "hit_id": "clickability_test_id",
        "title": "headline",
        "query": "lede",
        "timestamp": "created_at",
        "ad_id": ["headline", "eyecatcher_id"],
    },
    "split": {"holdout_from": "2014-11-01"},
}


def datasets():
    return Path(os.environ["CLICKLIFT_DATASETS"])


def run(folder, log, config):
    """The outcome and evaluation of a run. It is never promoted, so that a second run has no champion."""
    file = folder / "run.yaml"
    file.write_text(yaml.safe_dump(config | {"promotion": "manual"}))
    command = ["run", log, "--config", file, "--workspace", folder / "workspace", "--json"]
    outcome = json.loads(subprocess.check_output([sys.executable, "-m", "clicklift", *command]))
    return outcome, Evaluation.model_validate_json(Path(outcome["report"]).with_name(EVALUATION).read_bytes())


def table(title, header, rows):
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|", flush=True)


def cells(scores):
    others = (scores.auc, scores.in_hit_auc, scores.calibration)
    return [f"{scores.llp.value:.4f}", *(f"{found.value:.3f}" for found in others)]


def span(found):
    return f"{found.value:+.4f} ({found.low:+.4f} to {found.high:+.4f})"


def ours(name, outcome, found):
    assert outcome["approved"], outcome["reasons"]
    assert found.candidate_reads_text
    return [
        [name, *cells(found.candidate), ""],
        ["the stack without text", *cells(found.text.old), span(found.text.gain)],
    ]


HEADER = ["model", "llp", "AUC", "in-hit AUC", "calibration", "clicklift's lead in llp (95%)"]


def peer_tasks(folder, log, bundle):
    """The peers' rows with our counters, and without."""
    from peers import Task

    from clicklift.feature_repo.featurize import featurize

    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as scratch:
        config, out = load_config(folder / "run.yaml"), Path(out)
        rows = validated(log, folder / "run.yaml", out)
        split, definition = (
            split_log(rows, config.split, config.seed),
            Definition.of(rows.fields, config.counters),
        )
        featurize(rows, definition, lambda part: np.ones(part.height, bool), out, Path(scratch))
        counters = pl.read_parquet(out / "features")
        frame = pl.concat(rows.partitions()).join(counters, on=ROW, maintain_order="left")
    traffic = bundle.stack.layout.offset.model_copy(update={"terms": {}, "bias": 0})
    task = Task(
        frame,
        rows.fields,
        [name for name in feature_roles(bundle.schema, {}) if name in definition.feature_names],
        traffic.logits({column.name: column.to_numpy() for column in counters}),
        *((frame["timestamp"] < cut).sum() for cut in (split.stopping_from, split.holdout_from)),
    )
    constant = np.full(frame.height, np.log(traffic.base_ctr / (1 - traffic.base_ctr)))
    return task, replace(task, counters=[], offset=constant)


def against_peers(title, folder, log, config):
    from peers import cat_boost, vowpal_wabbit

    outcome, found = run(folder, log, config)
    counted, plain = peer_tasks(folder, log, Bundle.load(Path(outcome["bundle"])))
    held, predictions = plain.rows[plain.holdout :], pl.read_parquet(outcome["predictions"])
    assert predictions["ad_id"].equals(held["ad_id"]), "peers are judged on the same rows"
    labels = {"hit": held[HIT], "cluster": held[HIT], "clicks": held["clicks"], "weight": held[WEIGHT]}
    peers = {
        "Vowpal Wabbit": vowpal_wabbit(plain, folder),
        "Vowpal Wabbit with our counters": vowpal_wabbit(counted, folder),
        "CatBoost": cat_boost(plain),
        "CatBoost with our counters": cat_boost(counted),
        "CatBoost on depth alone": cat_boost(
            replace(plain, fields=Fields(context_numeric=("depth",), ad_ids=()))
        ),
    }
    rows = ours("clicklift", outcome, found)
    for name, (predicted, chosen) in peers.items():
        holdout = Holdout(**labels, candidate=predictions["predicted_ctr"], champion=predicted)
        versus = evaluate(holdout, GateSettings(), 0).champion
        rows.append([f"{name} (`{chosen}`)", *cells(versus.old), span(versus.gain)])
    table(f"{title}: llp {found.candidate.llp.text('.4f')}", HEADER, rows)


def mind_log(folder):
    if not (folder / "source").exists():
        import_mind(datasets() / "mind", folder / "source")
    return folder / "source/log", yaml.safe_load((folder / "source/clicklift.yaml").read_text())


def mind(folder):
    against_peers("MIND", folder, *mind_log(folder))


def upworthy(folder):
    against_peers("Upworthy", folder, datasets() / "upworthy/packages.csv.gz", UPWORTHY)


def encoder(folder):
    log, config = mind_log(folder)
    signals = dict.fromkeys(DEFAULT_SIGNALS) | {"encoder": ENCODER}
    table(
        "MIND",
        HEADER,
        ours(f"clicklift with {ENCODER['model']}", *run(folder, log, config | {"signals": signals})),
    )


def home_depot(folder):
    if not (folder / "source").exists():
        home_depot_log(datasets(), folder / "source")
    config = yaml.safe_load((folder / "source/clicklift.yaml").read_text())
    _, found = run(folder, folder / "source/log", config)
    rows = [
        [name, scores.auc.text(".4f")]
        for name, scores in (("the stack", found.candidate), ("without text", found.text.old))
    ]
    table("Home Depot pseudo-clicks, unseen queries", ["model", "AUROC"], rows)


def simulated(folder):
    if not (folder / "source").exists():
        write_simulation(folder / "source", rows=5_000_000, ads=30_000)
    outcome, found = run(folder, folder / "source/log", {})
    truth = pl.read_parquet(folder / "source/log", columns=["hit_id", "ad_id", "true_ctr"])
    held = (
        pl.read_parquet(outcome["predictions"])
        .join(truth, on=["hit_id", "ad_id"])
        .unique(["hit_id", "ad_id"])
    )
    assert held.height == found.size.rows
    low, high = found.text.old.llp.value, llp(held["true_ctr"], held["clicks"], held["impressions"])
    llps = {"the stack without text": low, "clicklift": found.llp, "the true CTRs": high}
    rows = [[name, f"{value:.4f}", f"{(value - low) / (high - low):.1%}"] for name, value in llps.items()]
    table("5,000,000 simulated rows", ["model", "llp", "gap closed"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mind, upworthy, encoder, home_depot, simulated)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", type=parts.get, metavar="PART")
    parser.add_argument("--folder", type=Path)
    arguments = parser.parse_args()
    if None in arguments.parts:
        parser.error(f"the parts are {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as temporary:
        for part in arguments.parts or parts.values():
            folder = (arguments.folder or Path(temporary)) / part.__name__
            folder.mkdir(parents=True, exist_ok=True)
            part(folder)
