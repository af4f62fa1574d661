import re
import subprocess
from pathlib import Path

from stores import program

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "infra" / "alerts"


def test_the_alert_rules_pass_their_promtool_tests():
    command = [program("promtool", "apt-get install prometheus"), "test", "rules", "rules_test.yaml"]
    done = subprocess.run(command, cwd=ALERTS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_rule_is_tested():
    names = re.findall(r"alert: (\w+)", (ALERTS / "rules.yaml").read_text())
    assert set(names) == set(re.findall(r'alertname="(\w+)"', (ALERTS / "rules_test.yaml").read_text()))
