"""The container of a caller's `docker run`. The launcher itself is not recorded."""

import contextlib
import time

from onlooker.errors import HostError
from onlooker.recorder.channel import Channel, readable
from onlooker.recorder.kernel import cgroup, cgroup_watcher
from onlooker.recorder.kernel.probes import Tap
from onlooker.recorder.lifecycle import CallerLeft
from onlooker.recorder.messages import Begin, Rights, Stop, SurveyDone
from onlooker.recorder.peer_credentials import child_of
from onlooker.recorder.recording import PreparedTarget, Recording, RunContext, RunEnd
from onlooker.recorder.targets.foreign_process import ForeignTarget

UNSEEN = "no container was seen to start on this host"
LATE_START = 1.0
"""A launcher that detaches may return just before its container's exec."""


def own_cgroup(tap: Tap, rights: Rights | None) -> cgroup.Cgroup | None:
    """That of the caught process. Without one, a freeze would stop strangers, and perhaps us."""
    with contextlib.suppress(OSError, HostError):
        if tap.state.paused:
            found = cgroup.Cgroup(cgroup.folder_of(tap.state.first_pid))
            # Any user can make a pid namespace, in a cgroup that is not theirs.
            owner = (found.path / "cgroup.freeze").stat().st_uid
            return found if not rights or owner == rights.uid else None
    return None


class ContainerTarget(ForeignTarget):
    caller: Channel

    def __init__(self, context: RunContext, request: Begin, caller: Channel) -> None:
        super().__init__(context, request.spec)
        self.caller, self._launcher, self._token = caller, request.command, request.token or ""

    def prepare(self) -> PreparedTarget:
        child_of(self.caller, self._launcher)
        self.tap.state.high_water = 0  # so that its first record wakes us
        watcher = cgroup_watcher.of(self.context.probes)
        self.held.enter_context(watcher.expecting(self._token, self.tap))
        self.start_reader()
        if not self.caller.receive(SurveyDone):
            raise CallerLeft
        self._began = time.monotonic_ns()
        self.caller.send(self.context.started)
        self._await_first_process()
        self.take_caught_process()
        self.command = self.process.pidfd if self.process else None
        self.cgroup = own_cgroup(self.tap, self.rights)
        self.settle()
        return PreparedTarget(self.spec, self.cgroup, shares_cgroup=True)

    def start(self, recording: Recording) -> None:
        super().start(recording)
        if not self.process:
            recording.note_missed(UNSEEN, self._began)

    def survey_after(self, recording: Recording) -> RunEnd:
        end = super().survey_after(recording)
        recording.tell_ended(self.caller)
        recording.store_survey(self.caller)
        return end

    def _await_first_process(self) -> None:
        caller, launcher, timeout = self.caller, self._launcher, self.spec.timeout
        deadline = time.monotonic() + timeout if timeout else float("inf")
        sources = {self.tap.ring.fd, caller.fileno(), launcher}
        while not self.tap.state.first_pid and time.monotonic() < deadline:
            ready = readable(sources, 0.1)
            if caller.fileno() in ready and not caller.receive(Stop, limit=1024):
                sources.remove(caller.fileno())
            if launcher in ready:
                sources.remove(launcher)
                deadline = min(deadline, time.monotonic() + LATE_START)
