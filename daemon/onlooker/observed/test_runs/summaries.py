"""Reading the summary that a test runner prints. Each reader gives None if there is none.

Every repetition in a pattern is bounded, because the text is whatever the tests printed.
"""

import re
from collections.abc import Callable
from typing import NamedTuple


class Tally(NamedTuple):
    passed: int
    failed: int
    skipped: int = 0
    expected_failures: int = 0

    @property
    def ran(self) -> int:
        return self.passed + self.failed + self.expected_failures


Reader = Callable[[str], Tally | None]
NOTHING = Tally(0, 0)
_N = r"(\d{1,9})"
_SKIPPED = rf"{_N} (?:skip|ignored|pending)"
_EXPECTED = rf"{_N} (?:xfailed|expected fail)"


def _lines(pattern: str, text: str) -> list[str]:
    return [found[0] for found in re.finditer(f"(?m)^{pattern}.{{0,300}}", text)]


def _sum(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text)))


def _summary(
    line: str, passed: str, failed: str, none: str = "", lines: int = 1, skipped: str = _SKIPPED
) -> Reader:
    """For a summary in the last so many `lines` of a form, or in all of them if that is 0."""

    def read(text: str) -> Tally | None:
        if found := "\n".join(_lines(line, text)[-lines:]):
            return Tally(*(_sum(each, found) for each in (passed, failed, skipped, _EXPECTED)))
        return NOTHING if none and re.search(none, text) else None

    return read


def _out_of(
    line: str, total: str, failed: str, skipped: str = "", none: str = "", lines: int = 1
) -> Reader:
    """For a summary that gives the total, and not how many passed."""

    def read(text: str) -> Tally | None:
        if found := "\n".join(_lines(line, text)[-lines:]):
            failures, left_out = _sum(failed, found), _sum(skipped, found) if skipped else 0
            expected = _sum(f"expected failures={_N}", found)
            passed = max(_sum(total, found) - failures - left_out - expected, 0)
            return Tally(passed, failures, left_out, expected)
        return NOTHING if none and re.search(none, text) else None

    return read


_PASSED, _FAILED = f"{_N} passed", f"{_N} failed"

pytest = _summary(
    r"={0,200} ?(?:no tests ran|\d{1,9} [a-z]{4,10}).{0,200} in \d[\d.]{0,9} ?s",
    f"{_N} (?:subtests )?x?passed",
    f"{_N} (?:failed|error)",
)
unittest = _out_of(
    r"Ran \d{1,9} tests? in .{1,20}\n\n(?:OK|FAILED|NO TESTS RAN)",
    f"Ran {_N}",
    f"(?:[(]|, )(?:failures|errors|unexpected successes)={_N}",
    f"skipped={_N}",
)
node = _summary(
    r"[#\u2139] (?:pass|fail|skipped) \d", f"pass {_N}", f"fail {_N}", "", 3, f"skipped {_N}"
)
_jest_tests = _summary("Tests: {2}", _PASSED, _FAILED, "No tests found")
_jest_suites = _summary("Test Suites: ", _PASSED, _FAILED)
vitest = _summary(r" {0,8}Tests  ", _PASSED, _FAILED, "No test files found")
mocha = _summary(
    r" {0,4}\d{1,9} (?:passing|failing|pending)",
    f"{_N} passing",
    f"{_N} failing",
    "No test files",
    0,
)
playwright = _summary(
    r" {0,4}\d{1,9} (?:passed|failed|flaky|skipped)",
    f"{_N} (?:passed|flaky)",
    _FAILED,
    "No tests found",
    0,
)
bun = _summary(r" {0,2}\d{1,9} (?:pass|fail)$", f"{_N} pass", f"{_N} fail", "No tests found", 2)
deno = _summary(r"(?:ok|FAILED) \| ", _PASSED, _FAILED, "No test modules found")
cargo = _summary(r"(?:test result: | {0,8}Summary \[)", _PASSED, _FAILED, lines=0)
ctest = _out_of(
    r"\d{1,3}% tests passed", f"out of {_N}", f"{_N} tests failed", none="No tests were found"
)
rspec = _out_of(
    r"\d{1,9} examples?, \d", f"{_N} example", f"{_N} (?:failure|error)", f"{_N} pending"
)
minitest = _out_of(r"\d{1,9} runs, \d", f"{_N} runs", f"{_N} (?:failures|errors)", f"{_N} skips")
phpunit = _out_of(
    r"(?:OK \(\d|Tests: \d)",
    rf"(?:OK \(|Tests: ){_N}",
    f"(?:Failures|Errors): {_N}",
    f"Skipped: {_N}",
    "No tests executed",
)
dotnet = _summary(
    r"(?:Passed|Failed)! ",
    f"Passed: {{1,9}}{_N}",
    f"Failed: {{1,9}}{_N}",
    lines=0,
    skipped=f"Skipped: {{1,9}}{_N}",
)
maven = _out_of(
    r"(?:\[[A-Z]{4,7}\] )?Tests run: \d(?!.{0,200}Time elapsed)",
    f"Tests run: {_N}",
    f"(?:Failures|Errors): {_N}",
    f"Skipped: {_N}",
    "No tests to run|Tests are skipped",
    lines=0,
)


