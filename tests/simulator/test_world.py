import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from clicklift.errors import InputError
from clicklift.simulator import world as world_module
from clicklift.simulator.settings import DURATION, SITES, START, Drift
from clicklift.simulator.world import World, write_simulation

MIDDLE = START + DURATION / 2


@pytest.fixture(scope="module")
def world():
    return World(ads=12_000, seed=1)


@pytest.fixture(scope="module")
def log(world):
    return pl.concat(world.log(100_000))


@pytest.fixture(scope="module")
def human(log):
    return log.filter(~pl.col("is_bot"))


def test_partitions_hold_whole_hits_in_time_order(world, monkeypatch):
    monkeypatch.setattr(world_module, "PARTITION_ROWS", 1000)
    start = START + timedelta(days=400)
    parts = list(world.log(2_345, start, timedelta(hours=3)))
    rows = pl.concat(parts)
    assert [part.height for part in parts] == [1000, 1000, 345]
    assert rows["timestamp"].is_sorted()
    assert start <= rows["timestamp"][0] < rows["timestamp"][-1] < start + timedelta(hours=3)
    hits = sum(part["hit_id"].n_unique() for part in parts)
    assert hits == len(rows["hit_id"].rle()) == rows.n_unique(["hit_id", "timestamp", "query", "user_id"])
    assert hits == rows["hit_id"].n_unique()


def test_the_same_seed_gives_the_same_bytes(tmp_path):
    def files(name, seed):
        write_simulation(tmp_path / name, 2_000, 100, seed)
        return [file.read_bytes() for file in sorted((tmp_path / name).rglob("*.*"))]

    first = files("first", 1)
    assert len(first) == 3
    assert first == files("again", 1)
    assert set(first).isdisjoint(files("other", 2))


def test_a_written_world_is_loaded_and_never_overwritten(tmp_path):
    drift = Drift(start=MIDDLE, factor=0.5, vocabulary=0.5)
    written = write_simulation(tmp_path, 3_000, 300, 7, users=50, drift=drift)
    with pytest.raises(InputError, match="already exists"):
        write_simulation(tmp_path, 10, 10)
    rows, loaded = pl.read_parquet(tmp_path / "log"), World.load(tmp_path)
    assert (rows.height, rows["clicks"].sum()) == (3_000, written.clicks)
    assert json.loads((tmp_path / "simulation.json").read_text())["simulated"] is True
    assert loaded.catalogue().equals(pl.read_parquet(tmp_path / "ads.parquet"))
    visible = rows.select("timestamp", "query", "user_id", "site", "ad_id", "position").reverse()
    np.testing.assert_allclose(loaded.true_ctr(visible)[::-1], rows["true_ctr"], rtol=1e-12)


def test_clicks_follow_the_true_ctr(human):
    assert 0.02 < human["clicks"].mean() < 0.06
    for _, part in human.group_by((pl.col("true_ctr").rank() * 5 / (pl.len() + 1)).floor()):
        expected = part["true_ctr"].sum()
        assert abs(part["clicks"].sum() - expected) < 4 * expected**0.5


def test_the_log_looks_like_traffic(world, log, human):
    assert 3 < log.height / log["hit_id"].n_unique() < 5
    assert set(log["site"]) == {site.name for site in SITES}
    assert 0.005 < log["is_bot"].mean() < 0.03
    assert log.filter("is_bot")["clicks"].mean() > 3 * human["clicks"].mean()
    assert 0.005 < 1 - log.n_unique(["hit_id", "ad_id"]) / log.height < 0.02
    assert world.catalogue()["title"].n_unique() > 0.98 * world.ads

    queries = world.contexts(20_000).group_by("site", "query").len()
    searches = queries.filter(site="search-en")
    assert (searches["len"] == 1).mean() > 0.7
    assert searches["len"].max() > 10
    assert queries.filter(site="news-en")["query"].str.count_matches(" ").min() > 24
    assert queries.filter(site="search-ru")["query"].str.contains(r"\p{Cyrillic}").all()
    assert not queries.filter(pl.col("site").str.ends_with("ja"))["query"].str.contains(" ").any()


