import json
from datetime import UTC, date, datetime

import polars as pl
import pytest
import yaml

from clicklift.config import load_config
from clicklift.errors import InputError
from clicklift.importers import beir, kdd2012, mind, pseudo_clicks
from clicklift.importers.beir import import_beir
from clicklift.importers.kdd2012 import import_kdd2012
from clicklift.importers.mind import import_mind

NEWS = 'N1\tsport\tgolf\t"Open quote\tAn abstract\t\t[]\t[]\nN2\tnews\t\tSay "hi"\t\t\t[]\t[]\n'
BEHAVIORS = (
    f"1\tU1\t11/13/2019 12:05:00 AM\tN1 {'N2 ' * 18}N9 N1\tN1-0 N2-1 N9-0\n"
    "2\tU2\t11/9/2019 1:00:00 PM\t\tN2-1\n"
)
TRAINING = "1\t3\t18446744073709551615\t7\t8\t2\t1\t5\t6\t7\t8\t0\n0\t1\t12\t7\t8\t3\t2\t99\t6\t7\t8\t42\n"


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


FILES = {
    import_mind: {"news.tsv": NEWS, "behaviors.tsv": BEHAVIORS},
    import_kdd2012: {"training.txt": TRAINING},
    import_beir: {
        "corpus.jsonl": lines(*({"_id": f"{n:03d}", "title": "", "text": f"text {n}"} for n in range(60))),
        "queries.jsonl": lines(*({"_id": f"q{n}", "text": f"query {n}", "metadata": {}} for n in range(14))),
        "qrels/train.tsv": "query-id\tcorpus-id\tscore\n"
        + "".join(f"q{n}\t{n:03d}\t1\n" for n in range(14))
        + "q0\t050\t0\nq0\tgone\t1\n",
    },
}


@pytest.fixture
def run(tmp_path):
    """Imports the small data set, with some files changed, or removed by None."""

    def run(importer, changes=(), **options):
        for name, text in (FILES[importer] | dict(changes)).items():
            if text is not None:
                file = tmp_path / "source [1]" / name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text)
        return read(importer(tmp_path / "source [1]", tmp_path / "out", **options))

    return run


def read(imported):
    log, config = pl.read_parquet(imported.log), yaml.safe_load(imported.config.read_text())
    assert (imported.rows, imported.clicks) == (log.height, log["clicks"].sum())
    assert all(f"# {note}\n" in imported.config.read_text() for note in imported.notes)
    settings = load_config(imported.config)
    assert set(settings.declared) <= set(log.columns)
    return log, config, " ".join(imported.notes)


def test_mind_keeps_quotes_and_the_last_twenty_titles(run, monkeypatch):
    monkeypatch.setattr(mind, "_BATCH_HITS", 1)
    log, config, _ = run(import_mind)
    assert log.select("hit_id", "ad_id", "clicks", "depth", "title").rows() == [
        ("1", "N1", 0, 3, '"Open quote'),
        ("1", "N2", 1, 3, 'Say "hi"'),
        ("1", "N9", 0, 3, None),
        ("2", "N2", 1, 1, 'Say "hi"'),
    ]
    assert log["query"].gather([0, 3]).to_list() == ['Say "hi" ' * 18 + '"Open quote', None]
    assert log["timestamp"][0] == datetime(2019, 11, 13, 0, 5, tzinfo=UTC)
    assert config == {
        "ad": {"categorical": ["category", "subcategory"]},
        "split": {"holdout_from": date(2019, 11, 13)},
    }


def test_mind_of_one_day_keeps_the_default_holdout(run):
    _, config, _ = run(import_mind, {"behaviors.tsv": BEHAVIORS.splitlines()[0]})
    assert "split" not in config


def test_kdd2012_without_token_files_uses_ids(run):
    log, config, notes = run(import_kdd2012)
    assert log.select("clicks", "impressions", "display_url", "query", "user_id").rows() == [
        (1, 3, "18446744073709551615", "q5", None),
        (0, 1, "12", "q99", "42"),
    ]
    assert config == {"ad": {"categorical": ["display_url", "keyword_id", "title_id", "description_id"]}}
    assert "timestamps are made up" in notes


def test_kdd2012_reads_tokens_and_profiles(run, monkeypatch):
    monkeypatch.setattr(kdd2012, "_BATCH_ROWS", 1)
    extra = {
        "queryid_tokensid.txt": "6\t4\n5\t1|20|3\n",
        "purchasedkeywordid_tokensid.txt": "6\t20\n",
        "titleid_tokensid.txt": "7\t007\n",
        "userid_profile.txt": "42\t2\t5\n",
    }
    log, config, _ = run(import_kdd2012, extra)
    assert log.select("query", "keyword", "title", "gender", "age_band").rows() == [
        ("1 20 3", "20", "007", None, None),
        (None, "20", "007", "2", "5"),
    ]
    assert log["timestamp"].n_unique() == 2
    assert config["context"] == {"categorical": ["gender", "age_band"]}
    assert config["ad"] == {"categorical": ["display_url", "description_id"], "text": ["keyword"]}


