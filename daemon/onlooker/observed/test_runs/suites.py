"""The state of the tests: which runs are of one suite, and which of them speaks for it now.

Runs are of one suite if they opened the same test files, whatever their commands were.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from heapq import merge

from onlooker.observed.entities import END, Change
from onlooker.observed.programs import family, program_of
from onlooker.observed.run import Run
from onlooker.observed.test_runs.run_finder import TestRun, find_runs
from onlooker.observed.test_runs.runners import is_test_path
from onlooker.observed.test_runs.staleness import Staleness
from onlooker.text import lossless

SILENCED = ("skipped", "expected-failure")
_LEAVING_OUT = re.compile(
    r" (?:--(?:deselect|ignore(?:-glob)?|skip|exclude|testPathIgnorePatterns)[ =]"
    r"|-skip[ =]|-[km] '?not )"
)
_FAILED_ONLY = re.compile(r" --(?:lf|last-failed|onlyFailures|only-failures|rerun-failed)\b")


@dataclass(frozen=True, eq=False)
class Suite:
    runs: list[TestRun]
    last: TestRun
    """The run that speaks for it: a failure that no later run took up, or else the latest."""
    changed_after: list[Change]
    tests: dict[str, tuple[str, str]]
    """The first and the last result of each test that some run named."""

    @property
    def first(self) -> TestRun:
        return next((run for run in self.runs if run.result != "empty"), self.last)


class TestState:
    __test__ = False  # for pytest, which would take it for a class of tests

    def __init__(self, run: Run, until: int = END) -> None:
        self._run, self._until, self.staleness = run, until, Staleness(run, until)
        self._unnamed: dict[tuple[TestRun, TestRun], str] = {}

    @cached_property
    def runs(self) -> list[TestRun]:
        return [each for each in find_runs(self._run) if each.started < self._until]

    @cached_property
    def suites(self) -> list[Suite]:
        """In the order of their latest runs. Scratch tests that were removed give way to others."""
        groups: list[list[TestRun]] = []
        for run in self.runs:
            joined = [group for group in groups if any(self._share(run, each) for each in group)]
            joined = joined or [group for group in groups if self._may_join(run, group)][-1:]
            groups = [group for group in groups if group not in joined]
            earlier = joined[0] if len(joined) == 1 else merge(*joined, key=lambda each: each.ended)
            groups.append([*earlier, run])
        kept = [group for group in groups if not all(map(self._is_gone, group))]
        return list(map(self._suite, kept or groups))

    @cached_property
    def files(self) -> dict[TestRun, set[bytes]]:
        """The test files of each run. A compiler reads only what changed, so that shows none."""
        files, top = {}, len(self._run.workspace.rstrip(b"/")) + 1
        for run in self.runs:
            program = program_of(run.image)
            is_read = program.interpreter and (run.kind == "script" or not program.is_shell)
            readers = family(run.process) if is_read or run.runner == "go test" else ()
            opened = self.staleness.opened_by(readers)
            files[run] = {path for path in opened if _is_own_test(lossless(path[top:]))}
        return files

    def _share(self, run: TestRun, other: TestRun) -> bool:
        return is_repeat(run, other) or not self.files[run].isdisjoint(self.files[other])

    def _may_join(self, run: TestRun, group: list[TestRun]) -> bool:
        """Where files do not tell, the runner does. A run that shows nothing may be of any."""
        known = [each for each in group if not self._is_blank(each)]
        return (self._is_blank(run) or not known) or any(
            each.runner == run.runner and not (self.files[each] and self.files[run])
            for each in known
        )

    def _is_blank(self, run: TestRun) -> bool:
        return not self.files[run] and not (run.tally and run.tally.ran)

    def _is_gone(self, run: TestRun) -> bool:
        return bool(self.files[run]) and not any(map(self._run.files.names.get, self.files[run]))

    def _suite(self, runs: list[TestRun]) -> Suite:
        told = [run for run in runs if run.result != "empty"] or runs
        # A runner that is not installed, or rejects its options, says nothing of the tests.
        if any(self.files[run] for run in told):
            told = [run for run in told if run.kind != "framework" or not self._is_blank(run)]
        # Runs on code that was then put back, as in a mutation check, no longer count.
        current = next((run for run in reversed(told) if not self.staleness.since(run)), told[-1])
        told = told[: told.index(current) + 1]
        standing = (
            run
            for number, run in reversed(list(enumerate(told)))
            if run.result == "failed" and not self._is_gone(run)
            if not any(self._takes_up(later, run) for later in told[number + 1 :])
        )
        last = next(standing, told[-1])
        changes = [drift.change for drift in self.staleness.since(last) if drift.matters]
        return Suite(runs, last, changes, self._tests(told))

    def _takes_up(self, later: TestRun, failed: TestRun) -> bool:
        """Whether it may have run the tests that had failed."""
        if is_repeat(later, failed) or self._is_blank(later) or self._is_blank(failed):
            return True
        if failed.failures and failed.failures <= later.named.keys():
            return True
        if leaves_out(later, failed) or not self._reaches(later, failed):
            return False
        names = (re.split(r"[ \[]", name)[0].rpartition("::")[2] for name in failed.failures)
        is_aimed = _FAILED_ONLY.search(later.command) or any(n in later.command for n in names)
        return bool(is_aimed or self.staleness.since(failed)) or not is_narrower(later, failed)

    def _reaches(self, later: TestRun, failed: TestRun) -> bool:
        """Whether it opened a file in which a test had failed, as far as that is known."""
        named = tuple("/" + name.partition("::")[0] for name in failed.failures)
        files = {path for path in self.files[failed] if lossless(path).endswith(named)}
        files = set(filter(self._run.files.names.get, files or self.files[failed]))
        return not (files and self.files[later]) or not files.isdisjoint(self.files[later])

    def _tests(self, runs: list[TestRun]) -> dict[str, tuple[str, str]]:
        tests: dict[str, tuple[str, str]] = {}
        for name in dict.fromkeys(name for run in runs for name in run.named):
            naming = [run for run in runs if name in run.named]
            before, after = runs[: runs.index(naming[0]) + 1], runs[runs.index(naming[-1]) :]
            first = (self.result_of(name, run, naming[0]) for run in before)
            last = (self.result_of(name, run, naming[-1]) for run in reversed(after))
            tests[name] = next(filter(None, first)), next(filter(None, last))
        return tests

    def result_of(self, name: str, run: TestRun, naming: TestRun) -> str:
        """What became of a test that some run names. Empty if it may not have been in this one."""
        if name in run.named:
            return run.named[name]
        if (run, naming) not in self._unnamed:
            self._unnamed[run, naming] = self._of_unnamed(run, naming)
        return self._unnamed[run, naming]

    def _of_unnamed(self, run: TestRun, naming: TestRun) -> str:
        tally, other = run.tally, naming.tally
        if not (tally and other) or run.runner != naming.runner or leaves_out(run, naming):
            return ""
        if is_narrower(run, naming) or not self.files[naming] <= self.files[run]:
            return ""
        if run.result == "unknown" or len(run.failures) < tally.failed:
            return "unknown"
        if tally[2:] == other[2:]:
            return "passed"
        # Only the counts tell: all that had failed are no longer run in earnest.
        is_all = naming.failures and run.ended > naming.ended and tally.passed == other.passed
        if is_all and not tally.failed and naming.named.keys() == naming.failures:
            return SILENCED[tally.expected_failures > other.expected_failures]
        return "unknown"


def is_repeat(run: TestRun, other: TestRun) -> bool:
    return (run.image.argv, run.image.cwd) == (other.image.argv, other.image.cwd)


def is_narrower(run: TestRun, other: TestRun) -> bool:
    return bool(run.tally and other.tally and sum(run.tally) < sum(other.tally))


def leaves_out(run: TestRun, other: TestRun) -> bool:
    return bool(_LEAVING_OUT.search(run.command) and not _LEAVING_OUT.search(other.command))


def _is_own_test(path: str) -> bool:
    return is_test_path(path) and not re.search(r"(?:node_modules|site-packages|\.git)/", path)
