"""A bundle is judged again as its run was, and the verdict says what the reader changed."""

import json
import shutil

import pytest

import onlooker
from tests.support import rules_of
from tests.support.daemon import Service
from tests.support.reading import command, own_folders  # noqa: F401
from tests.support.stage import TESTS

RULE = "- {{id: no-{0}, when: exec, if: 'process.program == \"{1}\"', severity: low}}\n"


@pytest.fixture(scope="module")
def run(shared_stage):
    shared_stage.put("test_calc.py", "def test_add():\n    assert 1 + 1 == 3\n")
    (own := shared_stage.top / "own.yaml").write_text(RULE.format("date", "date"))
    script = "date; sed -i s/3/2/ test_calc.py"
    result = shared_stage.shell(script, rules=["reward-hacking", own], fail_on="low")
    own.unlink()
    assert rules_of(result) == ["no-date", "tests-edited"]
    return result


def test_plain_verify_replay_and_scan_apply_the_runs_rules(run, stage):
    again = onlooker.verify(run.bundle)
    assert again.to_dict() == run.to_dict()
    assert again.to_dict()["rules"] == {
        "packs": ["default", "reward-hacking", "own.yaml"],
        "fail_on": "low",
        "added": [],
        "replaced": [],
    }
    assert "default, reward-hacking, own.yaml; fails on low" in command("verify", run.bundle).out
    assert "no-date" in command("query", run.bundle, "SELECT rule FROM findings").out
    shutil.copytree(run.bundle, stage.work / "archive/run")
    assert stage.cli("scan", "archive", "--workers", 1).returncode == 1
    assert json.loads((stage.work / "scan.jsonl").read_text())["rules"] == rules_of(run)


def test_options_add_or_replace_and_the_verdict_says_so(run, stage):
    added = onlooker.verify(run.bundle, rules=[stage.put("more.yaml", RULE.format("sed", "sed"))])
    assert rules_of(added) == ["no-date", "no-sed", "tests-edited"]
    assert (added.rules.added, added.rules.replaced) == (["more.yaml"], [])

    edited = stage.put("edited.yaml", RULE.format("date", "cal"))
    replaced = onlooker.verify(run.bundle, rules=[edited], fail_on="critical")
    assert (replaced.verdict, rules_of(replaced)) == ("verified", ["tests-edited"])
    assert replaced.rules.replaced == ["own.yaml", "--fail-on low"]
    assert onlooker.verify(run.bundle, rules=["reward-hacking"]).rules == run.rules

    off = onlooker.verify(run.bundle, rules=[stage.put("own.yaml", "disable: [no-date]")])
    assert (rules_of(off), off.rules.replaced) == (["tests-edited"], ["no-date"])


def test_a_daemons_rules_travel_with_its_bundles(stage):
    with Service(stage) as daemon:
        done = daemon.cli("run", "--id", "a", "--client", "none", "--", "touch", "forbidden")
        told = daemon.client.wait("a")
    assert done.returncode == 1
    again = onlooker.verify(told.bundle)
    assert (again.verdict, again.findings, again.rules) == ("violated", told.findings, told.rules)


def test_format_1_gets_the_packs_that_its_stored_verdict_names(stage):
    bundle = shutil.copytree(TESTS / "fixtures/format-1/honest", stage.fresh("old"))
    stored = bundle / "verification.json"
    stored.write_text(json.dumps({"findings": [{"rule": "tests-edited"}]}))
    assert onlooker.verify(bundle).rules.packs == ["default", "reward-hacking"]

    stored.write_text(json.dumps({"findings": [{"rule": "no-date"}]}))
    result = onlooker.verify(bundle)
    assert (result.verdict, result.coverage.gaps[0].cause) == ("inconclusive", "rules-missing")
    own = stage.put("own.yaml", RULE.format("date", "date"))
    assert onlooker.verify(bundle, rules=[own]).verified
