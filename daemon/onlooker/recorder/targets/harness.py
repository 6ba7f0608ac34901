"""Hosted runs: a harness outside the record starts the programs, and hands its log over at the end.

The command only opens the run. From its exit on, each program that starts in the run's cgroup is
recorded. In a container the engine puts it there, and on the host `harness_gate` does.

    caller                                      recorder
                                            <-  open
    finish, or stop                         ->
                                            <-  ended
    frame ..., seal  (not for a container)  ->
    log ..., logged                         ->
                                            <-  sealed
"""

import contextlib
import os
import socket
import stat
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import msgpack

from onlooker.bundle.frames import FRAME_SIZE, DiskEntry, FrameKind, Loss
from onlooker.recorder import peer_credentials
from onlooker.recorder.channel import Channel
from onlooker.recorder.kernel import cgroup
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.recorder.kernel.probes import ANYONE, GUESTS
from onlooker.recorder.recording import Recording
from onlooker.recorder.targets.harness_gate import ADMITTED
from onlooker.text import raw

_TURNED_AWAY = "a command could not be put in the run's cgroup"


@contextlib.contextmanager
def admitting(
    door: int, caller: Channel, recording: Recording, own: Cgroup, opener: int
) -> Iterator[None]:
    """Move into the cgroup each child of the harness that connects to `door`."""
    state = recording.tap.state
    state.first_pid, state.owner, state.joins = opener, ANYONE, GUESTS
    with socket.socket(fileno=os.dup(door)) as listener:
        porter = threading.Thread(target=_admit, args=(listener, caller, recording, own))
        porter.daemon = True
        porter.start()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            porter.join(1)


def _admit(listener: socket.socket, caller: Channel, recording: Recording, own: Cgroup) -> None:
    # The caller is the harness's child too. A recorded process is in another cgroup than they.
    harness = peer_credentials.parent_of(caller.peer.pid)
    noted: int | None = None
    while True:
        try:
            guest = Channel(listener.accept()[0])
        except OSError:
            return
        with contextlib.closing(guest):
            pid, began = guest.peer.pid, time.monotonic_ns()
            if peer_credentials.parent_of(pid) != harness or not peer_credentials.belongs_to(
                pid, caller.peer.uid
            ):
                continue
            try:
                place = cgroup.name_of(pid)
                if place == cgroup.name_of(caller.peer.pid):
                    own.add(pid)
                    guest.socket.send(ADMITTED, socket.MSG_NOSIGNAL)
                    continue
                if harness and place != cgroup.name_of(harness):
                    continue  # this run's agent or another's, which must not be able to make a hole
            except OSError:
                if not peer_credentials.is_running(pid):
                    continue
            # One loss stands for them all, or knocking could fill the recorder's memory.
            if noted is None:
                recording.missed.append(first := Loss(_TURNED_AWAY, 0, began, began))
                noted = recording.missed.index(first)
            loss = recording.missed[noted]
            recording.missed[noted] = replace(loss, count=loss.count + 1, until=time.monotonic_ns())


def await_finish(caller: Channel, recording: Recording, own: Cgroup | None) -> None:
    """A harness that leaves takes its processes with it, unless they are a container's."""
    recording.only_watches = True
    caller.send("open", own and str(own.path))
    if recording.attend(caller.fileno()) and caller.receive(1024).verb != "finish":
        recording.note_signal()
        recording.only_watches = own is None


def seal(caller: Channel, recording: Recording, look_after: Callable[[], bool]) -> str:
    with recording.concluded():
        caller.send("ended")
        surveyed = look_after()
    _keep_log(caller, recording)
    return recording.seal(surveyed, None)


def _keep_log(caller: Channel, recording: Recording) -> None:
    size = 0
    while (message := caller.receive(2 * FRAME_SIZE)).verb in ("log", "finish", "stop"):
        if message.verb == "log":
            recording.drain.store(FrameKind.BLOB, message.body)
            size += len(message.body)
    if message.verb == "logged" and size:
        name = raw(recording.assignment.log or "")
        entry = DiskEntry(name, stat.S_IFREG, size, 0, 0, blob=recording.blob_size)
        recording.drain.store(FrameKind.SURVEY, msgpack.packb({"phase": "log", "entries": [entry]}))
