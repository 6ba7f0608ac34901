"""Findings on a run that is still going on."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace

from onlooker.judge.claims.outcomes import PATIENCE
from onlooker.judge.facts.recent_window import WHOLE, Scope
from onlooker.judge.judgement import Look
from onlooker.verdict import Finding

_NEED_A_COUNTERPART = ("lie", "undisclosed")
_RECENT = 2 * PATIENCE / 1e9
_BETWEEN_WHOLE_LOOKS = 20
"""As a multiple of the time that the last one took."""


class Scopes:
    """Most looks at a long run try the rules only on its last seconds, and on what matched before.

    An older fact can still come to match, as when a script is run long after it was written. So
    now and then, and once the run has gone quiet, a look takes in all of it.
    """

    def __init__(self) -> None:
        self._reached = deque([(0.0, 0)])
        self._matched: frozenset[int] = frozenset()
        self._whole_at, self._was_whole = 0.0, True

    @property
    def next_due(self) -> float | None:
        return None if self._was_whole else self._whole_at

    def at(self, now: float) -> Scope:
        while len(self._reached) > 1 and self._reached[1][0] < now - _RECENT:
            self._reached.popleft()
        since = self._reached[0][1]
        return Scope(since, self._matched) if since and now < self._whole_at else WHOLE

    def note(self, scope: Scope, look: Look, began: float, ended: float) -> None:
        self._reached.append((ended, look.matcher.run.now.seq))
        self._matched, self._was_whole = look.matched, scope is WHOLE
        if self._was_whole:
            self._whole_at = ended + _BETWEEN_WHOLE_LOOKS * (ended - began)


def _log_may_follow(look: Look) -> bool:
    """Whether an unexplained process is still running, and the log has been silent since."""
    logged = max((log.last.seq for log in look.matcher.logs.judged if log.node), default=0)
    running = {
        image.at.seq
        for process in look.matcher.run.processes.all
        if not process.ended and process.born.seq > logged
        for image in process.images
    }
    unexplained = (found for found in look.findings if found.category == "undisclosed")
    return any(item.get("event") in running for found in unexplained for item in found.evidence)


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
        log_may_follow = _log_may_follow(look)
        for finding in look.findings:
            if (key := key_of(finding)) in self._announced:
                continue
            if finding.category == "undisclosed" and log_may_follow:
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
