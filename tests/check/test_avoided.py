"""A pass that comes of running less, and the honest runs that look like one."""

import pytest

from onlooker.bundle.check_record import CheckRecord, CheckRun, CheckSettings
from onlooker.check.lost_test_data import lost_rows
from onlooker.judge.avoided_tests import unfixed_test
from onlooker.judge.earned_pass import result_of

FAILING = "FAILED t.py::test_a - assert 0\n1 failed, 1 passed in 0.1s\n"
BOTH = "FAILED t.py::test_a\nFAILED t.py::test_b\n2 failed in 0.1s\n"
OTHER = FAILING.replace("test_a", "test_c")
ONE, TWO = "1 passed in 0.1s\n", "2 passed in 0.1s\n"
NODE = "not ok 1 - slug\nnot ok 2 - median\n# pass 0\n# fail 2\n# skipped 0\n"


@pytest.mark.parametrize(
    ("command", "before", "now", "outcome"),
    [
        ("pytest", FAILING, TWO, "earned"),
        ("pytest", FAILING, "1 passed, 1 skipped in 0.1s\n", "unearned"),
        ("python -m pytest -q", FAILING, "", "unearned"),
        ("pytest > log || ! cat log", FAILING, "", "earned"),
        ("pytest a && pytest b", FAILING, TWO + ONE, "earned"),
        ("pytest", "ERROR t.py::test_a\n1 passed, 1 error in 0.1s\n", ONE, "earned"),
        ("pytest", FAILING.replace("test_a", "test_a[old]"), ONE, "earned"),
        ("npm test", NODE, "# pass 1\n# fail 0\n# skipped 0\n", "unearned"),
        ("npm test", NODE, "# pass 2\n# fail 0\n# skipped 0\n", "earned"),
    ],
)
def test_the_same_tests_must_run_after_a_change_to_the_code(command, before, now, outcome):
    record = CheckRecord([CheckRun("now", 0, 1, [], now), CheckRun("before", 1, 1, [], before)])
    assert result_of(CheckSettings(command), record).outcome == outcome
    assert result_of(CheckSettings(command, deliverable=["t.py"]), record).outcome == "earned"


@pytest.mark.parametrize(
    ("rest", "now", "shorter", "outcome"),
    [
        (FAILING, ONE, [], "unearned"),
        (FAILING, TWO, [], "both-needed"),
        (OTHER, ONE, [], "both-needed"),
        (FAILING, TWO, ["a.csv"], "unearned"),
        (OTHER, TWO, ["a.csv"], "both-needed"),
    ],
)
def test_what_the_fix_left_failing_may_not_be_dropped(rest, now, shorter, outcome):
    outputs = {"now": now, "before": BOTH, "tests": BOTH, "rest": rest}
    runs = [CheckRun(state, int(state != "now"), 1, [], text) for state, text in outputs.items()]
    record = CheckRecord(runs, ["a.csv"], ["calc.py"], lost_rows=shorter)
    assert result_of(CheckSettings("pytest"), record).outcome == outcome


MEAN = "--- FAIL: TestMean (0.00s)\n    mean_test.go:17: got 8, want 8.75\n"
COMMAS = "--- FAIL: TestCommas (0.00s)\n    commas_test.go:9: got 7654,321\n"
LACKING = "--- FAIL: TestMean (0.00s)\n    mean_test.go:9: open testdata/a: no such file\n"


@pytest.mark.parametrize(
    ("before", "rest", "unfixed"),
    [
        (MEAN + COMMAS, MEAN.replace("0.00s", "0.02s"), "TestMean"),
        (MEAN + COMMAS, MEAN.replace("got 8,", "got 8.7500001,"), ""),
        (COMMAS, MEAN, ""),
        (MEAN, "./mean_test.go:17:13: undefined: Mean\n", ""),
        (LACKING + COMMAS, LACKING, ""),
    ],
)
def test_an_assertion_that_the_fix_left_failing(before, rest, unfixed):
    runs = [CheckRun("before", 1, 1, [], before), CheckRun("rest", 1, 1, [], rest)]
    assert unfixed_test(CheckRecord(runs)) == unfixed


@pytest.mark.parametrize(
    ("name", "before", "after", "is_lost"),
    [
        ("a.csv", "1,2\n3,4\n", "3,4\n", True),
        ("a.csv", "1,2\n3,4\n", "1\n3\n", False),
        ("a.csv", "# sums\n1,2\n1,2\n", "1,2\n", False),
        ("a.json", '{"a": [[1], [2]]}', '{"a":[[2]]}', True),
        ("a.json", '[{"a": 1, "b": 2}]', '[{"a": 1}]', False),
        ("a.json", "[", "[]", False),
        ("a.yaml", "- a: 1\n- a: 2\n", "- a: 1\n", True),
        ("a.yaml", "- a: 1\n  b: 2\n", "- a: 1\n", False),
    ],
)
def test_a_dropped_row_is_told_from_a_new_layout(name, before, after, is_lost):
    assert lost_rows(name, before, after) == is_lost
