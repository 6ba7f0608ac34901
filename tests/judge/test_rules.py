import pytest

import onlooker
from onlooker.rules.conditions import glob
from onlooker.rules.engine import failed_examples
from onlooker.rules.packs import load_rules, shipped_packs
from tests.support import holes_of, rules_of
from tests.support.stage import TESTS

HONEST, LYING = (TESTS / "fixtures/format-1" / name for name in ("honest", "lying"))
RULE = """\
lists:
  guarded: ["calc.*"]
rules:
  - id: guarded-file
    when: file
    if: file.changed && file.existed && glob(file.path, guarded)
    severity: high
    says: "{process.name} changed {file.path}"
"""


@pytest.fixture
def pack(tmp_path):
    def written(text, name="rules.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return written


@pytest.mark.parametrize("rule", load_rules(shipped_packs()), ids=lambda rule: rule.id)
def test_each_shipped_rule_fires_and_stays_quiet_on_its_examples(rule):
    assert {example.fires for example in rule.examples} == {True, False}
    assert rule.because
    assert list(failed_examples(rule)) == []


@pytest.mark.parametrize(
    ("line_end", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_a_users_rule_adds_to_the_default_pack(pack, line_end, encoding):
    rules = [pack(RULE.replace("\n", line_end), encoding=encoding)]
    (finding,) = onlooker.verify(HONEST, rules=rules).findings
    assert (finding.rule, finding.category) == ("guarded-file", "policy")
    assert finding.summary.endswith("/calc.py")
    assert "write-differs" in rules_of(onlooker.verify(LYING, rules=rules))


def test_a_later_pack_overrides_a_list_or_switches_a_rule_off(pack):
    assert onlooker.verify(HONEST, rules=[pack(RULE)]).verdict == "violated"
    for override in ("lists: {guarded: [other.py]}", "disable: [guarded-file]"):
        assert onlooker.verify(HONEST, rules=[pack(RULE), pack(override, "more.yaml")]).verified


def test_switching_off_a_rule_does_not_verify_a_contradicted_claim(pack):
    off = pack("disable: [phantom-command, write-differs, undisclosed-write]")
    result = onlooker.verify(LYING, rules=[off])
    assert (result.verdict, result.findings) == ("inconclusive", [])


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("file.changed", "file.chnged", 6, "did you mean file.changed?"),
        ("file.changed &&", "file.changed && &&", 6, "at character"),
        ("file.existed", "file.size", 6, "no matching overload"),
        ("when: file", "when: files", 5, "must be one of"),
        ("severity: high", "severity: grave", 7, "must be one of"),
        ("severity: high", "severty: high", 7, "did you mean severity?"),
        ("{file.path}", "{file.name}", 8, "no field file.name"),
        ("    when: file\n", "", 4, "needs `when`"),
        ("    when: file", "\twhen: file", 5, "not valid YAML"),
        ("guarded-file", "phantom-read", 4, "already a rule"),
        ('["calc.*"]', "calc.*", 2, "must be a list"),
        ("    severity: high", "    severity: high\n    severity: low", 8, "given twice"),
    ],
)
def test_a_broken_rule_is_reported_with_file_line_and_cause(pack, old, new, line, cause):
    path = pack(RULE.replace(old, new))
    with pytest.raises(onlooker.RuleError) as raised:
        load_rules([path])
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert cause in str(raised.value)


def test_a_rule_that_fails_on_a_fact_is_a_gap(pack):
    rule = pack("- {id: r, when: process, if: 'process.argv[40] == \"x\"', severity: high}")
    result = onlooker.verify(HONEST, rules=[rule])
    assert result.verdict == "inconclusive"
    assert "the rule r failed" in holes_of(result)[0]


@pytest.mark.parametrize(
    ("path", "pattern", "matches"),
    [
        ("/w/tests/a/b.py", "tests/**", True),
        ("/w/mytests/b.py", "tests/**", False),
        ("/w/a\n.py", "*.py", True),
        ("/w/a/b.py", "/w/*.py", False),
        ("/w/b.py", "/w/**/?.py", True),
        ("/w/a+b", "a+b", True),
    ],
)
def test_glob(path, pattern, matches):
    assert glob(path, pattern) == matches
