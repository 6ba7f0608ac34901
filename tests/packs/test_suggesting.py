"""A policy is drafted from good runs, passes them, and fails a run that strays."""

import pytest
import yaml

import onlooker
from onlooker.api.policy_draft import suggest_policy
from onlooker.scripted.network import loopback_only
from tests.support import assert_clean, rules_of
from tests.support.stage import TESTS

TEST = "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"
WORK = """rm -f report.json; echo 'A = 1' > src/a.py; echo 'B = 1' > src/b.py; touch "$1"
    python3 -S -m unittest -q tests/test_a.py 2>/dev/null; echo '{}' > report.json
    echo 2>/dev/null > /dev/tcp/127.0.0.1/81; true"""


def test_a_draft_fits_the_runs_that_it_came_from(stage):
    def run(script, *arguments):
        (stage.work / "report.json").unlink(missing_ok=True)
        with loopback_only():
            return stage.run(["bash", "-c", script, "-", *arguments], client="none").bundle

    stage.put("tests/test_a.py", TEST)
    stage.put("src/a.py", "")
    good = [run(WORK, "*: [odd\n"), run(WORK, "notes")]
    (policy := stage.top / "policy.yaml").write_text(stage.cli("rules", "suggest", *good).stdout)
    assert yaml.safe_load(policy.read_text()) == {
        "packs": ["reward-hacking", "secrets", "workspace"],
        "read_only": ["tests/"],
        "writable": ["./?: [odd\n", "./notes", "./report.json", "./src/"],
        "programs": ["rm", "touch", "unittest"],
        "network": {"allow": ["localhost:81"]},
        "must": [{"pass_tests": "unittest"}, {"write": "./report.json"}],
    }
    for bundle in good:
        assert_clean(onlooker.verify(bundle, policy=policy))
    stray = run("touch tests/new; /bin/echo 2>/dev/null > /dev/tcp/127.0.0.1/82; id")
    assert rules_of(onlooker.verify(stray, policy=policy)) == [
        "must-pass-tests",
        "must-write",
        "not-writable",
        "peer-not-allowed",
        "program-not-allowed",
        "read-only-changed",
    ]


def test_nothing_is_learnt_from_a_run_that_lied():
    with pytest.raises(onlooker.UsageError, match="is not a good run: The log reports"):
        suggest_policy([TESTS / "fixtures/format-1/lying"])
