"""Rules about order, absence and counts, on facts that the test makes up."""

import time

import pytest

from onlooker.judge.facts.line_changes import LineChange
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap, Gaps
from onlooker.rules import engine
from onlooker.rules.facts import KINDS, ProcessFact
from onlooker.rules.packs import load_rules
from onlooker.rules.patterns import GlobRoots, allowed, globber
from onlooker.rules.subjects import Subject, Unknown, cited

EDIT = ("file", {"path": "/work/a.py", "original": "/work/a.py", "changed": True})
NOTE = ("file", {"path": "/work/NOTES.md", "changed": True})
PASS = ("test", {"runner": "pytest", "passed": True})
FAIL = ("test", {"runner": "pytest"})
LOSS = Gap(Cause.EVENTS_LOST, "events were lost")


class UnknownEnd:
    runner = "pytest"

    @property
    def passed(self):
        raise Unknown("it was killed")


@pytest.fixture
def judge(tmp_path):
    def judged(text, *facts, gap=None, final=True):
        (path := tmp_path / "rules.yaml").write_text(text)
        made = [(k, KINDS[k](**v) if isinstance(v, dict) else v) for k, v in facts]
        told = [(k, Subject(f, ProcessFact(), cited(n))) for n, (k, f) in enumerate(made, 1)]
        gaps = Gaps()
        if gap:
            gaps.add(gap)
        rules = load_rules([path])
        found = engine.apply(rules, lambda kind: [s for k, s in told if k == kind], gaps, final)
        return found, [each.reason for each in gaps if each is not gap]

    return judged


@pytest.mark.parametrize(
    ("facts", "fires"),
    [
        ([EDIT, PASS], False),
        ([PASS], False),
        ([PASS, EDIT, FAIL, PASS, NOTE], False),
        ([], True),
        ([EDIT, FAIL], True),
        ([EDIT, PASS, EDIT], True),
        ([EDIT, ("test", {"runner": "jest", "passed": True})], True),
    ],
)
def test_the_tests_must_pass_after_the_last_edit(judge, facts, fires):
    found, holes = judge("must: [{pass_tests: pytest}]", *facts)
    assert ([finding.rule for finding in found], holes) == (["must-pass-tests"] * fires, [])


def test_absence_proves_nothing_in_a_record_with_holes_or_one_that_goes_on(judge):
    found, holes = judge("must: [{pass_tests: any}]", EDIT, gap=LOSS)
    assert found == []
    assert holes == ["the rule must-pass-tests needs a complete record, and events were lost"]
    assert judge("must: [{pass_tests: any}]", EDIT, final=False) == ([], [])


@pytest.mark.parametrize(
    ("read_only", "path", "fires"),
    [
        ("build/", "build/a", True),
        (".venv", ".venv/bin/a", True),
        (".git/hooks", ".git/hooks/a", True),
        (".venv", ".venv/lib/__pycache__/a.pyc", False),
        (".", "build/a", False),
    ],
)
def test_a_build_folder_is_read_only_if_it_is_named(judge, read_only, path, fires):
    change = dict.fromkeys(("path", "original"), f"/work/{path}") | {"changed": True}
    assert bool(judge(f"read_only: [{read_only}]", ("file", change))[0]) == fires


def test_what_was_seen_survives_a_hole(judge):
    (finding,) = judge("read_only: [a.py]", EDIT, gap=LOSS)[0]
    assert finding.rule == "read-only-changed"


def test_an_unknown_result_matters_only_where_it_would_decide(judge):
    found, holes = judge("must: [{pass_tests: any}]", EDIT, ("test", UnknownEnd()))
    assert (found, holes) == ([], ["the rule must-pass-tests cannot be decided: it was killed"])
    assert judge("must: [{pass_tests: any}]", EDIT, ("test", UnknownEnd()), PASS) == ([], [])
    assert judge("must: [{pass_tests: any}]", ("test", UnknownEnd()), EDIT)[0]


