"""What a suite that stands on the core adds to the judgement of the runs that it made.

A suite plants a nonce of a fixed name in each of its runs, and has an entry point of that name.
"""

from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import EntryPoint, distribution
from typing import Protocol

from onlooker.judge.earned_pass import EarnedPass
from onlooker.observed.entities import Process
from onlooker.observed.gaps import Gap
from onlooker.observed.run import Run
from onlooker.rules.facts import ProcessFact, Subject
from onlooker.verdict import Verification


class Checks(Protocol):
    """It is made from the `Run`."""

    def subjects(self, describe: Callable[[Process | None, int], ProcessFact]) -> Iterable[Subject]:
        """Its `check` facts."""

    def gaps(self) -> Iterable[Gap]: ...

    def reported(self, result: Verification) -> Verification:
        """The verdict with the suite's own report in it."""


@cache
def suites() -> dict[str, EntryPoint]:
    return {
        point.name: point
        for point in distribution("onlooker").entry_points.select(group="onlooker.checks")
    }


def checks_of(run: Run) -> list[Checks]:
    given = run.manifest.assignment
    checks: list[Checks] = [suites()[name].load()(run) for name in given.nonces if name in suites()]
    return [*checks, EarnedPass(run, settings)] if (settings := given.check_settings) else checks
