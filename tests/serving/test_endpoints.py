"""A server whose champion does not change."""

import math
import shutil

import numpy as np
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

import clicklift
from clicklift.serving.requests import MAX_BODY_BYTES
from commands import cli
from servers import ask, client_of

CONTEXT = ["timestamp", "query", "user_id", "site", "depth"]
AD = ["ad_id", "title", "description", "campaign_id", "advertiser_id", "position"]


@pytest.fixture(scope="module")
def workspace(trained, tmp_path_factory):
    return shutil.copytree(trained, tmp_path_factory.mktemp("served") / "workspace")


@pytest.fixture(scope="module")
def client(workspace):
    with client_of(workspace) as client:
        yield client


@pytest.fixture(scope="module")
def rows(simulated):
    return pl.read_parquet(simulated / "log").tail(300).with_columns(depth=pl.len().over("hit_id"))


def request_for(hit):
    return {
        "context": hit.select(CONTEXT).cast({"timestamp": pl.String}).row(0, named=True),
        "ads": hit[AD].to_dicts(),
    }


def test_a_long_log_gets_the_ctrs_of_its_short_parts(workspace, simulated):
    champion, rows = clicklift.load(workspace), pl.read_parquet(simulated / "log")
    short = np.concatenate([champion.predict_rows(part) for part in rows.iter_slices(5_000)])
    assert np.array_equal(champion.predict_rows(rows[:25_000]), short[:25_000])
    assert np.array_equal(champion.predict_rows(rows), short)  # on threads, with known ads and new ones


def test_the_endpoint_predict_and_evaluation_agree_alone_and_in_a_batch(client, workspace, rows, tmp_path):
    rows = rows.with_columns(pl.col("timestamp").dt.replace_time_zone(None))
    hits = rows.partition_by("hit_id", maintain_order=True)
    served = [ad["ctr"] for hit in hits for ad in ask(client, "/predict", **request_for(hit))["ads"]]
    alone = [ask(client, "/predict", **request_for(rows[i]))["ads"][0]["ctr"] for i in range(20)]
    rows.write_csv(tmp_path / "rows.csv")
    cli("predict", tmp_path / "rows.csv", "--out", tmp_path / "out.parquet", "--workspace", workspace)
    written = pl.read_parquet(tmp_path / "out.parquet")
    assert written["ad_id"].equals(rows["ad_id"])
    champion = clicklift.load(workspace)
    for other in (written["predicted_ctr"], champion.predict_rows(rows.to_pandas())):
        np.testing.assert_allclose(served, other, rtol=1e-6)
    assert alone == served[:20]
    assert champion.predict(**request_for(hits[0])) == served[: hits[0].height]


@pytest.mark.parametrize(
    "text",
    ["", " ", "zzqx vrrk", "مرحبا بالعالم", "🙂", "<script>", "\x00", "a" * 30_000, None],
    ids=range(9),
)
def test_anything_unseen_scores(client, text):
    ads = [{"ad_id": "never seen", "title": text, "description": text}, {"ad_id": 12345678901234567890}]
    reply = ask(
        client, "/predict", context={"query": text, "user_id": "new", "site": "new"}, ads=ads, hit_id="h"
    )
    assert (reply["version"], reply["hit_id"], reply["degraded"]) == (1, "h", False)
    assert [ad["ad_id"] for ad in reply["ads"]] == ["never seen", "12345678901234567890"]
    assert all(0 < ad["ctr"] < 0.5 for ad in reply["ads"])


def test_rank_gives_the_ctrs_that_predict_gives_in_those_slots(client, workspace, simulated, rows):
    context = {"query": rows["query"][0], "site": rows["site"][0], "timestamp": "2025-01-20T12:00:00Z"}
    ranked = ask(client, "/rank", context=context, k=4)["ads"]
    assert [ad["position"] for ad in ranked] == [1, 2, 3, 4]
    assert ranked == clicklift.load(workspace).rank(context, k=4)
    catalogue = pl.read_parquet(simulated / "ads.parquet").drop("category")
    ads = pl.DataFrame(ranked).select("ad_id", "position").join(catalogue, "ad_id", maintain_order="left")
    predicted = ask(client, "/predict", context=context, ads=ads.to_dicts())["ads"]
    assert [ad["ctr"] for ad in ranked] == [ad["ctr"] for ad in predicted]


