"""Putting processes that are running already under the probes."""

import contextlib
import os
import stat
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onlooker.bundle.layout import BYTE_ORDER, FILE_ID, RECORDS, Kind
from onlooker.errors import HostError, UsageError
from onlooker.recorder import freezer, peer_credentials
from onlooker.recorder.kernel import cgroup
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.recorder.kernel.probes import Probes
from onlooker.recorder.recording import Recording

_FREEZE_TIME = 10.0
_PIECE = 16384
_TRIES = 5


def adopt_neighbours(probes: Probes, recording: Recording, home: Cgroup, uid: int) -> None:
    """Enrol the rest of the container whose one process has been recorded so far."""
    tap = recording.tap
    for _ in range(_TRIES):
        with frozen(home):
            pids = [pid for pid in home.members() if pid != tap.state.first_pid]
            # A runtime's helper is in the cgroup for a moment before it is in the container.
            if all(len(peer_credentials.numbers(pid, "NSpid")) > 1 for pid in pids):
                return adopt(probes, recording, home, checked(probes, pids, uid), [])
        time.sleep(0.05)
    raise HostError("the container shares its cgroup with processes of the host")


@contextlib.contextmanager
def gathered(probes: Probes, pid: int, uid: int) -> Iterator[Cgroup]:
    """A cgroup for a process and its descendants. Those that outlive the run go back."""
    family = checked(probes, _family(pid), uid)
    parent = cgroup.folder_of(pid)
    if any(cgroup.name_of(member) != cgroup.name_of(pid) for member in family):
        raise UsageError(f"process {pid} has descendants in other cgroups: attach to a cgroup")
    own = Cgroup.below(parent)
    try:
        moved: set[int] = set()
        while newcomers := [member for member in _family(pid) if member not in moved]:
            for member in newcomers:  # what one forks from now on is born there
                with contextlib.suppress(ProcessLookupError):
                    if peer_credentials.belongs_to(member, uid):
                        own.add(member)
            moved.update(newcomers, own.members())
        yield own
    finally:
        for member in [] if own.is_freezing() else own.members():
            with contextlib.suppress(OSError):
                (parent / "cgroup.procs").write_text(str(member))
        freezer.remove_cgroup(own)


def _family(pid: int) -> list[int]:
    children: dict[int | None, list[int]] = {}
    for other in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        children.setdefault(peer_credentials.parent_of(other), []).append(other)
    family = [pid] if peer_credentials.parent_of(pid) is not None else []
    for member in family:
        family += children.get(member, [])
    return [member for member in family if peer_credentials.is_running(member)]


def checked(probes: Probes, pids: list[int], uid: int) -> list[int]:
    """Those pids, if the user `uid` may attach to them, with parents before their children."""
    if not pids:
        raise UsageError("there is no such process, or it has ended")
    if not all(peer_credentials.belongs_to(pid, uid) for pid in pids):
        raise UsageError("you can attach only to your own processes")
    if any(pid in (0, os.getpid()) or peer_credentials.is_kernel_thread(pid) for pid in pids):
        raise UsageError("that holds the daemon itself, or processes that it cannot follow")
    if {pid for _, _, pid in probes.processes()}.intersection(pids):
        raise UsageError("some of those processes are being recorded already")
    parents = {pid: peer_credentials.parent_of(pid) for pid in pids}
    ordered = sorted(pid for pid in parents if parents[pid] not in parents)
    for member in ordered:
        ordered += sorted(pid for pid in parents if parents[pid] == member)
    return ordered


@contextlib.contextmanager
def frozen(home: Cgroup) -> Iterator[None]:
    """A call that was waiting starts over after a thaw, so the probes see it from its entry."""
    with home.frozen(_FREEZE_TIME) as is_frozen:
        if not is_frozen:
            raise HostError(f"the processes did not freeze within {_FREEZE_TIME:.0f} seconds")
        yield


def adopt(
    probes: Probes, recording: Recording, home: Cgroup, pids: list[int], sockets: list[Any]
) -> None:
    """Put the frozen `pids` under the probes, with their arguments and their `sockets`."""
    tap = recording.tap
    tap.cover(home.id)
    keys = [struct.pack("Q", folder.stat().st_ino) for folder in home.subtree()]
    unclaimed = {entry["inode"]: entry for entry in sockets}
    served = {entry["local_port"] for entry in sockets if entry["listens"]}
    try:
        for key in keys:
            probes.maps["adopting"].put(key, tap.key)
        for pid in pids:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it was killed
                threads = cgroup.folder_of(pid) / "cgroup.threads"
                for thread in sorted(os.listdir(f"/proc/{pid}/task"), key=str(pid).__ne__):
                    threads.write_text(thread)
                made_up = [*_arguments(pid), *_connections(pid, unclaimed, served)]
                recording.drain.insert(b"".join(made_up))
    finally:
        for key in keys:
            probes.maps["adopting"].delete(key)
    if set(home.members()) - set(tap.processes().values()):
        raise HostError("the probes could not enrol all of the processes")


def _arguments(pid: int) -> Iterator[bytes]:
    """As long as the kernel said that they are, even if the process has rewritten them."""
    argv_size, environment_size = peer_credentials.argument_sizes(pid)
    parts = (("cmdline", argv_size), ("environ", environment_size))
    data = b"".join(
        Path(f"/proc/{pid}/{name}").read_bytes()[:size].ljust(size, b"\0") for name, size in parts
    )
    for at in range(0, len(data), _PIECE):
        piece = data[at : at + _PIECE]
        fields = {"result": len(data), "at": at, "length": len(piece)}
        yield _record("io_record", Kind.ARGUMENTS, pid, fields, piece)


def _connections(pid: int, unclaimed: dict[int, Any], served: set[int]) -> Iterator[bytes]:
    """Each as the call that once made it, so that rules see it as any other."""
    for name in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(OSError):
            if not os.readlink(f"/proc/{pid}/fd/{name}").startswith("socket:"):
                continue
            status = os.stat(f"/proc/{pid}/fd/{name}")
            if stat.S_ISSOCK(status.st_mode) and (entry := unclaimed.pop(status.st_ino, None)):
                outward = Kind.ACCEPT if entry["local_port"] in served else Kind.CONNECT
                device = os.major(status.st_dev) << 20 | os.minor(status.st_dev)
                fields = entry | {"file": FILE_ID.pack(device, 0, status.st_ino), "fd": int(name)}
                kind = Kind.BIND if entry["listens"] else outward
                yield _record("socket_record", kind, pid, fields)


def _record(layout: str, kind: Kind, pid: int, fields: dict[str, Any], tail: bytes = b"") -> bytes:
    """As it would lie in the ring."""
    now = time.monotonic_ns()
    fields = fields | {"kind": kind, "pid": pid, "tid": pid, "entered": now, "time": now}
    values = [fields.get(name, b"" if "s" in form else 0) for name, form in RECORDS[layout]]
    body = struct.pack(BYTE_ORDER + "".join(form for _, form in RECORDS[layout]), *values) + tail
    return struct.pack("<I4x", len(body)) + body + bytes(-len(body) % 8)