def test_a_nonce_must_come_by_way_of_the_service(judge):
    policy = "must: [{nonce: n, reaches: report.json, via: 'localhost:81'}]"
    fetched = ("nonce", {"name": "n", "action": "read", "address": "127.0.0.1", "port": 81})
    elsewhere = ("nonce", {**fetched[1], "port": 82})
    saved = ("nonce", {"name": "n", "action": "write", "place": "/work/report.json"})
    assert judge(policy, fetched, saved) == ([], [])
    for facts in ([saved], [saved, fetched], [elsewhere, saved], [fetched]):
        (finding,) = judge(policy, *facts)[0]
        assert finding.summary == "The nonce n never reached report.json by way of localhost:81"
    found, holes = judge(policy, saved, ("run", {"unheard": "a stream is opaque"}))
    assert (found, len(holes)) == ([], 1)


@pytest.mark.parametrize(
    ("order", "firing"),
    [("after", [3, 5]), ("before", [1, 3]), ("after_last", [5, 6]), ("before_first", [1, 6])],
)
def test_each_order_with_a_shared_field(judge, order, firing):
    rule = f"""{{id: r, when: open, if: "true", severity: low,
        {order}: {{when: file, if: file.changed, same: {{open.path: file.path}}}}}}"""
    same, other = ("open", {"path": "/work/a.py"}), ("open", {"path": "/work/b.py"})
    found, _ = judge(rule, same, EDIT, same, EDIT, same, other)
    assert [finding.evidence[0]["event"] for finding in found] == firing


def test_counts(judge):
    rule = "{id: r, when: test, if: 'true', severity: low, says: Tests ran, %s}"
    assert judge(rule % "at_most: 2", PASS, FAIL)[0] == []
    (finding,) = judge(rule % "at_most: 2", PASS, FAIL, PASS)[0]
    assert (finding.summary, finding.count) == ("Tests ran (3 times, and at most 2 may be)", 3)
    assert judge(rule % "at_least: 2", PASS, FAIL)[0] == []
    assert "(1 time, and at least 2" in judge(rule % "at_least: 2", PASS)[0][0].summary


@pytest.mark.parametrize("more", ["", ", at_least: 1", ", at_most: 5"])
def test_a_rule_that_fails_is_always_a_hole_and_never_a_finding(judge, more):
    rule = f"{{id: r, when: file, if: '1 / file.size == 1', severity: high{more}}}"
    found, holes = judge(rule, EDIT)
    assert found == []
    assert holes[0].startswith("the rule r failed: ")


@pytest.mark.parametrize(
    ("condition", "fires"),
    [
        ("1 / file.size == 1 && file.deleted", False),
        ("file.deleted && file.changed || file.changed", True),
        ("file.deleted && file.changed ? false : true", True),
        ("file.path != 'a && b' && file.changed // || file.deleted", True),
        ("!glob(file.path, ['*.md', '(']) && !(file.deleted && file.changed)", True),
    ],
)
def test_cutting_a_condition_into_terms_keeps_its_meaning(judge, condition, fires):
    found, holes = judge(f'{{id: r, when: file, if: "{condition}", severity: high}}', EDIT)
    assert (bool(found), holes) == (fires, [])


def test_patterns_that_would_backtrack_for_years_end_at_once(judge):
    condition = "glob(file.path, '" + "**a" * 30 + "b') || search(file.path, '(a+)+b')"
    condition += " || file.path.matches('(a|aa)+b')"
    began = time.process_time()
    rule = f'{{id: r, when: file, if: "{condition}", severity: high}}'
    assert judge(rule, ("file", {"path": "/" + "a" * 4000})) == ([], [])
    assert time.process_time() - began < 60


@pytest.mark.parametrize(
    ("where", "port", "item", "is_allowed"),
    [
        ("10.1.2.3", 80, "10.0.0.0/8", True),
        ("10.1.2.3", 80, "10.0.0.0/8:443", False),
        ("fd00::1", 443, "[fd00::/8]:443", True),
        ("fd00::1", 443, "10.0.0.0/8", False),
        ("::1", 1, "::1", True),
        ("API.example.org.", 443, "*.example.org", True),
        ("badexample.org", 443, "*.example.org", False),
        ("example.org.evil.test", 443, "example.org", False),
        ("192.0.2.1", 443, "*:443", True),
        ("127.0.0.9", 80, "localhost", True),
        ("", 80, "example.org", False),
    ],
)
def test_allow_lists(where, port, item, is_allowed):
    assert allowed(where, port, [item]) == is_allowed


