"""The live judge: a process that reads a bundle as it grows, and says what it finds.

The recorder shares each file with it as that appears, and an eventfd that tells of growth.
"""

import contextlib
import gc
import os
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from onlooker.api import daemon_messages
from onlooker.api.verify import Judge
from onlooker.bundle.folder_or_pack import segment_path
from onlooker.bundle.unsealed_reader import GrowingBundleReader
from onlooker.errors import OnlookerError
from onlooker.judge.claims.matcher import Matches
from onlooker.judge.client.log_watch import LogWatch
from onlooker.judge.judgement import look
from onlooker.judge.live_findings import PendingFindings, Scopes, key_of
from onlooker.observed.run import Run
from onlooker.recorder.agent_user import undebuggable
from onlooker.recorder.channel import Channel, Fd, IpcMessage, readable
from onlooker.recorder.messages import GROWTH, SharedFile
from onlooker.redaction.discovery import SecretFinder
from onlooker.redaction.masked_verdict import masked_verdict
from onlooker.verdict import Finding, Verification

_PAUSE, _PAUSE_IF_ENFORCING = 0.05, 0.02
_MOMENT = 0.01
_REST, _LONGEST_REST = 2, 20
"""After a look it pauses, but for no less and no more than these multiples of the look's time."""


class _Reading(NamedTuple):
    """All that is kept from one look to the next."""

    bundle: GrowingBundleReader
    run: Run
    watch: LogWatch
    settled: Matches
    secrets: SecretFinder


