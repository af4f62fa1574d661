"""`clicklift compare`, through KFP's runner."""

from pathlib import Path

import polars as pl
import pytest

from clicklift.config import Config, parse_config
from clicklift.errors import InputError
from clicklift.pipelines.comparison import with_signals
from clicklift.simulator.world import World
from commands import cli
from markup import Page


@pytest.fixture(scope="module")
def rows():
    return next(World(ads=600, seed=1).log(60_000))


def test_it_finds_the_useful_signal_without_the_holdout_or_a_champion(rows, tmp_path):
    """Every row of the holdout is made a click, which would wreck any figure that read it."""
    cut = rows["timestamp"][-3000]
    log, config, workspace = tmp_path / "<b>log.parquet", tmp_path / "config.yaml", tmp_path / "workspace"
    rows.with_columns(clicks=pl.when(pl.col("timestamp") >= cut).then(1).otherwise("clicks")).write_parquet(
        log
    )
    config.write_text(f"split: {{holdout_from: '{cut.isoformat()}'}}")
    options = ("--workspace", workspace, "--config", config)
    found = cli("compare", log, "--signal", "tfidf", "--signal", "bm25", *options)

    first, second = found["signals"]
    assert {first["name"], second["name"]} == {"tfidf", "bm25"}
    assert found["suggested"] == [first["name"]], "the second says much the same"
    base, added = found["without_text"]["llp"], first["added"]
    assert added["llp"] > base > first["alone"]["llp"] > 0
    assert added["delta_llp"] == pytest.approx(100 * (added["llp"] - base) / base)
    assert 0 < added["delta_llp_interval"][0] < added["delta_llp"] < added["delta_llp_interval"][1]
    assert found["clicks"] < 0.3 * rows["clicks"].sum()
    assert min(first["training_seconds"], first["ms_per_1000"]) > 0

    page = Page(Path(found["report"]).read_text(encoding="utf-8"))
    assert f"Worth serving: {first['name']}" in page.text
    assert "<b>log.parquet" in page.text
    assert page.tags["svg"] == 3
    assert page.addresses == ["data:,"]
    assert not cli("models", "list", "--workspace", workspace)["versions"]


def test_a_log_without_text_is_refused(rows, tmp_path):
    rows.head(2000).select("timestamp", "ad_id", "clicks").write_parquet(tmp_path / "log.parquet")
    found = cli("compare", tmp_path / "log.parquet", "--workspace", tmp_path / "workspace", status=2)
    assert "nothing to compare" in found["error"]


def test_signals_come_from_the_options_then_the_config_then_all_cheap_ones():
    config = parse_config("signals: {dssm: {gamma: 3}, lsa: {}}")
    named = with_signals(config, ["tfidf", "dssm"]).signals
    assert (list(named), named["dssm"].gamma) == (["tfidf", "dssm"], 3)
    assert list(with_signals(config, []).signals) == ["dssm", "lsa"]
    cheap = set(with_signals(Config(), []).signals)
    assert {"dssm", "linear", "bm25", "lda"} <= cheap
    assert not {"deep_word_match", "encoder"} & cheap
    with pytest.raises(InputError, match="did you mean 'tfidf'"):
        with_signals(config, ["tfdif"])
