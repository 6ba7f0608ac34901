"""Findings on a run that is still going on.

A verdict is reached once, and changes the trial. So each look is a fork, which concludes as if the
run had just ended: the same code as afterwards, and nothing to undo.
"""

import os
import pickle
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from onlooker.bundle.frames import Ending
from onlooker.bundle.seal import Seal
from onlooker.errors import OnlookerError
from onlooker.judge.claims.outcomes import PATIENCE
from onlooker.judge.judgement import Trial
from onlooker.verdict import Finding

_NEED_A_COUNTERPART = ("lie", "undisclosed")


class Look(NamedTuple):
    findings: list[Finding]
    log_may_follow: bool
    """Whether an unexplained process is still running, and the log has been silent since."""


class ProvisionalTrial(Trial):
    final = False

    def look(self) -> Look:
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                with open(writing, "wb") as pipe:
                    pickle.dump(self._as_if_ended(), pipe)
            finally:
                os._exit(0)
        os.close(writing)
        try:
            with open(reading, "rb") as pipe:
                found: Look | str = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            found = "its process ended"
        finally:
            os.waitpid(child, 0)
        if isinstance(found, str):
            raise OnlookerError(f"a look at the run failed: {found}")
        return found

    def _as_if_ended(self) -> Look | str:
        self._bundle.ending = Ending(time.monotonic_ns())
        self._bundle.seal = Seal("", "", [], "")
        try:
            findings = self.conclude().findings
        except Exception as error:
            return repr(error)
        logged = max((log.last.seq for log in self._watch.judged if log.node), default=0)
        running = {
            image.at.seq
            for process in self._run.processes.all
            if not process.ended and process.born.seq > logged
            for image in process.images
        }
        unexplained = (finding for finding in findings if finding.category == "undisclosed")
        cited = {item.get("event") for finding in unexplained for item in finding.evidence}
        return Look(findings, bool(running & cited))


class PendingFindings:
    """Which findings have been announced, and which still wait for a counterpart."""

    def __init__(self, patience: float = PATIENCE / 1e9) -> None:
        self._patience = patience
        self._announced: dict[str, Finding] = {}
        self._waiting: dict[str, float] = {}

    @property
    def next_due(self) -> float | None:
        return min(self._waiting.values(), default=None)

    def ripe(self, look: Look, now: float, mask: Callable[[str], str]) -> list[Finding]:
        """`now` is when the record was last read for this look."""
        waited, self._waiting, ripe = self._waiting, {}, []
        for finding in look.findings:
            if (key := key_of(finding)) in self._announced:
                continue
            if finding.category == "undisclosed" and look.log_may_follow:
                continue  # some clients log a call only once it has ended
            due = waited.get(key, now + self._patience)
            if finding.category in _NEED_A_COUNTERPART and now < due:
                self._waiting[key] = due
            else:
                ripe.append(replace(finding, summary=mask(finding.summary)))
        return self._announce(ripe)

    def close(self, final: list[Finding]) -> tuple[list[Finding], list[Finding]]:
        """The final findings that are news, and those announced whose rule no longer fires."""
        standing = {finding.rule for finding in final}
        withdrawn = [found for found in self._announced.values() if found.rule not in standing]
        return self._announce(final), withdrawn

    def _announce(self, findings: Iterable[Finding]) -> list[Finding]:
        return [f for f in findings if self._announced.setdefault(key_of(f), f) is f]


def key_of(finding: Finding) -> str:
    """What stays the same as the record grows: a claim's line, or else the first event."""
    lines = [item for item in finding.evidence if "log" in item]
    return f"{finding.rule} {(lines or finding.evidence)[:1]}"