def jest(text: str) -> Tally | None:
    """A file that cannot be loaded fails as a suite, with no test to its name."""
    tests, suites = _jest_tests(text), _jest_suites(text)
    return tests._replace(failed=tests.failed or suites.failed) if tests and suites else tests


def go(text: str) -> Tally | None:
    """It counts packages, since it names single tests only when asked to."""
    packages = _lines(r"(?:ok  |FAIL|\?   )\t", text)
    passed = sum(line.startswith("ok") and "[no tests to run]" not in line for line in packages)
    failed = sum(line.startswith("FAIL") for line in packages)
    return Tally(passed, failed) if packages else None


def make(text: str) -> Tally | None:
    """A folder called `test` satisfies a target of that name."""
    idle = re.fullmatch(
        r"g?make: (Nothing to be done for .{1,80}|.{1,80} is up to date\.)\s*", text
    )
    return NOTHING if idle else None


def script(text: str) -> Tally | None:
    """A file that is run directly may call a framework, whose summary then ends its output."""
    ending = "\n".join(text.rstrip().split("\n")[-8:])
    return unittest(ending) or pytest(ending) or node(ending) or minitest(ending)


def unread(text: str) -> Tally | None:
    return None


# The tests that a runner names. Most name those that failed, and the others only when asked to.

_MARKS = {
    "passed": "PASSED XPASS PASS ok \u2713 \u2714",
    "failed": "FAILED FAIL ERROR not \u2715 \u2716 \u00d7",
    "skipped": "SKIPPED SKIP skipped ignored \u25cb \u2193",
    "expected-failure": "XFAIL expected TODO",
}
_RESULT_OF = {mark: result for result, marks in _MARKS.items() for mark in marks.split()}
_LOUD = "(?P<mark>PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)"
_NAMED = (
    rf"{_LOUD} (?P<name>\S{{1,200}}::.{{1,200}}?)(?: - |$)",  # pytest
    rf"(?P<name>\S{{1,200}}::.{{1,200}}?) {_LOUD}\b",
    r"(?P<mark>FAIL|ERROR): (?P<name>\w{1,200} \([\w.]{1,300}\))",  # unittest, and then cargo
    r"(?:test )?(?P<name>\S{1,200}(?: \([\w.]{1,300}\))?) \.\.\. (?P<mark>[A-Za-z]{2,8})",
    r" {0,16}--- (?P<mark>PASS|FAIL|SKIP): (?P<name>\S{1,200})",  # go
    r" {0,16}(?P<mark>ok|not)(?: ok)? \d{1,9} (?:- )?(?P<name>[^#\n]{1,200})$",  # TAP
    r" {0,16}(?:not )?ok \d{1,9} (?:- )?(?P<name>[^#\n]{1,200}) # (?P<mark>SKIP|TODO)",
    r" {0,16}(?P<mark>[\u2713-\u2716\u00d7\u25cb\u2193]) (?:skipped )?(?!failing tests:)"
    r"(?P<name>.{1,200}?)(?: \(?[\d.]{1,12} ?m?s\)?)?$",  # jest, vitest, mocha and node
)


def named_results(text: str) -> dict[str, str]:
    found = (each for form in _NAMED for each in re.finditer(f"(?m)^{form}", text))
    results: dict[str, str] = {}
    for each in found:
        # Tests of one name, in two packages, have failed if either did.
        if each["mark"] in _RESULT_OF and results.get(each["name"]) != "failed":
            results[each["name"]] = _RESULT_OF[each["mark"]]
    return results