def test_an_explanation_adds_up_to_the_ctr(client, rows):
    for ad in ask(client, "/rank", context={"query": rows["query"][0]}, k=3, explain=True)["ads"]:
        why = ad["explanation"]
        assert "tfidf.query_title" in why["signals"]
        assert why["base"] + sum(why["contributions"].values()) == pytest.approx(
            math.log(ad["ctr"] / (1 - ad["ctr"]))
        )


@pytest.mark.parametrize("context", [{"query": "qqqq xxxxzz"}, {"query": ""}, {}])
def test_a_query_that_matches_nothing_gets_no_ads(client, context):
    assert ask(client, "/rank", context=context)["ads"] == []


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/predict", '{"ads": [{"ad_id": "a", "titel": "x"}]}', "ads.0.titel"),
        ("/predict", '{"ads": [{"ad_id": "a", "position": NaN}]}', "ads.0.position"),
        ("/predict", '{"ads": [{"ad_id": " "}]}', "ads.0.ad_id"),
        ("/predict", '{"ads": [{"ad_id": 1e30}]}', "ads.0.ad_id"),
        ("/predict", '{"context": {}}', "ads"),
        ("/predict", '{"ads": [' + ",".join(['{"ad_id": "a"}'] * 10_001) + "]}", "ads"),
        ("/predict", '{"ads": ', "JSON"),
        ("/rank", '{"context": {"query": "' + "a" * 40_000 + '"}}', "context.query"),
        ("/rank", '{"context": {"timestamp": "yesterday"}}', "context.timestamp"),
        ("/rank", '{"context": {"query": "' + "я" * 20_000 + '"}}', "bytes"),
        ("/rank", '{"context": {"position": -1}}', "context.position"),
        ("/rank", '{"k": 0}', "k"),
        ("/rank", '{"k": 1001}', "k"),
        ("/rank", '{"exclude": {"campain_id": ["c"]}}', "did you mean 'campaign_id'"),
        ("/rank", "[" * 100_000, "JSON"),
        ("/feedback", '{"events": [{"hit_id": "h", "ad_id": "a", "type": "view"}]}', "events.0.type"),
    ],
    ids=lambda value: value[:24],
)
def test_a_wrong_request_is_refused_by_the_name_of_its_field(client, path, body, named):
    reply = client.post(path, content=body)
    assert reply.status_code == 422
    assert named in reply.json()["error"]


def test_a_body_past_the_limit_is_refused_with_or_without_its_length(client):
    body = b" " * (MAX_BODY_BYTES + 1)
    assert client.post("/rank", content=body).status_code == 413
    assert client.post("/rank", content=iter([body])).status_code == 413


def test_a_web_page_cannot_post_to_loopback(client):
    assert (
        client.post("/feedback", json={"events": []}, headers={"Origin": "http://127.0.0.1:1"}).status_code
        == 403
    )


def test_the_service_describes_itself_and_loads_nothing_from_outside(client):
    document = client.get("/").json()
    assert set(document["paths"]) == {"/predict", "/rank", "/feedback"}
    assert "query" in document["components"]["schemas"]["Context"]["properties"]


def test_metrics_time_each_stage(client, rows):
    ask(client, "/rank", context={"query": rows["query"][0]})
    families = {family.name: family for family in text_string_to_metric_families(client.get("/metrics").text)}
    timed = {
        s.labels["stage"]
        for s in families["clicklift_stage_seconds"].samples
        if s.labels["endpoint"] == "/rank"
    }
    assert timed == {"parse", "encode", "retrieve", "features", "stack", "total"}
    assert families["clicklift_serving_version"].samples[0].value == 1


def test_serve_refuses_what_is_unsafe_or_impossible(client, workspace, tmp_path, monkeypatch):
    monkeypatch.delenv("CLICKLIFT_API_TOKEN", raising=False)
    assert (
        "CLICKLIFT_API_TOKEN"
        in cli("serve", "--host", "0.0.0.0", "--workspace", workspace, status=2)["error"]
    )
    assert (
        "in use" in cli("serve", "--port", client.base_url.port, "--workspace", workspace, status=2)["error"]
    )
    assert "no champion" in cli("serve", "--workspace", tmp_path, status=2)["error"]
