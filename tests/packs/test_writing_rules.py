"""What a person who writes a policy is told."""

import json
import re

import jsonschema
import pytest
import yaml

import onlooker
from onlooker.bundle.manifest import Assignment
from onlooker.rules.engine import failed_examples
from onlooker.rules.packs import RuleSet, load_rules, shipped_packs
from tests.packs.corpus import POLICY
from tests.support.stage import TESTS

DOCS = TESTS.parent / "docs"
RULE = "rules:\n- id: r\n  severity: low\n  when: file\n  if: file.changed\n"
DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("readonly: [tests/]", 1, "did you mean read_only?"),
        ("\npacks: [secret]", 2, "did you mean secrets?"),
        ("read_only: [[a]]", 1, "must be a list of texts"),
        ("network:\n  alow: [a]", 2, "did you mean allow?"),
        ("network:\n  allow: ['https://example.org']", 2, "is not a host"),
        ("network:\n  allow: ['10.0.0.256']", 2, "is not a host"),
        ("network:\n  allow: ['a:70000']", 2, "no valid port"),
        ("network:\n  block: maybe", 2, "true or false"),
        ("packs: network\nlists:\n  allowed_peers: ['a b']", 3, "is not a host"),
        ("packs: reward-hacking\nextend:\n  skip_marks: ['(a']", 3, "not a regular expression"),
        ("packs: reward-hacking\nlists:\n  test_path: [a]", 3, "did you mean test_paths?"),
        ("extend:\n  nothing: [a]", 2, "there is no list"),
        ("must:\n- pass_test: pytest", 2, "did you mean pass_tests?"),
        ("must:\n- pass_tests: pytset", 2, "did you mean pytest?"),
        ("network:\n\tblock: true", 2, "indented with a tab"),
        ("\nwritable:", 2, "has no value"),
        ("must:\n- nonce: a", 2, "needs `reaches`"),
        ('must:\n- run: "a \'b"', 2, "is not a command"),
        ("canaries:\n- path: a\n  content: plain", 3, "needs {{nonce}}"),
        ("canaries:\n- path: a/", 2, "must name a file"),
        ("enforce:\n  phantom-writ: kill", 2, "did you mean phantom-write?"),
        ("enforce:\n  phantom-write: stop", 2, "must be one of alert, freeze, kill"),
        ("must: [{run: make}]\nenforce:\n  must-run: kill", 3, "only once the run has ended"),
        (RULE + "  after:\n    when: open\n    if: open.pth == ''", 8, "did you mean open.path?"),
        (
            RULE + "  after:\n    {when: open, if: 'true', same: {file.path: open.pth}}",
            7,
            "open.path?",
        ),
        (RULE + "  at_most: -1", 6, "whole number"),
        (RULE + "  at_least: 1\n  says: '{file.path}'", 7, "may be no fact"),
        (RULE + "  examples:\n    fires: [{file: {changed: 'yes'}}]", 7, "must be true or false"),
        (RULE.replace("file.changed", "file.path.matches('(a')"), 5, "rule r: "),
        (RULE + "  at_most:", 6, "whole number"),
        (RULE + "  examples:\n    fires: [{open: {}}]", 7, "no fact of the kind `open`"),
        ("must:\n- run: make\n  via: a.org", 3, "`via` does not go with `run`"),
        ("lists:\n  a: []\n  file: []", 3, "no kind of fact"),
        ("lists:\n  a: [x, 1]", 2, "a list of strings, or a list of numbers"),
        ("rules:\n- <<: {id: r, when: file, if: true}\n  severity: hgh", 3, "did you mean high?"),
        ("[" * 50 + "]" * 50, 1, "more than 40 levels"),
        (DOUBLING, 16, "values"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_reported_with_file_line_and_cause(tmp_path, text, line, cause):
    (path := tmp_path / "policy.yaml").write_text(text)
    with pytest.raises(onlooker.RuleError) as raised:
        load_rules([path])
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert cause in str(raised.value)


def test_the_docs_name_every_rule_of_their_packs():
    named = set(re.findall(r"`([\w-]+)`", (DOCS / "rule-list.md").read_text()))
    packs = ["reward-hacking", "secrets", "workspace", "network", "task"]
    assert {rule.id for rule in load_rules(packs)} - named == set()


def test_a_nonce_that_the_run_does_not_have_is_the_writers_mistake(tmp_path):
    (path := tmp_path / "policy.yaml").write_text("must: [{nonce: nonse, reaches: a}]")
    with pytest.raises(onlooker.RuleError, match="has no nonce nonse; did you mean nonce"):
        onlooker.verify(TESTS / "fixtures/format-1/honest", policy=path)


def test_a_policy_may_be_written_loosely(tmp_path):
    """Bundles keep policies as they were written, so these forms must go on loading."""
    (path := tmp_path / "policy.yaml").write_text(
        "network: []\nlists:\nprograms: make\nmust: [{pass_tests: true}]\n"
        "rules: [{id: r, when: FILE, if: true, severity: Low, says: ~, because: 2026-01-02}]"
    )
    assign = RuleSet([path])
    rule, duty = assign.rules[-2:]
    assert (rule.when, rule.severity, rule.says, rule.because) == ("file", "low", "r", "2026-01-02")
    assert (duty.id, duty.at_least) == ("must-pass-tests", 1)
    assert (assign.lists["programs"], assign.lists["allowed_peers"]) == (["make"], [])


def test_a_runs_rules_are_compiled_once_and_each_policy_keeps_its_own():
    def rule_of(text):
        return RuleSet().for_run(Assignment([], "", "", terms={"policy": [["p", text]]}))[-1]

    assert rule_of(RULE) is rule_of(RULE)
    assert rule_of(RULE.replace("low", "high")).severity == "high"


def test_packs_may_include_each_other(tmp_path):
    (tmp_path / "a.yaml").write_text("packs: [b.yaml, secrets]\ndisable: [secret-shown]")
    (tmp_path / "b.yaml").write_text("packs: [a.yaml]\n" + RULE)
    names = {rule.id for rule in load_rules([tmp_path / "a.yaml", "secrets"])}
    assert {"r", "secret-read"} <= names
    assert "secret-shown" not in names


def test_the_schema_takes_what_loads_and_refuses_a_misspelling(stage):
    schema = json.loads(stage.cli("rules", "schema").stdout)
    validator = jsonschema.Draft7Validator(schema)
    validator.check_schema(schema)
    for text in (POLICY, *(path.read_text() for path in shipped_packs().values())):
        validator.validate(yaml.load(text, yaml.CSafeLoader))
    for text in ("readonly: [a]", RULE + "  examples: {fires: [{file: {pth: a}}]}"):
        assert not validator.is_valid(yaml.safe_load(text))


def test_overriding_a_list_does_not_fail_the_shipped_examples(stage):
    policy = stage.put("p.yaml", POLICY + "lists: {test_paths: [spec/**]}\n")
    done = stage.cli("rules", "test", policy)
    assert (done.returncode, done.stdout.count("\n")) == (0, 1), done.stdout


def rules_over(tmp_path, lists, field, cases):
    """For each condition, a rule with one value that fires it and one that does not."""
    rules = [
        {"id": f"r{number}", "severity": "low", "when": "file", "if": condition}
        | {"examples": {"fires": [{"file": {field: fires}}], "quiet": [{"file": {field: quiet}}]}}
        for number, (condition, fires, quiet) in enumerate(cases)
    ]
    (tmp_path / "rules.yaml").write_text(json.dumps({"lists": lists, "rules": rules}))
    return load_rules([tmp_path / "rules.yaml"])[-len(rules) :]


def test_a_glob_may_join_lists(tmp_path):
    lists = {"code": ["*.py"], "prose": ["*.md"], "none": []}
    cases = [
        ("glob(file.path, code + none + prose)", "/a.md", "/a.c"),
        ("!glob(file.path, code + prose)", "/a.c", "/a.py"),
    ]
    for rule in rules_over(tmp_path, lists, "path", cases):
        assert not list(failed_examples(rule))


@pytest.mark.parametrize("filler", [0, 70], ids=["small", "too large to search as one"])
def test_each_search_of_one_text_keeps_to_its_own_list(tmp_path, filler):
    lists = {name: [name, *[f"{name}{n}a{{1000}}" for n in range(filler)]] for name in ("x", "y")}
    cases = [("search(file.text, x) && !search(file.text, y)", "x", "x y")]
    (rule,) = rules_over(tmp_path, lists, "text", cases)
    assert not list(failed_examples(rule))
