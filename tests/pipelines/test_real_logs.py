"""The default config on the two real logs."""

from commands import cli

UPWORTHY = """
columns:
  timestamp: created_at
  hit_id: clickability_test_id
  ad_id: [headline, eyecatcher_id]
  title: headline
  query: lede
split: {holdout_from: 2014-11-01}
"""


def test_mind(datasets, tmp_path):
    cli("import", "mind", datasets / "mind", "--out", tmp_path)
    config = tmp_path / "clicklift.yaml"
    assert "2019-11-13" in config.read_text()
    outcome = cli("run", tmp_path / "log", "--config", config, "--workspace", tmp_path / "workspace")
    assert outcome["promoted"], outcome["reasons"]
    assert outcome["llp"] >= 0.35


def test_upworthy(datasets, tmp_path):
    (config := tmp_path / "clicklift.yaml").write_text(UPWORTHY)
    outcome = cli("run", datasets / "upworthy", "--config", config, "--workspace", tmp_path / "workspace")
    assert outcome["promoted"], outcome["reasons"]