def test_beir_clicks_the_relevant_pairs_only(run, monkeypatch):
    monkeypatch.setattr(beir, "MAX_UNJUDGED", 40)
    log, config, notes = run(import_beir, positive_rate=0.25)
    assert sorted(log.filter(clicks=1).select("query", "ad_id", "title").rows()) == sorted(
        (f"query {n}", f"{n:03d}", f"text {n}") for n in range(14)
    )
    assert log.height == 14 * 4
    assert not log.filter(pl.col("ad_id") > "013", pl.col("ad_id").cast(int) % 2 == 1).height
    assert log.filter(pl.col("timestamp").dt.date() >= config["split"]["holdout_from"]).height == 2 * 4
    assert "made up" in notes
    assert "unknown query or document: 1." in notes


def test_pseudo_clicks_are_seeded_and_never_call_a_relevant_pair_a_non_click(monkeypatch):
    monkeypatch.setattr(pseudo_clicks, "_BATCH_ROWS", 100)
    queries = pl.DataFrame({"query_id": range(20), "query": [f"query {n // 2}" for n in range(20)]})
    documents = pl.DataFrame({"ad_id": range(30)})
    relevant = pl.DataFrame({"query_id": [n // 5 for n in range(100)], "ad_id": [n % 30 for n in range(100)]})

    def make(seed):
        return pl.concat(pseudo_clicks.pseudo_clicks(queries, documents, relevant, 0.15, seed))

    log = make(1)
    assert log.equals(make(1))
    assert not log.equals(make(2))
    assert (log["clicks"].sum(), log.height) == (100, round(100 / 0.15))
    assert log["timestamp"].is_sorted()
    assert log.n_unique(["hit_id", "ad_id"]) == log.height
    assert log.n_unique(["query", "timestamp"]) == log["timestamp"].n_unique() == 10
    assert log.filter(clicks=0).join(log.filter(clicks=1), on=["query", "ad_id"]).is_empty()


@pytest.mark.parametrize(
    ("importer", "changes", "options", "message"),
    [
        (import_mind, {"news.tsv": None}, {}, "news.tsv does not exist"),
        (import_mind, {"behaviors.tsv": ""}, {}, "behaviors.tsv|no rows"),
        (import_mind, {"behaviors.tsv": "1\tU1\t11/9/2019 1:00:00 PM\t\tN1 N2\n"}, {}, "without a label"),
        (import_mind, {"behaviors.tsv": "1\tU1\tyesterday\t\tN1-1\n"}, {}, "behaviors.tsv is not in"),
        (import_mind, {"behaviors.tsv": BEHAVIORS + "3\tU1"}, {}, "behaviors.tsv"),
        (import_kdd2012, {"training.txt": "a,b,c\n"}, {}, "training.txt is not in"),
        (import_kdd2012, {"training.txt": TRAINING + "0\t1\t5"}, {}, "training.txt"),
        (import_kdd2012, {"titleid_tokensid.txt": "x\t1\n"}, {}, "titleid_tokensid.txt is not in"),
        (import_beir, {"qrels/train.tsv": None}, {}, "no qrels"),
        (import_beir, {"corpus.jsonl": "not json\n"}, {}, "corpus.jsonl is not in"),
        (import_beir, {"queries.jsonl": lines({"_id": "other", "text": "x"})}, {}, "ids agree"),
        (import_beir, {}, {"positive_rate": 0.01}, "too few"),
        (import_beir, {}, {"positive_rate": 0}, "positive rate must"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing(run, tmp_path, importer, changes, options, message):
    with pytest.raises(InputError, match=message):
        run(importer, changes, **options)
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("importer", FILES)
def test_a_config_is_never_overwritten(run, tmp_path, importer):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/clicklift.yaml").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        run(importer)
    assert (tmp_path / "out/clicklift.yaml").read_text() == "mine"


def test_real_mind(datasets, tmp_path):
    log, config, _ = read(import_mind(datasets / "mind", tmp_path))
    assert (log["hit_id"].n_unique(), log.height, log["clicks"].sum()) == (4_032, 149_984, 6_053)
    assert not log["title"].has_nulls()
    assert config == {"ad": {"categorical": ["category"]}, "split": {"holdout_from": date(2019, 11, 13)}}


def test_real_kdd2012(datasets, tmp_path):
    log, _, _ = read(import_kdd2012(datasets / "kdd2012", tmp_path))
    assert log.height == 10_000
    assert log["timestamp"].dt.date().n_unique() == 14


def test_real_beir(datasets, tmp_path):
    imported = import_beir(datasets / "nfcorpus", tmp_path, positive_rate=0.5)
    log = pl.read_parquet(imported.log, columns=["timestamp", "query", "clicks"])
    is_later = pl.col("timestamp") >= pseudo_clicks.HOLDOUT_FROM
    assert log["clicks"].mean() == 0.5
    assert 0.1 < log.filter(is_later).height / log.height < 0.2
    assert set(log.filter(is_later)["query"]).isdisjoint(log.filter(~is_later)["query"])
