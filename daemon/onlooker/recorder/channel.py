"""Typed messages, and open files with them, between our processes over a Unix socket."""

import operator
import os
import select
import socket
import struct
import subprocess
import sys
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import msgpack
import msgspec

from onlooker import errors
from onlooker.errors import HostError, OnlookerError

LENGTH = struct.Struct("I")
MAX_MESSAGE = 64 << 20
_MAX_DESCRIPTORS = 32


class Fd(int):
    """A descriptor in a message. The other side gets its own, of the same open file."""


class IpcMessage(msgspec.Struct, tag=True, frozen=True):
    """Its class's name is sent with it, and its fields are checked as it is received."""


M = TypeVar("M", bound=IpcMessage)


class Done(IpcMessage, frozen=True):
    result: Any = None


class Failure(IpcMessage, frozen=True):
    """It may take the place of any answer."""

    kind: str
    text: str

    @classmethod
    def of(cls, error: Exception, who: str = "the recorder") -> "Failure":
        if isinstance(error, OnlookerError):
            return cls(type(error).__name__, str(error))
        cause = str(error) if isinstance(error, OSError) else repr(error)
        return cls(HostError.__name__, f"{who} failed: {cause}")

    def error(self) -> OnlookerError:
        error: OnlookerError = getattr(errors, self.kind, OnlookerError)(self.text)
        return error


class Peer(NamedTuple):
    pid: int
    uid: int
    gid: int


def encode(message: IpcMessage) -> tuple[bytes, list[int]]:
    """With its length before it. Each `Fd` becomes an index into the descriptors."""
    descriptors: list[int] = []

    def plain(value: object) -> object:
        if isinstance(value, Fd):
            descriptors.append(value)
            return len(descriptors) - 1
        return str(value) if isinstance(value, str) else float(value)  # type: ignore[arg-type]

    # Not msgspec's own encoder, which refuses the surrogates that stand for a path's odd bytes.
    fields = msgspec.to_builtins(message, builtin_types=(bytes,), enc_hook=plain)
    data = msgpack.packb(fields, unicode_errors="surrogatepass")
    return LENGTH.pack(len(data)) + data, descriptors


def decode(data: bytearray, kinds: Sequence[type[M]], descriptors: Sequence[int]) -> M | None:
    try:
        message: M = msgspec.convert(
            msgpack.unpackb(data, unicode_errors="surrogatepass"),
            reduce(operator.or_, kinds),
            builtin_types=(bytes,),
            dec_hook=lambda _, index: Fd(descriptors[index]),
        )
    except (ValueError, TypeError, IndexError, msgspec.ValidationError):
        return None
    return message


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
        """Those that came with messages. They close with the channel, unless they are removed."""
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
        connection.set_inheritable(False)
        return cls(connection)

    @classmethod
    def to_child(
        cls, command: Sequence[str], **options: Any
    ) -> tuple["Channel", "subprocess.Popen[bytes]"]:
        """Start a process, which calls `to_parent`. The options are those of `Popen`."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            end = theirs.fileno()
            process = subprocess.Popen([*command, str(end)], pass_fds=[end], **options)
            return cls.at(ours.detach()), process

    @classmethod
    def to_parent(cls) -> "Channel":
        return cls.at(int(sys.argv[-1]))

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()
        while self.descriptors:
            os.close(self.descriptors.pop())

    def send(self, message: IpcMessage) -> None:
        """A message to a side that has hung up is dropped; `receive` tells of that."""
        data, descriptors = encode(message)
        passed = struct.pack(f"{len(descriptors)}i", *descriptors)
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, passed)] if passed else []
        try:
            if rest := memoryview(data)[self.socket.sendmsg([data], rights, socket.MSG_NOSIGNAL) :]:
                self.socket.sendall(rest, socket.MSG_NOSIGNAL)
        except (ConnectionError, TimeoutError):
            pass

    def receive(self, *kinds: type[M], limit: int = MAX_MESSAGE) -> M | None:
        """The next message. None if it is none of `kinds`, or if the other side has hung up."""
        held, data = len(self.descriptors), bytearray()
        try:
            (size,) = LENGTH.unpack(self.receive_piece(LENGTH.size))
            while len(data) < size <= limit and (piece := self.receive_piece(size - len(data))):
                data += piece
        except (ConnectionError, TimeoutError, struct.error):
            return None
        return decode(data, kinds, self.descriptors[held:])

    def expect(self, *kinds: type[M], limit: int = MAX_MESSAGE) -> M:
        """As `receive`, but it raises the other side's `Failure`, or else HostError for None."""
        message: Any = self.receive(Failure, *kinds, limit=limit)
        if isinstance(message, Failure):
            raise message.error()
        if message is None:
            raise HostError("the recorder hung up")
        return message  # type: ignore[no-any-return]

    def receive_piece(self, most: int) -> bytes:
        room = socket.CMSG_LEN(4 * (_MAX_DESCRIPTORS - len(self.descriptors)))
        data, extras, _, _ = self.socket.recvmsg(min(most, 1 << 20), room, socket.MSG_CMSG_CLOEXEC)
        for _, kind, passed in extras:
            if kind == socket.SCM_RIGHTS:
                self.descriptors += memoryview(passed).cast("i")
        return data
