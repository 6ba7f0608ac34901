"""Following a caller's `docker run` into its container. The launcher itself is not recorded."""

import contextlib
import time

from onlooker.bundle.frames import Loss
from onlooker.errors import HostError
from onlooker.recorder.channel import Channel, readable
from onlooker.recorder.kernel import cgroup
from onlooker.recorder.kernel.probes import GUESTS, Probes, Tap
from onlooker.recorder.recording import RecordingHooks, Terms
from onlooker.recorder.targets import child, foreign_process, harness, running_processes

_UNSEEN = "no container was seen to start on this host"
_NOT_APART = "the container has no pid namespace and cgroup of its own"
_LATE_START = 1.0
"""A launcher that detaches may return just before its container's exec."""


def record_container(
    probes: Probes, tap: Tap, caller: Channel, terms: Terms, hooks: RecordingHooks, steward: Channel
) -> str | None:
    """`tap` must be expecting the container's token. Returns the head of the sealed chain."""
    launcher = caller.descriptors[0]
    child.callers_child(caller, launcher)
    tap.state.unprivileged, tap.state.high_water = caller.peer.uid != 0, 0
    if caller.receive().verb != "enrol":
        return None
    began = time.monotonic_ns()
    caller.send("recording", hooks.run)
    listens = _await_arrival(tap, caller, launcher, terms.limits.timeout)
    with foreign_process.arrival(tap) as visitor:
        visit, home = foreign_process.Visit(visitor, steward), None
        with contextlib.suppress(OSError, HostError):
            home = cgroup.Cgroup(cgroup.folder_of(tap.state.first_pid)) if visitor else None
        # Without a cgroup of its own, a freeze would stop strangers, and perhaps the recorder.
        if home and not (tap.state.paused and _may_freeze(home, terms)):
            home = None
        if terms.assignment.hosted:
            if not (visitor and visitor.pidfd and home):
                raise HostError(_NOT_APART if visitor else _UNSEEN)
            # It stays stopped until its neighbours are known, since its exit opens the run.
            waiting = foreign_process.recording_of_arrival(
                probes, tap, home, terms, hooks, visit, None
            )
            with waiting as recording:
                recording.shares_cgroup, tap.state.joins = True, GUESTS
                uid = terms.rights.uid if terms.rights else 0
                running_processes.adopt_neighbours(probes, recording, home, uid)
                visitor.go_on()
                hooks.on_start()
                recording.attend(visitor.pidfd)
                harness.await_finish(caller, recording, None)
                return harness.seal(caller, recording, lambda: visit.look_after(recording))
        arrived = foreign_process.recording_of_arrival(
            probes, tap, home, terms, hooks, visit, visitor
        )
        with arrived as recording:
            recording.shares_cgroup = True
            if not visitor:
                recording.missed.append(Loss(_UNSEEN, 1, began, time.monotonic_ns()))
            recording.watch(visitor.pidfd if visitor else None, caller if listens else None)
            surveyed = visit.look_after(recording)
            caller.send("ended")
            while caller.receive(1024).verb == "stop":
                pass
            return recording.seal(surveyed, None)


def _may_freeze(home: cgroup.Cgroup, terms: Terms) -> bool:
    """Any user can make a pid namespace, in a cgroup that is not theirs."""
    with contextlib.suppress(OSError):
        return not terms.rights or (home.path / "cgroup.freeze").stat().st_uid == terms.rights.uid
    return False


def _await_arrival(tap: Tap, caller: Channel, launcher: int, timeout: float | None) -> bool:
    """Returns whether the caller is still there."""
    deadline = time.monotonic() + timeout if timeout else float("inf")
    sources = {tap.ring.fd, caller.fileno(), launcher}
    while not tap.state.first_pid and time.monotonic() < deadline:
        ready = readable(sources, 0.1)
        if caller.fileno() in ready and caller.receive(1024).verb != "stop":
            sources.remove(caller.fileno())
        if launcher in ready:
            sources.remove(launcher)
            deadline = min(deadline, time.monotonic() + _LATE_START)
    return caller.fileno() in sources
