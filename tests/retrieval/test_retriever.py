"""The retriever of a real run, judged by the simulator's true CTRs."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from clicklift.counters.table import CounterTable
from clicklift.data.log import Log
from clicklift.data.split import Split
from clicklift.evaluation.gate import judge
from clicklift.evaluation.recall import Clicked
from clicklift.evaluation.results import SERVED, Evaluation
from clicklift.ranking.bundle import Bundle
from clicklift.registry.champion import EVALUATION, champion
from clicklift.retrieval.settings import RetrievalSettings
from clicklift.retrieval.training import train_retriever
from clicklift.simulator.world import World
from clicklift.storage import Workspace
from commands import cli


class Run:
    def __init__(self, workspace, simulation, folder):
        version = champion(Workspace(workspace))
        self.bundle, self.world = Bundle.load(workspace / version.bundle), World.load(simulation)
        self.ads, self.log = (
            pl.read_parquet(workspace / version.ads),
            Log.open(workspace / version.rows / "log"),
        )
        self.counters = CounterTable.load(workspace / version.counters)
        self.joined, self.steps = (
            (workspace / version.counters).parent / "features",
            (workspace / version.rows).parent,
        )
        self.split = Split.model_validate_json((self.steps / "split/split.json").read_bytes())
        self.evaluation = Evaluation.model_validate_json(
            (workspace / version.evaluation / EVALUATION).read_bytes()
        )
        self.index, self.contexts = self.index_of(self.bundle, folder), self.world.contexts(150)

    def index_of(self, bundle, folder):
        side = bundle.schema.encode_ads(self.ads, bundle.signals)
        bundle.retriever.build_index(self.ads, side, folder)
        return bundle.retriever.open_index(folder, side)

    def search(self, context, k=12, allowed=None, index=None):
        context = context.with_columns(depth=4.0)
        encoded = self.bundle.schema.encode_contexts(context, self.bundle.signals)
        return (index or self.index).search(context, encoded, k, allowed)

    def relevance(self, context, rows):
        """The factor by which the context's text raises each ad's true CTR."""
        pairs = self.ads[rows].select("ad_id").join(context, how="cross")
        return self.world.true_ctr(pairs) / self.world.true_ctr(pairs.drop("query"))

    def share_relevant(self, index):
        pages = self.contexts.head(60).iter_slices(1)
        return np.mean(
            np.concatenate([self.relevance(one, self.search(one, 5, index=index)) for one in pages]) > 1
        )


@pytest.fixture(scope="module")
def run(trained, simulated, tmp_path_factory):
    return Run(trained, simulated, tmp_path_factory.mktemp("index"))


def test_synonyms_and_typos_find_ads_that_share_no_word(run):
    searches = run.world.contexts(1500).filter(pl.col("site").str.ends_with("-en")).iter_slices(1)
    unmatched = [one for one in searches if not len(run.index.by_terms(one, 1))]
    assert len(unmatched) >= 5
    assert np.mean([(run.relevance(one, run.search(one)) > 5).any() for one in unmatched]) > 0.7


@pytest.mark.parametrize("query", ["xqzvk wjfp", "zzzzqqqq", "", None, "?!"])
def test_a_query_that_matches_nothing_gets_nothing(run, query):
    assert run.search(run.contexts[0].with_columns(query=pl.lit(query, pl.String))).tolist() == []


def test_the_best_history_does_not_get_an_irrelevant_ad_retrieved(run):
    everything, wins = np.arange(run.ads.height), []
    for context in run.contexts.head(60).iter_slices(1):
        star = np.random.default_rng(len(wins)).choice(everything[run.relevance(context, everything) == 1])
        index = replace(run.index, static=run.index.static + np.float32(100) * (everything == star))
        wins.append(star in run.search(context, 1000, index=index))
    assert np.mean(wins) < 0.1


def test_counters_move_the_static_score(run):
    moved = run.index.with_counters(run.counters).static - run.index.static
    rows = pl.concat(run.log.partitions()).group_by("ad_id").agg(pl.col("clicks").mean(), pl.len())
    seen = run.ads.with_columns(moved=moved).join(rows, on="ad_id").filter(pl.col("len") > 100)
    assert seen.select(pl.corr("moved", "clicks")).item() > 0.3


def test_a_filter_applies_before_the_cut(run):
    for context in run.contexts.head(20).iter_slices(1):
        found = run.search(context, 1000)
        allowed = ~np.isin(np.arange(run.ads.height), run.search(context, 4))
        rest = run.search(context, 4, allowed)
        assert len(set(found)) == len(found)
        assert allowed[rest].all()
        assert len(set(rest)) == min(4, allowed[found].sum())


def test_threads_get_the_same_answers(run):
    contexts = list(run.contexts.iter_slices(1))
    with ThreadPoolExecutor(2) as threads:
        found = list(threads.map(run.search, contexts))
    assert [rows.tolist() for rows in found] == [run.search(one).tolist() for one in contexts]


def test_a_stack_without_text_retrieves_by_clicks(run, tmp_path):
    bundle = Bundle.load(run.steps / "stack/rival")
    retriever = train_retriever(bundle, run.log, run.split, run.joined, None).retriever
    assert not bundle.signals
    assert retriever.neighbours is None
    assert run.share_relevant(run.index_of(replace(bundle, retriever=retriever), tmp_path)) > 0.6


def test_the_experiment_bounds_every_kind_by_the_whole_catalogue(run):
    experiment = run.evaluation.experiment
    assert [*experiment.overall.ctrs] == [
        "cosine",
        "without_static",
        "learned",
        "distilled",
        "served",
        "whole",
    ]
    assert len(experiment.sites) == 11
    assert all(max(site.ctrs.values()) == pytest.approx(site.ctrs["whole"]) for site in experiment.sites)
    assert experiment.overall.gap_closed(SERVED) > 0.8


def test_the_gate_rejects_retrieval_that_finds_fewer_clicked_ads(run, tmp_path):
    config, clicked = run.bundle.config, Clicked.read(run.split.holdout(run.log), seed=0)
    narrow = replace(
        run.bundle, config=config.model_copy(update={"retrieval": RetrievalSettings(candidates=3)})
    )
    many, few = (clicked.found_by(bundle, run.joined, config, tmp_path) for bundle in (run.bundle, narrow))
    assert many.mean() == pytest.approx(run.evaluation.recall.candidate.value)
    assert many.mean() > 0.9

    def passes(candidate, champion):
        recall = clicked.recall(candidate, champion, np.ones(len(many), bool), 1000, seed=0)
        checks = judge(run.evaluation.model_copy(update={"recall": recall}), config.gate).checks
        return {check.name: check.passed for check in checks}["retrieval no worse"]

    assert [passes(few, many), passes(many, many), passes(many, few)] == [False, True, True]


@pytest.mark.slow
def test_a_run_with_too_few_candidates_is_rejected(champion_workspace, simulated, tmp_path):
    (tmp_path / "narrow.yaml").write_text("retrieval: {candidates: 3}\ncounters: {half_lives: [6h, 4d]}")
    options = ("--workspace", champion_workspace, "--config", tmp_path / "narrow.yaml")
    result = cli("run", simulated / "log", *options)
    assert not result["promoted"]
    assert any(reason.startswith("Retrieval finds") for reason in result["reasons"])
