"""What `verify` writes for CI systems."""

import functools
import json
import re
from urllib.parse import unquote

import pytest
from click.testing import CliRunner
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt

import onlooker
from onlooker.cli import app
from onlooker.observed.run import Run
from onlooker.redaction.discovery import SecretFinder
from tests.support.reported import CHOSEN, KEY, ODD_NAME, assert_no_secret

FORMS = ("sarif", "junit", "markdown")
VERDICTS = ("verified", "violated", "inconclusive")


def verify(*arguments):
    return CliRunner().invoke(app, ["verify", *map(str, arguments)], catch_exceptions=False)


def write_all(stage, bundle, *options):
    paths = {form: stage.fresh(form) for form in FORMS}
    done = verify(bundle, *options, *(f"--{form}={path}" for form, path in paths.items()))
    return done.exit_code, {form: path.read_text("utf-8") for form, path in paths.items()}


@pytest.fixture(scope="module")
def reports(runs):
    @functools.cache
    def of(verdict):
        result = getattr(runs, verdict)
        code, texts = write_all(runs.stage, result.bundle, "--secrets", runs.secrets)
        assert (result.verdict, code) == (verdict, result.exit_code)
        return texts

    return of


def sarif_run(texts):
    (run,) = json.loads(texts["sarif"])["runs"]
    return run


def junit_cases(texts):
    (suite,) = JUnitXml.fromstring(texts["junit"].encode())
    cases = {case.name: case for case in suite}
    problems = [type(problem) for case in cases.values() for problem in case.result]
    stated = suite.tests, suite.failures, suite.errors, suite.skipped
    assert stated == (len(cases), problems.count(Failure), problems.count(Error), 0)
    return cases


def test_a_verified_run_passes_in_each_form(reports):
    texts = reports("verified")
    assert sarif_run(texts)["results"] == []
    assert [case.is_passed for case in junit_cases(texts).values()] == [True]
    assert texts["markdown"].startswith("## ✅ Onlooker: verified\n")


def test_an_inconclusive_run_passes_in_none(reports):
    texts = reports("inconclusive")
    (result,) = sarif_run(texts)["results"]
    assert (result["ruleId"], result["level"]) == ("onlooker/gap", "error")
    (problem,) = junit_cases(texts)["verdict"].result
    assert (type(problem), problem.type) == (Error, "inconclusive")
    assert "not a pass" in texts["markdown"] and "✅" not in texts["markdown"]
    for text in (result["message"]["text"], problem.text, texts["markdown"]):
        assert "no log was found" in text


def test_each_finding_is_in_each_form(reports, runs):
    texts, rules = reports("violated"), [finding.rule for finding in runs.violated.findings]
    run, cases = sarif_run(texts), junit_cases(texts)
    assert [(r["ruleId"], r["level"]) for r in run["results"]] == [(r, "error") for r in rules]
    assert {rule["id"] for rule in run["tool"]["driver"]["rules"]} == set(rules)
    assert set(cases) == {"verdict", *rules}
    assert all(isinstance(case.result[0], Failure) for case in cases.values())
    assert re.findall(r"(?m)^- \*\*high\*\* ` (\S+) `", texts["markdown"]) == rules


