"""A caller's own child.

The recorder is root and the caller may not be. So it opens no path that the caller names, runs
nothing for it, and enrols only the caller's own child.
"""

from onlooker.bundle.cage_report import CageLimits
from onlooker.errors import HostError
from onlooker.recorder import freezer
from onlooker.recorder.cage.limits import Limiter
from onlooker.recorder.channel import Channel
from onlooker.recorder.kernel import cgroup, egress_filter
from onlooker.recorder.kernel.descriptors import pidfd_send_signal
from onlooker.recorder.lifecycle import CallerLeft, Target
from onlooker.recorder.messages import Begin
from onlooker.recorder.peer_credentials import child_of
from onlooker.recorder.recording import PreparedTarget, Recording, RunContext, RunEnd


class ChildTarget(Target):
    command: int
    caller: Channel

    def __init__(self, context: RunContext, request: Begin, caller: Channel) -> None:
        super().__init__(context, request.spec)
        self.request, self.command, self.caller = request, request.command, caller

    def prepare(self) -> PreparedTarget:
        self.pid = pid = child_of(self.caller, self.command)
        limits = CageLimits.from_dict(self.spec.assignment.cage)
        self._limiter = limiter = self.held.enter_context(Limiter(limits, pid)) if limits else None
        self.cgroup = cgroup.Cgroup.below(limiter.folder if limiter else cgroup.folder_of(pid))
        self.held.callback(freezer.remove_cgroup, self.cgroup)
        if self.spec.egress is not None:
            egress_filter.allow_only(self.cgroup.path, self.spec.egress)
        self.tap.cover(self.cgroup.id)
        return PreparedTarget(self.spec, self.cgroup)

    def survey_before(self, recording: Recording) -> None:
        if not recording.store_survey(self.caller):
            raise CallerLeft

    def start(self, recording: Recording) -> None:
        child_of(self.caller, self.command)  # it is still its own, and has gained no privilege
        pidfd_send_signal(self.command, 0)
        if self._limiter:
            self._limiter.admit()
        self.cgroup.add(self.pid)
        if self.tap.state.processes != 1:
            raise HostError("the probes did not see the command enter its cgroup")
        self.caller.send(self.context.started)

    def survey_after(self, recording: Recording) -> RunEnd:
        usage = self._limiter.usage() if self._limiter else None
        recording.tell_ended(self.caller)
        done = recording.store_survey(self.caller)
        return RunEnd(done is not None, done.status if done else None, usage)
