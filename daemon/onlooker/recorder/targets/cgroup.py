"""All that is in a cgroup which others fill: from its first exec, or from the attach on."""

import contextlib
from pathlib import Path

from onlooker.errors import UsageError
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.recorder.messages import RecordingSpec
from onlooker.recorder.recording import PreparedTarget, Recording, RunContext
from onlooker.recorder.targets import running_processes
from onlooker.recorder.targets.foreign_process import ForeignProcess, ForeignTarget


class WatchedCgroup(ForeignTarget):
    """The probes have just caught its first program, in the context's ring."""

    def __init__(self, context: RunContext, spec: RecordingSpec, folder: Path) -> None:
        super().__init__(context, spec)
        self._folder = folder

    def prepare(self) -> PreparedTarget:
        self.take_caught_process()
        self.start_reader()
        found = None
        with contextlib.suppress(FileNotFoundError):
            found = Cgroup(self._folder)
        self.settle()
        is_same = found and found.id == self.tap.state.cgroup
        return PreparedTarget(self.spec, found if is_same else None, owns_processes=False)


class AttachedCgroup(ForeignTarget):
    """Its processes are running already. They are frozen while they are enrolled."""

    def __init__(self, context: RunContext, spec: RecordingSpec, target: Path | int) -> None:
        """`target` is a cgroup's folder, or a pid that gets a cgroup with its descendants."""
        super().__init__(context, spec)
        self._target, self._probes, self._uid = target, context.probes, context.requester.uid

    def prepare(self) -> PreparedTarget:
        if isinstance(self._target, Path):
            self._cgroup = Cgroup(self._target)
        else:
            gathered = running_processes.gathered(self._probes, self._target, self._uid)
            self._cgroup = self.held.enter_context(gathered)
        self.start_reader()
        self.process = ForeignProcess(self._members()[0], self.held)
        if self._cgroup.is_freezing():
            raise UsageError("those processes are frozen or paused: let them go on first")
        self.settle(list_sockets=True)
        return PreparedTarget(self.spec, self._cgroup, owns_processes=False)

    def survey_before(self, recording: Recording) -> None:
        """`start` does it, once they are frozen."""

    def start(self, recording: Recording) -> None:
        self.tap.state.joins = True
        with running_processes.frozen(self._cgroup):
            pids = self._members()
            self.read_disk(recording, None)
            running_processes.adopt(self._probes, recording, self._cgroup, pids, self.sockets)
            recording.mark("attached")

    def _members(self) -> list[int]:
        return running_processes.checked(self._probes, self._cgroup.members(), self._uid)