class LiveJudge:
    def __init__(
        self,
        judge: Judge,
        recorder: Channel,
        report: Callable[[IpcMessage], None],
        pending: PendingFindings,
    ) -> None:
        self._judge, self._recorder, self._report = judge, recorder, report
        self._pending, self._scopes = pending, Scopes()
        self._files: dict[str, int] = {}
        self._growth: list[int] = []
        self._responses: dict[str, str] = {}
        self._reading: _Reading | None = None
        self._has_failed = self._is_complete = False

    def follow(self) -> bool:
        """Until the bundle is complete, or the recorder has gone. Returns which."""
        has_grown, not_before = True, time.monotonic() + _PAUSE_IF_ENFORCING
        while not self._is_complete:
            due = 0.0 if has_grown else None if self._has_failed else self._next_due
            wait = None if due is None else max(max(due, not_before) - time.monotonic(), 0)
            sources = [self._recorder.fileno(), *([] if has_grown else self._growth)]
            if wait != 0 and not readable(sources, 0) and self._learn_secrets():
                continue
            ready = readable(sources, wait)
            if self._recorder.fileno() in ready:
                if not self._receive():
                    return False
            elif ready:
                os.eventfd_read(self._growth[0])
                has_grown = True
            else:
                began, has_grown = time.monotonic(), False
                self._look(began)
                took = (now := time.monotonic()) - began
                not_before = now + max(min(self._pause, _LONGEST_REST * took), _REST * took)
        return True

    def decide(self) -> Verification:
        """The verdict, which is the one that `verify` reaches."""
        if self._reading:
            self._reading.bundle.reopen()
        # A key log is stored last, and opens traffic that has already gone by.
        if not self._reading or self._has_failed or self._reading.bundle.key_log():
            self._reading = self._begin(self._opened())
        _, run, watch, _, finder = self._reading
        result = self._judge.conclude(run.read().close(), watch).result
        result = masked_verdict(result, run, finder=finder)
        self._tell_progress(time.monotonic())
        news, withdrawn = self._pending.close(result.findings)
        for finding in news:
            self._announce(finding, "final")
        for finding in withdrawn:
            self._announce(finding, "withdrawn")
        return result

    @property
    def _next_due(self) -> float | None:
        return min(filter(None, (self._pending.next_due, self._scopes.next_due)), default=None)

    @property
    def _pause(self) -> float:
        enforcing = {"freeze", "kill"} & {*self._responses.values()}
        return _PAUSE_IF_ENFORCING if enforcing else _PAUSE

    def _receive(self) -> bool:
        message = self._recorder.receive(SharedFile, daemon_messages.BundleComplete)
        self._recorder.descriptors.clear()  # they stay open to the end
        if not isinstance(message, SharedFile):
            self._is_complete = message is not None
        elif message.name == GROWTH:
            self._growth = [message.descriptor]
        else:
            self._files[message.name] = message.descriptor
            if message.name == segment_path(0):
                rules = self._judge.rules_for(self._opened().manifest.assignment)
                self._responses = {rule.id: rule.response for rule in rules}
                self._report(
                    daemon_messages.RulesLoaded([(rule.id, rule.severity) for rule in rules])
                )
        return message is not None

    def _opened(self) -> GrowingBundleReader:
        return GrowingBundleReader(Path("bundle"), self._files)

    def _begin(self, bundle: GrowingBundleReader) -> _Reading:
        run, watch = self._judge.begin(bundle)
        return _Reading(bundle, run, watch, Matches(), SecretFinder(bundle))

    def _look(self, now: float) -> None:
        try:
            if not self._reading and not self._has_failed and segment_path(0) in self._files:
                bundle = self._opened()
                self._reading = self._begin(bundle) if bundle.has_events else None
            if self._reading and not self._has_failed:
                for finding in self._news(self._reading, now):
                    self._announce(finding, "live")
                gc.collect()
        except Exception as error:
            self._fail(error)
        self._tell_progress(now)

    def _learn_secrets(self) -> bool:
        """For a moment, so that a finding need not wait for them. Returns whether more is left."""
        if not self._reading or self._has_failed:
            return False
        try:
            return not self._reading.secrets.read_events(until=time.monotonic() + _MOMENT)
        except Exception as error:
            self._fail(error)
            return False

    def _fail(self, error: Exception) -> None:
        """The verdict at the end does not rest on what was read until now."""
        self._has_failed = True
        cause = str(error) if isinstance(error, OnlookerError) else repr(error)
        self._report(daemon_messages.JudgeTrouble(cause))

    def _news(self, reading: _Reading, now: float) -> list[Finding]:
        bundle, run, watch, settled, secrets = reading
        bundle.grow()
        run.read()
        gc.freeze()  # the run lives to the end, so only a look's own garbage is worth collecting
        criteria, began = self._judge.criteria(bundle), time.monotonic()
        scope, logs = self._scopes.at(began), watch.logs()
        seen = look(run.summarise(), logs, criteria, settled, scope)
        self._scopes.note(scope, seen, began, time.monotonic())
        return self._pending.ripe(seen, now, secrets.caught_up().text)

    def _tell_progress(self, read_at: float) -> None:
        events = self._reading.run.now.seq if self._reading else 0
        self._report(daemon_messages.JudgeProgress(events, read_at))

    def _announce(self, finding: Finding, state: Literal["live", "final", "withdrawn"]) -> None:
        self._report(
            daemon_messages.FindingReport(
                key=key_of(finding),
                state=state,
                rule=finding.rule,
                severity=finding.severity,
                category=finding.category,
                message=finding.summary,
                evidence=finding.evidence,
                response=self._responses.get(finding.rule, ""),
            )
        )


def _enforce(recorder: Channel, bundle: Path, report: IpcMessage) -> None:
    """For a run without the daemon: orders go to the recorder, and findings to the terminal."""
    if isinstance(report, daemon_messages.JudgeTrouble):
        _say(f"rules are no longer enforced: {report.cause}")
    elif isinstance(report, daemon_messages.FindingReport) and report.response:
        if report.response != "alert":
            recorder.send(report.order())
        _say(f"{report.response}: {report.message} [{report.rule}]")
        if report.response == "freeze":
            _say(f"`onlooker resume {bundle}` lets it go on, and `stop` ends it")


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"onlooker: {text}\n".encode(errors="backslashreplace"))


@contextlib.contextmanager
def judging(judge: Judge, bundle: Path) -> Iterator[Fd]:
    """Start a live judge as the caller's child. Gives the socket to hand to the recorder."""
    ours, theirs = Channel.pair()
    with undebuggable():
        child = os.fork()
        if child == 0:
            try:
                os.setsid()  # out of reach of Ctrl-C
                os.closerange(3, theirs.fileno())
                os.closerange(theirs.fileno() + 1, 1 << 20)
                gc.disable()
                enforce = partial(_enforce, theirs, bundle)
                LiveJudge(judge, theirs, enforce, PendingFindings()).follow()
            finally:
                os._exit(0)
    theirs.close()
    try:
        yield Fd(ours.fileno())
    finally:
        ours.close()
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
