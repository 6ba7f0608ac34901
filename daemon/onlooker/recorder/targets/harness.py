"""Hosted runs: a harness outside the record starts the programs, and hands its log over at the end.

The command only opens the run. From its exit on, each program that starts in the run's cgroup is
recorded. In a container the engine puts it there, and on the host `harness_gate` does.
"""

import contextlib
import os
import socket
import threading
import time

from onlooker.errors import HostError, UsageError
from onlooker.recorder import peer_credentials
from onlooker.recorder.channel import Channel
from onlooker.recorder.kernel import cgroup
from onlooker.recorder.kernel.probes import ANYONE, GUESTS
from onlooker.recorder.messages import HarnessDone, HarnessMayStart
from onlooker.recorder.recording import PreparedTarget, Recording
from onlooker.recorder.targets.child import ChildTarget
from onlooker.recorder.targets.container import UNSEEN, ContainerTarget
from onlooker.recorder.targets.harness_gate import ADMITTED
from onlooker.recorder.targets.running_processes import adopt_neighbours

_NOT_APART = "the container has no pid namespace and cgroup of its own"
_TURNED_AWAY = "a command could not be put in the run's cgroup"


def _harness_leaves(recording: Recording, caller: Channel, cgroup: str | None) -> bool:
    """Drain while the harness works. Returns whether it then left without finishing."""
    caller.send(HarnessMayStart(cgroup))
    return recording.wait_for(caller.fileno()) and not caller.receive(HarnessDone, limit=1024)


class HarnessInContainer(ContainerTarget):
    def prepare(self) -> PreparedTarget:
        target = super().prepare()
        if self.command is None or self.cgroup is None:
            raise HostError(_NOT_APART if self.process else UNSEEN)
        return target._replace(owns_processes=False)

    def start(self, recording: Recording) -> None:
        """The command waits until its neighbours are known, since its exit opens the run."""
        assert self.cgroup
        self.tap.state.joins = GUESTS
        uid = self.rights.uid if self.rights else 0
        adopt_neighbours(self.context.probes, recording, self.cgroup, uid)
        super().start(recording)

    def follow(self, recording: Recording) -> None:
        assert self.command is not None
        recording.wait_for(self.command)
        if _harness_leaves(recording, self.caller, None):
            recording.note_stop("signal")


class HarnessOnHost(ChildTarget):
    def prepare(self) -> PreparedTarget:
        if self.request.harness_socket is None:
            raise UsageError("a hosted run needs a socket for its programs")
        listener = socket.socket(fileno=os.dup(self.request.harness_socket))
        self._listener = self.held.enter_context(listener)
        return super().prepare()._replace(owns_processes=False)

    def follow(self, recording: Recording) -> None:
        recording.wait_for(self.command)
        state = self.tap.state
        state.first_pid, state.owner, state.joins = self.pid, ANYONE, GUESTS
        admitting = threading.Thread(target=self._admit, args=[recording], daemon=True)
        admitting.start()
        try:
            has_left = _harness_leaves(recording, self.caller, str(self.cgroup.path))
        finally:
            with contextlib.suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
            admitting.join(1)
        if has_left:  # it takes its processes with it
            recording.kill("signal")

    def _admit(self, recording: Recording) -> None:
        """Move into the cgroup each child of the harness that connects."""
        # The caller is the harness's child too. A recorded process is in another cgroup than they.
        caller, harness = self.caller.peer, peer_credentials.parent_of(self.caller.peer.pid)
        while True:
            try:
                program = Channel(self._listener.accept()[0])
            except OSError:
                return
            with contextlib.closing(program):
                pid, began = program.peer.pid, time.monotonic_ns()
                is_child = peer_credentials.parent_of(pid) == harness
                if not (is_child and peer_credentials.belongs_to(pid, caller.uid)):
                    continue
                try:
                    place = cgroup.name_of(pid)
                    if place == cgroup.name_of(caller.pid):
                        self.cgroup.add(pid)
                        program.socket.send(ADMITTED, socket.MSG_NOSIGNAL)
                        continue
                    if harness and place != cgroup.name_of(harness):
                        continue  # this run's agent or another's, which must not make a gap
                except OSError:
                    if not peer_credentials.is_running(pid):
                        continue
                recording.note_missed(_TURNED_AWAY, began)
