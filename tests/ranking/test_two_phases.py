"""Ranking with a pair model, which reads only the first stack's best ads."""

import polars as pl
import pytest

import clicklift
from clicklift.ranking.ranker import RESCORED
from commands import cli


@pytest.mark.slow
def test_the_pair_model_reads_the_best_few_and_rank_gives_predicts_ctrs(simulated, tmp_path, monkeypatch):
    at, config = ("--workspace", tmp_path / "workspace"), tmp_path / "config.yaml"
    config.write_text("{signals: {tfidf: {}, deep_word_match: {max_passes: 1}}, split: {folds: 2}}")
    assert cli("run", simulated / "log", "--config", config, *at)["promoted"]
    champion, read = clicklift.load(at[1]), []
    kind = type(champion.bundle.signals["deep_word_match"])
    score = kind.score
    monkeypatch.setattr(kind, "score", lambda *given: read.append(len(given[-1])) or score(*given))
    ads = pl.read_parquet(simulated / "ads.parquet")
    context = {"query": " ".join(ads["title"][:30]), "timestamp": "2025-01-20T00:00:00Z"}
    ranked = champion.rank(context, k=5)
    assert read == [RESCORED]
    columns = ["ad_id", "title", "description", "campaign_id", "advertiser_id"]
    shown = pl.DataFrame(ranked).join(ads, "ad_id", maintain_order="left").select(*columns, "position")
    assert champion.predict(context, shown.to_dicts()) == pytest.approx(
        [ad["ctr"] for ad in ranked], abs=1e-6
    )
