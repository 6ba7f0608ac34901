"""Recording a caller's own child.

The recorder is root and the caller may not be. So it opens no path that the caller names, runs
nothing for it, and enrols only the caller's own child.
"""

import contextlib
import os
import re
import signal
import stat
from collections.abc import Iterator
from typing import Any

from onlooker.bundle.cage_report import CageLimits
from onlooker.bundle.frames import MAX_FRAME, FrameKind
from onlooker.bundle.manifest import Assignment
from onlooker.errors import HostError, UsageError
from onlooker.recorder import freezer, guardian, peer_credentials
from onlooker.recorder.cage.limits import Limiter
from onlooker.recorder.channel import Channel, Limits, Message
from onlooker.recorder.kernel import cgroup, egress_filter
from onlooker.recorder.kernel.probes import Probes, Tap
from onlooker.recorder.recording import Recording, RecordingHooks, Terms
from onlooker.recorder.targets import harness


def record_child(
    probes: Probes, tap: Tap, caller: Channel, terms: Terms, hooks: RecordingHooks
) -> str | None:
    """Returns the head of the sealed chain, or None if the caller left before the start."""
    pidfd = caller.descriptors[0]
    door = caller.descriptors[1] if terms.assignment.hosted else None
    with contextlib.ExitStack() as cleanup:
        pid = callers_child(caller, pidfd)
        limits = CageLimits.from_dict(terms.assignment.cage)
        limiter = cleanup.enter_context(Limiter(limits, pid)) if limits else None
        own = cgroup.Cgroup.below(limiter.folder if limiter else cgroup.folder_of(pid))
        cleanup.callback(freezer.remove_cgroup, own)
        if terms.fence is not None:
            egress_filter.raise_fence(own.path, terms.fence)
        tap.state.unprivileged = caller.peer.uid != 0
        tap.cover(own.id)
        recording = cleanup.enter_context(Recording(probes, tap, own, terms, hooks))
        if not store_frames_until("enrol", caller, recording):
            return None
        callers_child(caller, pidfd)  # it is still its own, and has gained no privilege
        signal.pidfd_send_signal(pidfd, 0)
        if limiter:
            limiter.admit()
        own.add(pid)
        if tap.state.processes != 1:
            raise HostError("the probes did not see the command enter its cgroup")
        recording.guard.await_ready()
        caller.send("recording", hooks.run)
        if door is not None:
            hooks.on_start()
            recording.attend(pidfd)
            with harness.admitting(door, caller, recording, own, pid):
                harness.await_finish(caller, recording, own)
            return harness.seal(
                caller, recording, lambda: bool(store_frames_until("seal", caller, recording))
            )
        recording.watch(pidfd, caller)
        recording.usage = limiter.usage() if limiter else None
        caller.send("ended")
        last = store_frames_until("seal", caller, recording)
        status = last.body if last and isinstance(last.body, int) else None
        return recording.seal(last is not None, status)


def terms_of(request: dict[str, Any], caller: Channel, bundle: int, through_sudo: bool) -> Terms:
    peer = caller.peer
    uid, gid = request["owner"] if peer.uid == 0 else (peer.uid, peer.gid)
    return Terms(
        assignment=Assignment(**request["assignment"]),
        limits=Limits(**request["limits"]),
        bundle=bundle,
        owner=(uid, gid),
        caller=peer.pid,
        through_sudo=through_sudo or (peer.uid == 0 and uid != 0),
        keep=request["keep"],
        hide=request["hide"],
        fence=request.get("fence"),
    )


@contextlib.contextmanager
def claimed(folder: int, uid: int, owner: tuple[int, int]) -> Iterator[None]:
    """Make the folder of the caller `uid` root's, for as long as the bundle is being written."""
    _claim(folder, uid)
    try:
        yield
    finally:
        guardian.hand_over(folder, *owner)


def _claim(folder: int, uid: int) -> None:
    status = os.fstat(folder)
    if uid not in (0, status.st_uid) or not stat.S_ISDIR(status.st_mode):
        raise UsageError("the folder for the bundle must belong to you")
    if not os.listdir(folder):
        os.fchown(folder, 0, 0)
        os.fchmod(folder, 0o700)
        if not os.listdir(folder):
            return
        os.fchmod(folder, status.st_mode)
        os.fchown(folder, status.st_uid, status.st_gid)
    raise UsageError("the folder for the bundle is not empty")


def store_frames_until(last: str, surveyor: Channel, recording: Recording) -> Message | None:
    while True:
        verb, body = message = surveyor.receive()
        if verb == last:
            return message
        if verb == "frame" and body[0] in (FrameKind.BLOB, FrameKind.SURVEY):
            if len(body[1]) <= MAX_FRAME:
                recording.drain.store(FrameKind(body[0]), body[1])
                recording.blob_size += len(body[1]) * (body[0] == FrameKind.BLOB)
        elif verb == "stop":  # a Ctrl-C can end the command before word of it comes
            recording.note_signal()
        else:
            return None


def callers_child(caller: Channel, pidfd: int) -> int:
    named = re.search(r"^Pid:\s+(\d+)", peer_credentials.proc(f"self/fdinfo/{pidfd}"), re.MULTILINE)
    if not named or peer_credentials.parent_of(int(named[1])) != caller.peer.pid:
        raise UsageError("the process to record is not a child of the caller")
    if not peer_credentials.belongs_to(int(named[1]), caller.peer.uid):
        raise UsageError("the process to record is not yours")
    return int(named[1])
