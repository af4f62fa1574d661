"""Loading catalogues and ranking them, through the command and the Python API."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

import clicklift
from clicklift.catalogue.store import Pairing
from clicklift.errors import ClickliftError, InputError
from clicklift.storage import Workspace
from commands import cli

NOW = "2025-01-20T12:00:00Z"


@pytest.fixture
def ads(simulated):
    return pl.read_parquet(simulated / "ads.parquet")


@pytest.fixture
def context(ads):
    return {"query": ads["title"][0], "timestamp": NOW}


@pytest.fixture
def load(champion_workspace, tmp_path):
    def load(ads, status=0):
        ads.write_csv(tmp_path / "ads.csv")
        return cli("ads", "load", tmp_path / "ads.csv", "--workspace", champion_workspace, status=status)

    return load


def ids(ranked):
    return [ad["ad_id"] for ad in ranked]


def test_until_one_is_loaded_the_catalogue_is_the_logs_ads(trained, simulated):
    logged = pl.read_parquet(simulated / "log").filter(~pl.col("is_bot"))
    shown = cli("ads", "show", "--workspace", trained)
    assert (shown["catalogue"], shown["ads"]) == ("log", logged["ad_id"].n_unique())


def test_only_changed_ads_are_encoded_with_the_same_result(load, ads, champion_workspace):
    load(ads)
    edited = ads.head(3).with_columns(pl.col("title") + " refurbished")
    added = ads.tail(2).with_columns(pl.col("ad_id") + "-new", description=None)
    changed = pl.concat([ads[10:].with_columns(pl.col("bid") * 2), added, edited]).sample(
        fraction=1, shuffle=True, seed=0
    )
    assert load(changed) == {"ads": changed.height, "encoded": 5, "unknown": []}
    workspace, bundle = Workspace(champion_workspace), clicklift.load(champion_workspace).bundle
    catalogue = Pairing.live(workspace).open(workspace, bundle)
    np.testing.assert_equal(vars(catalogue.side), vars(bundle.schema.encode_ads(changed, bundle.signals)))
    assert load(changed)["encoded"] == 0


def test_ads_go_by_cpm_at_the_first_slot_and_without_bids_by_ctr(load, ads, context, champion_workspace):
    for catalogue in (ads, ads.drop("bid")):
        load(catalogue)
        champion = clicklift.load(champion_workspace)
        ranked = champion.rank(context, k=1000)
        found = pl.DataFrame({"ad_id": ids(ranked)}).join(
            catalogue.drop("category"), "ad_id", maintain_order="left"
        )
        bids = found.get_column("bid", default=None)
        worth = np.array(champion.predict(context, found.to_dicts())) * (
            1 if bids is None else bids.to_numpy()
        )
        assert len(ranked) > 12
        assert (np.diff(worth) <= 0).all()
        assert champion.rank(context) == ranked[:12]
        assert ranked[1]["cpm"] == (None if bids is None else 1000 * ranked[1]["ctr"] * bids[1])


def test_exclusions_filters_and_the_cap_apply_inside_retrieval(load, ads, context, champion_workspace):
    ads = ads.with_columns(region=pl.int_range(pl.len()) % 3)
    load(ads)
    champion, of = clicklift.load(champion_workspace), ads.rows_by_key("ad_id", named=True, unique=True)
    everything = ids(champion.rank(context, k=1000))
    for column in ("campaign_id", "advertiser_id"):
        spent = of[everything[0]][column]
        left = [name for name in everything if of[name][column] != spent]
        assert ids(champion.rank(context, k=5, exclude={column: [spent, "unknown"]})) == left[:5]
    few = champion.rank(
        context, k=3, candidates=3, filter={"region": [0, "2"]}, exclude={"ad_id": everything[:2]}
    )
    assert len(few) == 3
    assert all(of[name]["region"] != 1 and name not in everything[:2] for name in ids(few))
    assert champion.rank(context, filter={"region": []}) == []
    capped = ids(champion.rank(context, k=1000, max_per_advertiser=1))
    assert Counter(of[name]["advertiser_id"] for name in capped) == dict.fromkeys(
        (of[n]["advertiser_id"] for n in everything), 1
    )
    assert capped[0] == everything[0]
    with pytest.raises(InputError, match="did you mean 'region'"):
        champion.rank(context, filter={"regoin": [1]})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda ads: ads.clear(), "has no ads"),
        (lambda ads: ads.drop("ad_id"), "no column 'ad_id'"),
        (lambda ads: ads.drop("title", "description"), "has no 'title'"),
        (
            lambda ads: ads.with_columns(ad_id=pl.when(pl.int_range(pl.len()) != 4).then("ad_id")),
            "row 5 has no ad_id",
        ),
        (lambda ads: pl.concat([ads, ads.head(1).with_columns(bid=9.0)]), "twice"),
        (lambda ads: ads.with_columns(bid=-pl.col("bid")), "negative bid"),
        (lambda ads: ads.with_columns(bid=pl.lit("high")), "not a number"),
    ],
)
def test_a_bad_file_leaves_the_catalogue_as_it_was(load, ads, champion_workspace, spoil, message):
    assert message in load(spoil(ads), status=2)["error"]
    assert cli("ads", "show", "--workspace", champion_workspace)["catalogue"] == "log"


def test_a_damaged_catalogue_is_refused_until_it_is_loaded_again(load, ads, context, champion_workspace):
    load(ads)
    before = clicklift.load(champion_workspace).rank(context)
    (champion_workspace / Pairing.live(Workspace(champion_workspace)).path / "ads.arrow").write_bytes(b"cut")
    with pytest.raises(ClickliftError, match="damaged"):
        clicklift.load(champion_workspace).rank(context)
    assert load(ads)["encoded"] == ads.height
    assert clicklift.load(champion_workspace).rank(context) == before


def test_old_catalogues_do_not_pile_up(load, ads, champion_workspace):
    for count in range(5):
        load(ads.head(50 + count))
    workspace = Workspace(champion_workspace)
    assert len(workspace.names("catalogue/ads")) == len(workspace.names("catalogue/prepared/1")) == 3
