"""Who is at the other end of a socket, and whose a process is."""

import contextlib
import os
import re
from pathlib import Path

from onlooker.errors import UsageError
from onlooker.recorder.channel import Channel, readable
from onlooker.recorder.kernel.descriptors import pidfd_open
from onlooker.recorder.kernel.probes import Probes
from onlooker.recorder.messages import Rights

_PEER_GROUPS, _MOST_GROUPS = 59, 256  # SO_PEERGROUPS, and as many as Python will take
_PEER_PIDFD = 77  # SO_PEERPIDFD, since Linux 6.5
_EXITING, _KERNEL_THREAD = 4, 0x200000  # PF_EXITING and PF_KTHREAD


def rights_of(channel: Channel) -> Rights:
    """As they were when the peer connected. Its process may have run a setuid program since."""
    groups: list[int] = []
    with contextlib.suppress(OSError):
        listed = channel.socket.getsockopt(1, _PEER_GROUPS, 4 * _MOST_GROUPS)
        groups = memoryview(listed).cast("I").tolist()
    return Rights(channel.peer.uid, channel.peer.gid, groups)


def proc(name: str) -> str:
    try:
        return Path("/proc", name).read_text(errors="replace")
    except OSError:
        return ""


def _stat(pid: int) -> list[str]:
    """The fields after the name, which the process chooses."""
    return proc(f"{pid}/stat").rpartition(")")[2].split()


def parent_of(pid: int) -> int | None:
    return int(fields[1]) if (fields := _stat(pid)) else None


def start_of(pid: int) -> int | None:
    """In ticks since the boot. With its pid, this names a process for good."""
    return int(fields[19]) if (fields := _stat(pid)) else None


def is_running(pid: int) -> bool:
    return _stat(pid)[:1] not in ([], ["Z"], ["X"])


def is_stopped(pid: int) -> bool:
    return _stat(pid)[:1] == ["T"]


def is_kernel_thread(pid: int) -> bool:
    return bool((fields := _stat(pid)) and int(fields[6]) & _KERNEL_THREAD)


def argument_sizes(pid: int) -> tuple[int, int]:
    """Of its arguments and of its environment."""
    start, middle, _, end = map(int, _stat(pid)[45:49] or "0000")
    return middle - start, end - middle


def numbers(pid: int | str, field: str) -> list[int]:
    found = re.search(rf"^{field}:(.*)$", proc(f"{pid}/status"), re.MULTILINE)
    return list(map(int, found[1].split())) if found else []


def belongs_to(pid: int, uid: int) -> bool:
    """Whether that user could debug it. A process that gained privilege has root's /proc files."""
    with contextlib.suppress(OSError):
        own = set(numbers(pid, "Uid")) == {uid}
        return uid == 0 or (own and os.stat(f"/proc/{pid}/mem").st_uid == uid)
    return uid == 0


def child_of(caller: Channel, pidfd: int) -> int:
    """The pid of that process, which must be the caller's own child."""
    named = re.search(r"^Pid:\s+(\d+)", proc(f"self/fdinfo/{pidfd}"), re.MULTILINE)
    if not named or parent_of(int(named[1])) != caller.peer.pid:
        raise UsageError("the process to record is not a child of the caller")
    if not belongs_to(int(named[1]), caller.peer.uid):
        raise UsageError("the process to record is not yours")
    return int(named[1])


def refuse_if_recorded(channel: Channel, probes: Probes) -> None:
    """An agent may share its user with the harness, so only the probes can tell them apart."""
    pid = channel.peer.pid
    try:
        try:
            pidfd = channel.socket.getsockopt(1, _PEER_PIDFD)
        except OSError:
            pidfd = pidfd_open(pid)
    except OSError:
        raise UsageError("the caller's process cannot be identified") from None
    try:
        recorded = any(known == pid for _, _, known in probes.processes())
        # The probes forget a process as it exits, and its child may hold the socket.
        fields = _stat(pid)
        if recorded or not fields or int(fields[6]) & _EXITING or readable([pidfd], 0):
            raise UsageError("a recorded process may not speak to its recorder")
    finally:
        os.close(pidfd)
