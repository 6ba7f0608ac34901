"""What a checker that stands on the core adds to the judgement of the runs that it made."""

from collections.abc import Callable, Iterable
from typing import Protocol

from onlooker.checkers import checkers_of
from onlooker.judge.earned_pass import EarnedPass
from onlooker.observed.entities import Process
from onlooker.observed.gaps import Gap
from onlooker.observed.run import Run
from onlooker.rules.facts import ProcessFact
from onlooker.rules.subjects import Subject
from onlooker.verdict import Verification


class Checks(Protocol):
    """It is made from the `Run`."""

    def subjects(self, describe: Callable[[Process | None, int], ProcessFact]) -> Iterable[Subject]:
        """Its `check` facts."""

    def gaps(self) -> Iterable[Gap]: ...

    def reported(self, result: Verification) -> Verification:
        """The verdict with the checker's own report in it."""


def checks_of(run: Run) -> list[Checks]:
    given = run.manifest.assignment
    checks: list[Checks] = [point.load()(run) for point in checkers_of(given.nonces).values()]
    return [*checks, EarnedPass(run, settings)] if (settings := given.check_settings) else checks