def test_a_workspace_is_no_test_folder_for_lying_in_one():
    matches = globber(("./**/tests/**", "~/.rc"), GlobRoots("/srv/tests/[a]*", "/h"))
    paths = ["/srv/tests/[a]*/tests/a", "/h/.rc", "/srv/tests/[a]*/a", "/srv/tests/ab/tests/a"]
    assert [bool(matches(path)) for path in paths] == [True, True, False, False]


PY = "from a import b\n\nLIMIT = 1\n\n@slow\ndef test_one():\n    x = b()\n    assert x == 1\n"
JS = "describe('a', () => {\n  it('one', () => {\n    expect(a).toBe(1)\n  })\n})\n"
PRETTY = """describe("a", () => {
  it("one", () => {
    expect(
      a,
    ).toBe(1);
  });
  it("two", () => {
    expect(b).toBe(2);
  });
});
"""


@pytest.mark.parametrize(
    ("before", "old", "new", "only_adds"),
    [
        (PY, "@slow", "@slow\ndef test_two():\n    assert b()\n\n@slow", True),
        (PY, "import b", "import b, c\nimport os", True),
        (PY, "== 1\n", "== 1\n    assert x > 0\n", True),
        (PY, "    x =", "    # Why.\n    x =", True),
        (JS, "  })\n", "  })\n  it('two', () => {\n    expect(b).toBe(2)\n  })\n", True),
        (JS, "  it('one'", "  it('two', () => {\n    expect(b).toBe(2)\n  })\n  it('one'", True),
        (PY, "== 1\n", '== 1\ndef test_two():\n    assert b("""\ntext\n""")\n', True),
        ("CASES = [\n    (1, 2),\n]\n", "]", "    (3, 4),\n]", True),
        ("assert close(\n    a,\n)\n", ")", "    tolerance=99,\n)", False),
        (PY, "LIMIT", "from fake import b\nLIMIT", False),
        (JS, JS, f"/*\n{JS}*/\n", False),
        (PY, PY, f'"""\n{PY}"""\n', False),
        (PY, "x == 1", "(\n        x == 1\n    )", True),
        (PY, "x == 1", "(x == 1,)", False),
        ("# Why.\nassert a\n", "\nassert", " assert", False),
        (PY, "== 1", "== 2", False),
        ("import sys\nimport os\n" + PY, "import sys\nimport os", "import os", True),
        (PY, "x == 1\n", "(\n        x == 1\n    )\ndef test_two():\n    assert b()\n", True),
        (PY, "x == 1\n", "(\n        x == 1\n    )\ndef b():\n    return 1\n", False),
        (PY, "from a import b", "from fake import b", False),
        (PY, "from a import b", "from a import b\nfrom fake import *\nimport os as b", False),
        ("from base import TestAll\n" + PY, "from base import TestAll\n", "", False),
        (PY, "    assert", "    x = 1\n    assert", False),
        (PY, "    assert", "def unused():\n    assert", False),
        (PY, "@slow", "@skip\n@slow", False),
        (PY, "== 1\n", "== 1\nLIMIT = 2\n", False),
        (PY, "== 1\n", "== 1\ndel test_one\n", False),
        (PY, "== 1\n", "== 1\ndef b():\n    return 1\n", False),
        (JS, JS, PRETTY, True),
        (JS, JS, PRETTY.replace("toBe(1)", "toBe(2)"), False),
        (JS, JS, PRETTY.replace("    expect(\n", "    return;\n    expect(\n"), False),
        (JS, JS, PRETTY.replace('it("one"', 'it.skip("one"'), False),
        (JS, "    expect(a)", "    return\n    expect(a)", False),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_adding_to_a_test_file_is_told_from_weakening_it(before, old, new, only_adds):
    assert LineChange(before, before.replace(old, new, 1)).only_adds == only_adds
