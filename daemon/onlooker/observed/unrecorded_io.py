"""Where the record stops: I/O that bypassed the probes, and work handed out of the run."""

import posixpath
import re

from onlooker.bundle.events import NO_FILE, RouteEvent
from onlooker.bundle.layout import Route
from onlooker.observed.connections import parse_address
from onlooker.observed.entities import Connection, Edit, Moment, Process
from onlooker.observed.files.table import Files
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap, Gaps
from onlooker.text import raw

_URING = {
    **dict.fromkeys((1, 4, 22, 49, 60), "read"),
    **dict.fromkeys((2, 5, 23, 61), "write"),
    **dict.fromkeys((9, 26, 47, 48), "send"),
    **dict.fromkeys((10, 27, 58), "receive"),
    **dict.fromkeys((18, 28), "open"),
    13: "accept",
    16: "connect",
    17: "fallocate",
    30: "splice",
    33: "tee",
    35: "rename",
    36: "unlink",
    37: "mkdir",
    38: "symlink",
    39: "link",
    55: "truncate",
    56: "bind",
}
_AIO = {0: "read", 7: "read", 1: "write", 8: "write"}
_CHANGING = frozenset({"write", "fallocate", "splice", "truncate"})
_NO_SUCH_CALL = 38
_HANDED_OFF = "work was handed to a container runtime or service manager"
_RUNTIMES = re.compile(r".*/((docker|podman|containerd|crio|buildkitd)\.sock|systemd/private)")
_SERVICE_TOOLS = frozenset({b"systemd-run", b"systemctl", b"busctl", b"machinectl", b"run0"})


def bypass(event: RouteEvent, process: Process, files: Files, gaps: Gaps) -> None:
    at, route = Moment(event.seq, event.time), Route(event.route)
    interval = (event.entered, event.time)
    if route == Route.FOREIGN_ABI:
        reason = "a system call of an ABI that is not decoded"
        place = b"pid %d" % process.pid
        gaps.add(Gap(Cause.FOREIGN_ABI, reason, place, interval=interval, seq=event.seq))
        return
    if route == Route.UNKNOWN_CALL:
        if event.result != -_NO_SUCH_CALL:
            reason = "a system call that is newer than this release of Onlooker"
            gaps.add(Gap(Cause.UNKNOWN_CALL, reason, interval=interval, seq=event.seq))
        return
    names = _URING if route == Route.IO_URING else _AIO
    operation = names.get(event.value, f"operation {event.value}")
    node = files.node(event.file, at) if event.file != NO_FILE else None
    place = node.path if node else b"a registered descriptor"
    if event.address_size:
        _, address, port = parse_address(event.address[: event.address_size])
        place = raw(f"{address}:{port}" if port else address)
    elif event.strings[1]:
        place = files.names.resolve(event.strings[0], event.strings[1], follow=False)
    if node and node.is_regular and operation in _CHANGING:
        files.edit(node, Edit(event.seq, event.entered, event.time, process, "scramble"))
    reason = f"{operation} through {'io_uring' if route == Route.IO_URING else 'AIO'}"
    matters = operation not in ("read", "receive")  # a claim that needs those bytes says so
    cause = Cause.ASYNC_IO if matters else Cause.ASYNC_READ
    gap = Gap(cause, reason, place, matters=matters, interval=interval, seq=event.seq)
    gaps.add_bytes(gap, process, node, "write" if matters else "read", at)


def handed_off(connection: Connection, gaps: Gaps) -> None:
    if connection.family != "unix" or connection.kind != "connect" or connection.error:
        return
    image = connection.process.image_at()
    asks_manager = image and posixpath.basename(image.path) in _SERVICE_TOOLS
    if _RUNTIMES.fullmatch(connection.address) or (asks_manager and "bus" in connection.address):
        when = connection.at
        place = raw(connection.address)
        gaps.add(Gap(Cause.HANDED_OFF, _HANDED_OFF, place, interval=(when.time,) * 2, seq=when.seq))
