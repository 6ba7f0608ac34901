"""The part of a growing run that one look tries the rules on."""

from typing import NamedTuple

from onlooker.observed.entities import Process


class Scope(NamedTuple):
    """It limits only the facts that are many: processes, execs, opens, changes and true claims.

    Each of those is worked out as it would be for the whole run, so a narrow look finds nothing
    that a whole one would not.
    """

    since: int = 0
    matched: frozenset[int] = frozenset()
    """The earlier events whose facts met some condition at the last look."""

    def has(self, first: int, last: int = 0) -> bool:
        return first >= self.since or last >= self.since or first in self.matched

    def has_process(self, process: Process) -> bool:
        if process.ended is None or self.has(process.born.seq, process.ended.seq):
            return True
        return any(image.at.seq in self.matched for image in process.images)


WHOLE = Scope()