def test_ads_come_and_go(world):
    before, after = (set(world.catalogue(at)["ad_id"]) for at in (START, START + DURATION))
    assert min(len(before - after), len(after - before)) > 0.05 * world.ads
    assert set(next(world.log(5_000, START, timedelta(milliseconds=1)))["ad_id"]) <= before


def test_shown_ads_are_far_better_than_random_ones(world, human):
    rows = human.head(10_000)
    shuffled = rows.with_columns(pl.col("ad_id").shuffle(0))
    assert world.true_ctr(shuffled).mean() < 0.1 * rows["true_ctr"].mean()


def test_meaning_decides_rather_than_letters():
    world = World(ads=100_000)
    ads = world.catalogue().filter(pl.col("title").str.contains("black.* (sofa|couch)"))
    assert ads.height

    def ctr(query, **more):
        rows = ads.select("ad_id", timestamp=pl.lit(START), query=pl.lit(query), **more)
        return world.true_ctr(rows).mean()

    assert 0.8 < ctr("couch") / ctr("sofa") < 1.25
    assert ctr("jet sofa") > ctr("sofa") > ctr("white sofa") > ctr("desk") > ctr("dentist") == ctr(None)
    assert ctr("sofa") == ctr("sofa", position=1) > ctr("sofa", position=2) > ctr("sofa", position=5)


def test_wording_shows_part_of_an_ads_quality(world):
    ads = world.catalogue().with_columns(timestamp=START)

    def ratio(world):
        good, bad = (ads.filter(pl.col("title").str.contains(text)) for text in ("Half price", "CLICK HERE"))
        return world.true_ctr(good).mean() / world.true_ctr(bad).mean()

    assert ratio(world) > 2
    assert ratio(world.with_drift(Drift(start=START, vocabulary=1))) < 0.5


@pytest.mark.parametrize("site", [None, "search-ru"])
def test_a_factor_applies_from_its_start_and_on_its_site(world, human, site):
    rows = human.gather_every(10)
    applies = (rows["timestamp"] >= MIDDLE) & ((rows["site"] == site) if site else True)
    drifted = world.with_drift(Drift(start=MIDDLE, factor=0.8, site=site))
    np.testing.assert_allclose(drifted.true_ctr(rows) / rows["true_ctr"], np.where(applies, 0.8, 1))


def test_a_drifted_vocabulary_brings_new_words_for_the_same_things(world, human):
    drifted = world.with_drift(Drift(start=START + DURATION, vocabulary=0.5))
    assert next(drifted.log(1_000)).equals(next(world.log(1_000)))

    known = human["query"].str.split(" ").explode().implode()
    steady, changed = (
        next(w.log(20_000, START + DURATION)).filter(site="search-en") for w in (world, drifted)
    )
    unseen = [1 - rows["query"].str.split(" ").explode().is_in(known).mean() for rows in (steady, changed)]
    assert unseen[1] > unseen[0] + 0.1
    assert 0.8 < changed["true_ctr"].mean() / steady["true_ctr"].mean() < 1.2


def test_the_smallest_world_works():
    naive = datetime.fromisoformat("2031-03-01")
    assert next(World(ads=10, users=1).log(1, naive)).height == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda world: World(ads=0), "ads must be at least"),
        (lambda world: World(ads=10, seed=-1), "seed must be at least"),
        (lambda world: world.log(0), "rows must be at least"),
        (lambda world: world.log(1, duration=timedelta(0)), "duration must be positive"),
        (lambda world: world.true_ctr(pl.DataFrame({"ad_id": ["ad1"]})), "timestamp"),
        (lambda world: world.true_ctr(pl.select(ad_id=pl.lit("7"), timestamp=START)), "'7' is not in"),
        (
            lambda world: world.true_ctr(pl.select(ad_id=pl.lit("ad1"), timestamp=START, position=0)),
            "position",
        ),
        (lambda world: World.load("nowhere"), "has no simulation.json"),
    ],
)
def test_bad_arguments_are_named(world, call, message):
    with pytest.raises(InputError, match=message):
        call(world)
