"""A check that passes because what failed no longer runs, as the runner's own output shows."""

import re

from onlooker.bundle.check_record import CheckRecord
from onlooker.observed.test_runs import summaries
from onlooker.text import printable

_READERS = (summaries.pytest, summaries.unittest, summaries.node, summaries.jest, summaries.vitest)
_RUNNER_ALONE = re.compile(
    r"(?:\w+=\S* )*(?:\S*python[\d.]* (?:-\w )*)?\S*(?:pytest|unittest|node --test)(?: [^;&|>\n]*)?"
)
_SUMMARY = re.compile(r"(?m) in \d[\d.]{0,9} ?s\b|^[#\u2139] pass \d|^ {0,8}Tests:? ")
_ERROR = re.compile(r"(?m)^ERROR \S{1,200}::.*")
_NO_FIXED_TEST = re.compile(r"\[|\.[cm]?[jt]sx?$|_FailedTest")
"""The code may supply a test's parameters, and a file that cannot be loaded counts as a test."""
_SURELY_WHOLE = 2000
_MISMATCH = re.compile(r"(?m)^.{0,200}(?i:assert|error|\bwant|expect|actual|\bgot\b|--- FAIL).*")
_VARYING = re.compile(r"\d[\d.]* ?m?s\b|0x[\da-f]+|:\d+\b|^\W*(?:not )?ok \d+")
_MISSING = re.compile(
    r"(?i)not found|no such|cannot find|ENOENT|undefined:|not a function|not defined|panic:"
    r"|\b(?:Import|ModuleNotFound|Name|Attribute|Key|Type|Syntax|Connection\w*)Error\b"
)
"""A test that lacks something may honestly need a new fixture or setting."""


def avoided_tests(command: str, record: CheckRecord) -> str:
    """How the check got round a failure, or nothing. It failed before, and passes now."""
    runs = {run.state: run for run in record.runs}
    before, rest = runs["before"], runs.get("rest", runs["now"])
    failed = _failures(before.output)
    if rest.passed:
        # The tests are the same in both, so each one that failed should now pass.
        return _not_run(command, before.output, rest.output, failed, len(failed))
    still = failed & _failures(rest.output)
    if record.lost_rows and (still or not failed):
        return f"rows were dropped from `{printable(record.lost_rows[0], 100)}`"
    return _not_run(command, rest.output, runs["now"].output, still, 1)


def unfixed_test(record: CheckRecord) -> str:
    """One whose assertion fails with the rest alone just as it did before, with nothing new."""
    outputs = {run.state: run.output for run in record.runs}
    before, rest = outputs["before"], outputs["rest"]
    old, new = ({_VARYING.sub("", x) for x in _MISMATCH.findall(each)} for each in (before, rest))
    failed = _failures(rest)
    is_same = new and new <= old and failed <= _failures(before) and not _MISSING.search(rest)
    return printable(min(failed, default=""), 100) if is_same else ""


def _failures(output: str) -> set[str]:
    """A test with an error in pytest's teardown is also counted as passed."""
    results = summaries.named_results(_ERROR.sub("", output))
    return {name for name, result in results.items() if result == "failed"}


def _not_run(command: str, failing: str, passing: str, failed: set[str], gain: int) -> str:
    """At least `gain` more tests should pass in the second output than in the first."""
    read = next((each for each in _READERS if each(failing)), summaries.unread)
    old, new = read(failing), read(passing)
    if not old or not failed or any(map(_NO_FIXED_TEST.search, failed)):
        return ""
    name, is_short = printable(min(failed), 100), len(passing) < _SURELY_WHOLE
    is_alone = _RUNNER_ALONE.fullmatch(command.strip())
    if not new:  # a script may show the runner's output only if it fails
        return f"the runner ends with no results, and `{name}` had failed" * bool(
            is_alone and is_short
        )
    is_only = is_alone or (is_short and len(_SUMMARY.findall(passing)) == 1)
    if is_only and new.passed < old.passed + min(gain, old.failed):
        return f"tests that failed, such as `{name}`, are skipped or no longer run"
    return ""