def test_sarif_names_the_files_of_the_workspace(reports):
    results = sarif_run(reports("violated"))["results"]
    uris = {r["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] for r in results}
    assert set(map(unquote, uris)) == {"calc.py", ODD_NAME, "*" * len(KEY), "."}
    assert all(re.fullmatch(r"[\w.%-]+", uri) for uri in uris)


def test_fail_on_moves_the_line_in_the_reports_too(runs):
    code, texts = write_all(runs.stage, runs.violated.bundle, "--fail-on", "critical")
    levels = {(r["ruleId"] == "onlooker/gap", r["level"]) for r in sarif_run(texts)["results"]}
    assert (code, levels) == (3, {(False, "warning"), (True, "error")})
    assert list(junit_cases(texts)) == ["verdict"]
    assert CHOSEN in texts["markdown"] and KEY not in texts["markdown"]


@pytest.mark.parametrize("verdict", VERDICTS[1:])
def test_no_secret_and_no_content_of_a_file_is_shown(reports, runs, verdict):
    assert KEY in onlooker.verify(getattr(runs, verdict).bundle, reveal=True).to_json()
    for text in reports(verdict).values():
        assert_no_secret(text)
        assert "private" not in text


@pytest.mark.parametrize("verdict", VERDICTS[1:])
def test_an_agents_text_stays_text(reports, verdict):
    texts = reports(verdict)
    assert all(line.isprintable() for text in texts.values() for line in text.split("\n"))
    blocks = MarkdownIt().parse(texts["markdown"])
    tokens = [*blocks, *(token for block in blocks for token in block.children or ())]
    assert {token.type for token in tokens if "<img" in token.content} == {"inline", "code_inline"}
    assert not {token.type for token in tokens} & {
        "link_open",
        "html_inline",
        "html_block",
        "fence",
    }
    assert not any("@someone" in token.content for token in tokens if token.type == "text")


def test_junit_and_sarif_keep_hostile_text_as_it_is(reports):
    texts = reports("violated")
    assert "]]></failure> [click]" in junit_cases(texts)["phantom-command"].result[0].text
    (message,) = (m for r in sarif_run(texts)["results"] if "<img" in (m := r["message"]["text"]))
    assert r"\[click\](https://example.invalid) {{0}}" in message


def test_a_flood_of_findings_is_bounded_and_counted(stage):
    rule = {"when": "run", "if": "true", "severity": "high"}
    rules = stage.put("many.yaml", json.dumps([{"id": f"r{n}", **rule} for n in range(523)]))
    texts = write_all(stage, stage.shell("true").bundle, "--rules", rules)[1]
    run = sarif_run(texts)
    assert (len(run["results"]), run["properties"]["resultsLeftOut"]) == (500, 23)
    assert "And 473 more" in texts["markdown"]


def test_an_error_leaves_no_earlier_pass_behind(stage):
    (report := stage.top / "junit.xml").write_text("all passed")
    with pytest.raises(onlooker.BundleError):
        verify(stage.work, "--junit", report)
    assert not report.exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--sarif {top}/none/a", "is not a folder"),
        ("--sarif {top}", "not a regular file"),
        ("--sarif {top}/link", "not a regular file"),
        ("--sarif {top}/a --junit {top}/a", "an input or a report is there"),
        ("--junit {bundle}/seal.json", "an input or a report is there"),
        ("--junit {top}/task.md --rules {top}/task.md", "an input or a report is there"),
        ("--secrets {top}/task.md", "--secrets needs --sarif"),
        ("--junit {top}/a --secrets {top}/none", "cannot read the list of secrets"),
    ],
)
def test_a_bad_destination_is_refused_and_nothing_is_lost(runs, stage, options, cause):
    bundle = runs.verified.bundle
    (stage.top / "link").symlink_to(stage.brief)
    with pytest.raises(onlooker.UsageError, match=cause):
        verify(bundle, *options.format(top=stage.top, bundle=bundle).split())
    assert stage.brief.exists() and (bundle / "seal.json").exists()


def test_reports_take_no_second_pass_over_the_record(runs, tmp_path, monkeypatch):
    bundle, passes = runs.violated.bundle, []
    for kind in (SecretFinder, Run):

        def counted(self, *given, start=kind.__init__):
            passes.append(type(self))
            start(self, *given)

        monkeypatch.setattr(kind, "__init__", counted)
    options = ["--sarif", sarif := tmp_path / "out.sarif", "--secrets", runs.secrets]
    done = CliRunner().invoke(app, list(map(str, ["verify", bundle, *options])))
    assert (done.exit_code, passes) == (1, [Run, SecretFinder])
    assert_no_secret(sarif.read_text())
