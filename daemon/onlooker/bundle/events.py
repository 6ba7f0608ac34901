"""Decoded records. Each has its layout's fields, then its place in the run, then its tail.

They are tuples because a verifier builds hundreds of thousands of them a second.
"""

from typing import NamedTuple

FileId = bytes
NO_FILE: FileId = bytes(16)


class Task(NamedTuple):
    """A fork or an exit."""

    kind: int
    flags: int
    pid: int
    tid: int
    result: int
    entered: int
    time: int
    started: int
    parent: int
    depth: int
    inner: int
    threads: int
    descriptors: int
    spare: int
    seq: int
    strings: list[bytes]


class Exec(NamedTuple):
    """Strings: the executable, the name it was run by, the working directory."""

    kind: int
    flags: int
    pid: int
    tid: int
    result: int
    entered: int
    time: int
    file: FileId
    stdin: FileId
    stdout: FileId
    stderr: FileId
    uid: int
    euid: int
    argv_size: int
    environment_size: int
    seq: int
    strings: list[bytes]


class Open(NamedTuple):
    """Strings: the path (for a failed open, the base folder) and the name asked for."""

    kind: int
    flags: int
    pid: int
    tid: int
    result: int
    entered: int
    time: int
    file: FileId
    size: int
    mode: int
    filesystem: int
    open_flags: int
    fd: int
    seq: int
    strings: list[bytes]


class Transfer(NamedTuple):
    """One piece of a read, a write or an exec's arguments. The first piece has `at` 0."""

    kind: int
    flags: int
    pid: int
    tid: int
    result: int
    entered: int
    time: int
    file: FileId
    position: int
    at: int
    length: int
    fd: int
    slack: int
    seq: int
    data: bytes


class Copy(NamedTuple):
    """Bytes that the kernel moved from `source` to `file`."""

    kind: int
    flags: int
    pid: int
    tid: int
    result: int
    entered: int
    time: int
    file: FileId
    source: FileId
    position: int
    source_position: int
    length: int
    slack: int
    route: int
    seq: int
    strings: list[bytes]


class Socket(NamedTuple):
    """A socket's ends, at a connect, accept, bind or addressed send, or at its first use."""

    kind: int
    flags: int
    pid: int
    tid: int
    result: int
    entered: int
    time: int
    file: FileId
    peer_inode: int
    family: int
    type: int
    local_port: int
    peer_port: int
    local: bytes
    peer: bytes
    address_size: int
    fd: int
    address: bytes
    seq: int
    strings: list[bytes]


class Name(NamedTuple):
    """A change without bytes. Strings: a base folder and a name, once or twice."""

    kind: int
    flags: int
    pid: int
    tid: int
    result: int
    entered: int
    time: int
    file: FileId
    options: int
    value: int
    length: int
    seq: int
    strings: list[bytes]


class RouteEvent(NamedTuple):
    """I/O that bypassed the probes, or an act on another process or on the kernel."""

    kind: int
    flags: int
    pid: int
    tid: int
    result: int
    entered: int
    time: int
    file: FileId
    target: int
    value: int
    route: int
    address_size: int
    address: bytes
    seq: int
    strings: list[bytes]


Event = Task | Exec | Open | Transfer | Copy | Socket | Name | RouteEvent
