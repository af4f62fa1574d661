from datetime import UTC, datetime, timedelta

import pytest

from clicklift.config import Config, load_config, parse_config
from clicklift.errors import InputError


def test_the_designs_example_is_read():
    config = parse_config("""
        columns: {title: headline, timestamp: created_at}
        context: {categorical: [region], numeric: [age], text: [interests]}
        pair: {numeric: [old_relevance]}
        negative_rate: 0.1
        split: {holdout_from: 2019-11-13}
        counters: {delay: 90s}
    """)
    assert config.theirs("title") == ("headline",)
    assert config.split.holdout_from == datetime(2019, 11, 13, tzinfo=UTC)
    assert config.counters.delay == timedelta(seconds=90)


@pytest.mark.parametrize("text", ["", "# nothing\n", "split:\n", "\ufeffseed: 0\r\n"])
def test_a_config_that_says_nothing_is_the_default(text):
    assert parse_config(text.encode()) == Config()


def test_a_config_survives_its_own_json():
    config = parse_config(
        "signals: {dssm: {}, bm25: {k1: 2}}\ncolumns: {ad_id: [a, 😀]}\ngate: {min_delta_llp: 0.00000001}"
    )
    assert parse_config(config.model_dump_json()) == config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("negative_rat: 0.1", "did you mean 'negative_rate'"),
        (
            "split: {holdout_form: 2019-11-13}",
            "split: unknown key 'holdout_form'; did you mean 'holdout_from'",
        ),
        ("signals: [dsm]", "did you mean 'dssm'"),
        ("signals: {bm25: {k: 1}}", "bm25: unknown key 'k'"),
        ("negative_rate: 10", "negative_rate"),
        ("counters: {delay: 10}", "give 10 a unit"),
        ("seed: 1\nseed: 2", "given again on line 2"),
        ("columns: {title: [", "not valid YAML"),
        ("- a list", "valid dictionary"),
        ("seed: " + "[" * 5_000 + "]" * 5_000, "nested too deeply"),
        ("a: &a [x, x]\ncolumns: {title: *a}", "alias"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_config_is_refused_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_config(text)


def test_the_config_in_the_current_folder_is_the_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config(None) is None
    (tmp_path / "clicklift.yaml").write_text("seed: 3")
    assert load_config(None).seed == 3
    with pytest.raises(InputError, match="does not exist"):
        load_config(tmp_path / "other.yaml")
