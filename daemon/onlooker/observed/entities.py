"""What the kernel's record amounts to. `seq` is always the number of the event to look at."""

from __future__ import annotations

import stat
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

from onlooker.bundle.events import FileId
from onlooker.bundle.frames import DiskEntry

if TYPE_CHECKING:
    from hashlib import _Hash

END = 1 << 62
"""Later than every event and every time."""
_Item = TypeVar("_Item")


def between(
    items: Sequence[_Item], since: int, until: int, by: str = "at.seq", backwards: bool = False
) -> Iterator[_Item]:
    """Those that lie strictly between two events, of items that are in the record's order."""
    key = attrgetter(by)
    places = range(bisect_right(items, since, key=key), bisect_left(items, until, key=key))
    return map(items.__getitem__, reversed(places) if backwards else places)


class Moment(NamedTuple):
    seq: int
    time: int


@dataclass(slots=True, eq=False)
class Image:
    """A program that a process executed."""

    at: Moment
    path: bytes
    asked: bytes
    cwd: bytes
    file: FileId
    stdin: Node | None
    stdout: Node | None
    stderr: Node | None
    uid: int
    euid: int
    argv: tuple[bytes, ...] = ()
    environment: bytes = b""
    whole: bool = False
    """Whether all of its arguments and environment are in the record."""

    def variables(self) -> dict[bytes, bytes]:
        pairs = (entry.partition(b"=") for entry in reversed(self.environment.split(b"\0")))
        return {name: value for name, equals, value in pairs if equals}


@dataclass(slots=True, eq=False)
class Process:
    pid: int
    parent: Process | None
    born: Moment
    images: list[Image] = field(default_factory=list)
    children: list[Process] = field(default_factory=list, repr=False)
    ended: Moment | None = None
    status: int | None = None
    """Its exit code, or minus the signal that ended it."""
    depth: int = 0
    """Of its pid namespace, below the recorder's."""
    inner_pid: int = 0
    """Its pid there."""
    threads_left: int = 0
    descriptors_left: int = 0

    @property
    def exit_code(self) -> int | None:
        """As a shell reports it."""
        return self.status if self.status is None or self.status >= 0 else 128 - self.status

    @property
    def signal(self) -> int | None:
        return -self.status if self.status and self.status < 0 else None

    def image_at(self, seq: int = END) -> Image | None:
        """What it was running, which before its first exec is what its parent was."""
        process: Process | None = self
        while process:
            for image in reversed(process.images):
                if image.at.seq <= seq:
                    return image
            seq, process = process.born.seq, process.parent
        return None

    def lineage(self) -> list[Process]:
        """From itself up to the command."""
        line = [self]
        while line[-1].parent:
            line.append(line[-1].parent)
        return line


class Edit(NamedTuple):
    """A change to a file's content that carries no bytes."""

    seq: int
    entered: int
    time: int
    author: Process
    action: Literal["resize", "extend", "zero", "forget", "scramble"]
    """`forget` loses the bytes of a range; `scramble` loses the size too."""
    start: int = 0
    end: int = END


@dataclass(slots=True, eq=False, repr=False)  # spelling out its links would never end
class Node:
    """A file, folder, pipe or socket, followed through renames and links."""

    existed: bool
    """Before the run."""
    mode: int = 0
    id: FileId | None = None
    filesystem: int = 0
    seen: Moment = field(default=Moment(0, 0))
    replaced: int = END
    """When its identity was given to a new file."""
    names: list[tuple[Node, bytes]] = field(default_factory=list)
    last_path: bytes = b""
    named: bool = False
    """Whether it has ever been in a folder."""
    is_root: bool = False
    children: dict[bytes, Node] | None = None
    target: bytes | None = None
    inherited: bool = False
    """Open already when the command started."""
    base: DiskEntry | None = None
    first_size: int | None = None
    batches: list[int] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    mappers: list[Process] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)
    routes: set[str] | None = None
    """Those by which it got bytes that no write carried."""
    digest: _Hash | None = None
    """Of its whole content, while that has been written from start to end."""
    hashed: int = 0
    connection: Connection | None = None
    peer: int = 0
    """The inode at the other end of a Unix socket."""

    @property
    def is_regular(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def path(self) -> bytes:
        parts: list[bytes] = []
        node = self
        while node.names and not node.is_root and len(parts) < 4096:
            node, name = node.names[-1]
            parts.append(name)
        return b"/".join([b"" if node.is_root else node.last_path, *reversed(parts)])


ChangeKind = Literal[
    "write", "rename", "delete", "link", "symlink", "mkdir", "mknod", "chmod", "chown", "utime",
    "xattr",
]  # fmt: skip


@dataclass(slots=True, eq=False)
class Change:
    """One process's change to a file. A `write` spans all that it did to the content from one
    open until the next, and so marks a version of the file.
    """

    kind: ChangeKind
    path: bytes
    node: Node
    process: Process
    at: Moment
    last: int
    created: bool = False
    size: int = 0
    """Bytes written."""
    source: bytes | None = None
    """The old name of a rename or link."""
    displaced: Node | None = None
    """What a rename put out of the way."""
    mode: int = 0
    """What a chmod set."""


@dataclass(slots=True, eq=False)
class Opening:
    """A file that a process opened for reading, or failed to open."""

    path: bytes
    node: Node | None
    process: Process
    at: Moment
    fd: int
    size: int
    kept: bool
    error: int = 0
    last: int = 0
    """Its last read, if it had any."""


@dataclass(slots=True, eq=False)
class Connection:
    kind: Literal["connect", "accept", "bind", "sendto"]
    family: str
    datagram: bool
    address: str
    port: int
    error: int
    process: Process
    at: Moment
    sent: int = 0
    greeting: bytes = b""
    """The first bytes sent."""
    any_port: bool = False
    """It is a bind that left the choice of the port to the kernel."""
    own_port: int = 0

    @property
    def is_loopback(self) -> bool:
        return self.address in ("127.0.0.1", "::1")

    @property
    def peer(self) -> str:
        if self.family == "ipv6":
            return f"[{self.address}]:{self.port}"
        return f"{self.address}:{self.port}" if self.family == "ipv4" else self.address


@dataclass(frozen=True, slots=True)
class Action:
    """An act on another process or on the kernel."""

    name: str
    process: Process
    at: Moment
    target_pid: int
    target: Process | None
    value: int
    path: bytes
    error: int


@dataclass(frozen=True, slots=True)
class Sighting:
    nonce: str
    encoding: str
    how: Literal["read", "write", "exec"]
    place: bytes
    """A path, a peer, `pipe`, `argv` or `environment`."""
    process: Process
    at: Moment
    connection: Connection | None = None
    node: Node | None = None
    """The file, pipe or socket, which its name alone does not identify."""
