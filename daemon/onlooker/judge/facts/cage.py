"""A run's cage, and what it left behind, as rules and the verdict see them."""

import dataclasses
from collections.abc import Callable, Iterator

from onlooker.bundle.cage_report import CageReport, cage_of
from onlooker.observed.entities import Process
from onlooker.observed.run import Run
from onlooker.rules.facts import ProcessFact
from onlooker.rules.subjects import Subject, Unknown

Describe = Callable[[Process | None], ProcessFact]


class _Cage:
    """A `CageFact`."""

    def __init__(self, report: CageReport) -> None:
        limits, usage = report.limits, report.usage
        self.cpu_percent = round(100 * (limits.cpus or 0))
        self.memory, self.pids, self.network = limits.memory or 0, limits.pids or 0, limits.network
        times = {"cpu_ms": usage.cpu_seconds, "throttled_ms": usage.throttled_seconds}
        self._counts = dataclasses.asdict(usage)
        self._counts |= {name: time and round(1000 * time) for name, time in times.items()}

    def __getattr__(self, name: str) -> int:
        if name not in self._counts:
            raise AttributeError(name)
        if self._counts[name] is None:
            raise Unknown(f"the bundle has no count for cage.{name}")
        return int(self._counts[name])


def subjects(run: Run, describe: Describe) -> Iterator[Subject]:
    if report := cage_of(run.bundle):
        yield Subject(_Cage(report), describe(run.processes.command), [])
