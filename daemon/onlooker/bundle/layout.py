"""The probes' records, as `bpf/records.h` defines them.

Each bundle carries a copy of this table, so a release whose records have grown can still read it.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any

Fields = Sequence[Sequence[str]]
"""Pairs of a field's name and its `struct` format."""


class Kind(IntEnum):
    FORK = 1
    EXEC = 2
    EXIT = 3
    OPEN = 4
    FILE = 5
    READ = 6
    WRITE = 7
    ARGUMENTS = 8
    COPY = 9
    SOCKET = 10
    CONNECT = 11
    ACCEPT = 12
    BIND = 13
    SENDTO = 14
    RENAME = 15
    UNLINK = 16
    RMDIR = 17
    LINK = 18
    SYMLINK = 19
    MKDIR = 20
    MKNOD = 21
    CHMOD = 22
    CHOWN = 23
    UTIME = 24
    XATTR = 25
    TRUNCATE = 26
    FALLOCATE = 27
    MMAP = 28
    BYPASS = 29
    ACTION = 30
    TLS_READ = 31
    TLS_WRITE = 32
    TLS_SECRET = 33


NOT_PAYLOADS = (Kind.ARGUMENTS, Kind.TLS_SECRET)
"""They come in an `io_record`, but are not the bytes of a call."""


class Flag(IntEnum):
    """Bits of a record's `flags`. An IntFlag would be too slow to test for each event."""

    CREATED = 1 << 0
    KEPT = 1 << 1
    WITHHELD = 1 << 2
    NO_ROOM = 1 << 3
    UNREADABLE = 1 << 4
    UNCERTAIN = 1 << 5
    PATH_CUT = 1 << 6
    DETACHED = 1 << 7
    PEEK = 1 << 8
    PRIVILEGED = 1 << 9
    APPEND = 1 << 10
    DELETED = 1 << 11
    MASKED = 1 << 12


NO_BYTES = Flag.WITHHELD | Flag.NO_ROOM | Flag.UNREADABLE | Flag.PRIVILEGED | Flag.MASKED


class Route(IntEnum):
    SENDFILE = 1
    SPLICE = 2
    TEE = 3
    COPY_FILE_RANGE = 4
    REFLINK = 5
    IO_URING = 6
    AIO = 7
    FOREIGN_ABI = 8
    PTRACE = 9
    PROCESS_VM_WRITEV = 10
    BPF = 11
    MODULE = 12
    SIGNAL = 13
    MOUNT = 14
    NAMESPACE = 15
    CGROUP = 16
    PIDFD_GETFD = 17
    IPC = 18
    PROCESS_VM_READV = 19
    SYSTEM = 20
    UNKNOWN_CALL = 21
    CLOCK = 22


def _fields(text: str) -> Fields:
    return [pair.split(":") for pair in text.split()]


_HEADER = "kind:H flags:H pid:I tid:I result:i entered:Q time:Q"
RECORDS: Mapping[str, Fields] = {
    name: _fields(f"{_HEADER} {body}")
    for name, body in {
        "task_record": "started:Q parent:I depth:I inner:I threads:I descriptors:I spare:I",
        "exec_record": "file:16s stdin:16s stdout:16s stderr:16s uid:I euid:I argv_size:I"
        " environment_size:I",
        "file_record": "file:16s size:q mode:I filesystem:I open_flags:I fd:i",
        "io_record": "file:16s position:q at:I length:I fd:i slack:I",
        "copy_record": "file:16s source:16s position:q source_position:q length:Q slack:I route:I",
        "socket_record": "file:16s peer_inode:Q family:H type:H local_port:H peer_port:H local:16s"
        " peer:16s address_size:I fd:i address:112s",
        "name_record": "file:16s options:Q value:Q length:Q",
        "route_record": "file:16s target:q value:Q route:I address_size:I address:112s",
    }.items()
}
BYTE_ORDER = "<"
FILE_ID = struct.Struct("<IIQ")
"""Device, generation and inode: what a `file` field holds."""

Unpack = Callable[[bytes, int], tuple[Any, ...]]


def unpacker(name: str, stored: Fields) -> tuple[Unpack, int]:
    """A function that reads a stored record into this release's field order, and its size."""
    layout = struct.Struct(BYTE_ORDER + "".join(form for _, form in stored))
    names = [field for field, _ in stored]
    wanted = RECORDS[name]
    if names == [field for field, _ in wanted]:
        return layout.unpack_from, layout.size
    blanks = {field: bytes(struct.calcsize(form)) if "s" in form else 0 for field, form in wanted}

    def reorder(data: bytes, offset: int) -> tuple[Any, ...]:
        values = dict(zip(names, layout.unpack_from(data, offset), strict=True))
        return tuple(values.get(field, blank) for field, blank in blanks.items())

    return reorder, layout.size
