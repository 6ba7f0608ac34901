"""Messages between the caller and the recorder, over a Unix socket.

    caller                                      recorder
    begin (the task, and open files)        ->
    frame ...  (the workspace before)       ->
    enrol                                   ->
                                            <-  recording
    stop  (if interrupted)                  ->
                                            <-  ended
    frame ...  (what changed)               ->
    seal                                    ->
                                            <-  sealed

At any point the recorder may send `refused` or `failed` with a message, and hang up. The daemon's
other requests and its helpers use the same framing.
"""

import os
import select
import socket
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack

from onlooker.errors import HostError, OnlookerError, UsageError
from onlooker.recorder.kernel.ring import DEFAULT_SIZE

LENGTH = struct.Struct("I")
MAX_MESSAGE = 64 << 20
_MAX_DESCRIPTORS = 32


@dataclass(frozen=True)
class Limits:
    timeout: float | None = None
    grace: float = 2.0
    ring_size: int = DEFAULT_SIZE
    quota: int | None = None
    opens_tls: bool = True


class Peer(NamedTuple):
    pid: int
    uid: int
    gid: int


class Message(NamedTuple):
    verb: str
    body: Any = None

    def expected(self, verb: str) -> Any:
        """Its body, or else the error that the other side reported."""
        if self.verb == "refused":
            raise UsageError(self.body)
        if self.verb != verb:
            raise HostError(self.body if self.verb == "failed" else "the recorder hung up")
        return self.body


def complaint(error: Exception) -> Message:
    if isinstance(error, OnlookerError):
        return Message("failed" if isinstance(error, HostError) else "refused", str(error))
    return Message("failed", f"the recorder failed: {error}")


def packed(verb: str, body: object) -> bytes:
    data: bytes = msgpack.packb((verb, body), unicode_errors="surrogatepass")
    return LENGTH.pack(len(data)) + data


def unpacked(data: bytes | bytearray) -> Message:
    try:
        return Message(*msgpack.unpackb(data, unicode_errors="surrogatepass"))
    except (ValueError, TypeError):
        return Message("gone")


def desk_of(bundle: os.stat_result) -> str:
    """The address at which a run without the daemon takes orders."""
    return f"\0onlooker-run-{bundle.st_dev}-{bundle.st_ino}"


def readable(descriptors: Iterable[int], seconds: float | None) -> list[int]:
    """Not with select, which fails on the high numbers that the daemon has."""
    waiting = select.poll()
    for descriptor in descriptors:
        waiting.register(descriptor, select.POLLIN)
    return [ready for ready, _ in waiting.poll(None if seconds is None else 1000 * seconds)]


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.descriptors: list[int] = []
        """Those that the other side has passed, and nobody has taken."""
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.peer = Peer(*struct.unpack("iII", credentials))

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        one, other = socket.socketpair()
        return cls(one), cls(other)

    @classmethod
    def at(cls, descriptor: int) -> "Channel":
        connection = socket.socket(fileno=descriptor)
        connection.setblocking(True)
        return cls(connection)

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()
        for descriptor in self.take():
            os.close(descriptor)

    def take(self) -> list[int]:
        taken, self.descriptors = self.descriptors, []
        return taken

    def send(self, verb: str, body: object = None, descriptors: Sequence[int] = ()) -> None:
        """A message to a side that has hung up is dropped; `receive` tells of that."""
        data = memoryview(packed(verb, body))
        try:
            passed = struct.pack(f"{len(descriptors)}i", *descriptors)
            rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, passed)] if passed else []
            if rest := data[self.socket.sendmsg([data], rights, socket.MSG_NOSIGNAL) :]:
                self.socket.sendall(rest, socket.MSG_NOSIGNAL)
        except (ConnectionError, TimeoutError):
            pass

    def receive(self, limit: int = MAX_MESSAGE) -> Message:
        """The next message, or `gone` once the other side has hung up."""
        try:
            (size,) = LENGTH.unpack(self.receive_piece(LENGTH.size))
            data = bytearray()
            while len(data) < size <= limit:
                if not (piece := self.socket.recv(min(size - len(data), 1 << 20))):
                    break
                data += piece
            return unpacked(data)
        except (ConnectionError, TimeoutError, struct.error):
            return Message("gone")

    def receive_piece(self, size: int) -> bytes:
        room = socket.CMSG_LEN(4 * (_MAX_DESCRIPTORS - len(self.descriptors)))
        data, extras, _, _ = self.socket.recvmsg(size, room, socket.MSG_CMSG_CLOEXEC)
        for _, kind, passed in extras:
            if kind == socket.SCM_RIGHTS:
                self.descriptors += memoryview(passed).cast("i")
        return data
