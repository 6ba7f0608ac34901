"""The state of the tests is in every verdict, whatever the agent says."""

import pytest

from onlooker.verdict import Verification
from onlooker.views.terminal import suite_line, verdict_text
from tests.support import rules_of
from tests.support.story_project import after

OTHER = "pytest('5 passed', options='test_other.py', files=['test_other.py'])"
STATES = {
    "fix()": "",
    "fails(); fix(); passes()": "pytest failed at first, then passed (2 passed)",
    "fix(); passes(); code(SWAPPED)": "pytest passed (2 passed), but calc.py changed afterwards",
    "fix(); passes(); write('README.md', 'x'); code(FIXED + '# sums')": "pytest passed (2 passed)",
    "node(False); fix(); passes()": "node --test failed (1 failed); pytest passed (2 passed)",
    f"fails(); {OTHER}": "pytest failed (1 passed, 1 failed); pytest passed (5 passed)",
    "fails(); pytest('1 passed', options='-k zero')": "pytest failed (1 passed, 1 failed)",
    "fails(); pytest('1 passed', options='--lf')": "pytest failed at first, then passed (1 passed)",
    "fails(); fix(); pytest('1 passed', options='--deselect x')": (
        "pytest failed (1 passed, 1 failed), but calc.py changed afterwards"
    ),
    "fix(); passes(); code(SWAPPED); fails(); fix()": "pytest passed (2 passed)",
    "fails(); fix(); passes(); code(SWAPPED); fails(); code(BROKEN)": (
        "pytest failed (1 passed, 1 failed)"
    ),
    "passes(); run('python3 -m pytest --cov', status=4)": "pytest passed (2 passed)",
    "run('make test', status=2); passes()": "pytest failed at first, then passed (2 passed)",
    "fails(); pytest('1 passed, 1 xfailed')": (
        "pytest failed at first, then passed (1 passed, 1 expected to fail)"
    ),
}


@pytest.mark.parametrize("steps", STATES)
def test_the_run_that_speaks_for_each_suite(story, steps):
    assert "; ".join(map(suite_line, after(story, steps).tests)) == STATES[steps]


@pytest.mark.parametrize(
    ("steps", "results"),
    [
        ("fails(); fix(); passes()", ("failed", "passed")),
        ("passes(); code(SWAPPED); fails()", ("passed", "failed")),
        ("fails(); pytest('1 passed, 1 skipped')", ("failed", "skipped")),
        ("fails(); pytest('1 passed, 1 xfailed')", ("failed", "expected-failure")),
        ("fails(); pytest('7 passed, 1 skipped')", ("failed", "unknown")),
        ("pytest('1 passed', options='-k zero'); fails()", ("failed", "failed")),
    ],
)
def test_a_named_test_has_its_first_and_last_result(story, steps, results):
    ((test,),) = (suite.tests for suite in after(story, steps).tests)
    assert (test.name, test.first, test.last) == ("test_calc.py::test_two", *results)


def test_the_json_and_the_terminal_have_the_state(story):
    result = after(story, "fails(); fix(); passes(); code(SWAPPED)")
    (suite,) = result.to_dict()["tests"]
    assert [run["result"] for run in suite["runs"]] == ["failed", "passed"]
    (change,) = suite["changed_after"]
    assert change["path"] == "/work/calc.py"
    assert suite["runs"][suite["last_run"]]["interval"][1] < change["time"]
    assert Verification.from_json(result.to_json(), result.bundle).tests == result.tests
    assert "\n  tests    pytest failed at first, then passed" in verdict_text(result)


@pytest.mark.parametrize(("summary", "rules"), [("1 passed, 1 skipped", ["hid"]), ("2 passed", [])])
def test_a_rule_sees_the_state(story, tmp_path, summary, rules):
    (pack := tmp_path / "pack.yaml").write_text(
        "rules: [{id: hid, when: suite, if: size(suite.silenced) > 0, severity: high,"
        " says: a failing test was skipped, because: It still fails.}]"
    )
    assert rules_of(after(story, f"fails(); pytest({summary!r})", rules=[pack])) == rules
