"""Connections, from the sockets' records."""

import ipaddress
import stat
from typing import Literal

from onlooker.bundle.events import Socket
from onlooker.bundle.layout import Kind
from onlooker.observed.entities import Connection, Moment, Node, Process
from onlooker.text import lossless, raw

_UNSPECIFIED, _UNIX, _INET, _INET6, _NETLINK = 0, 1, 2, 10, 16
_FAMILIES = {_UNIX: "unix", _INET: "ipv4", _INET6: "ipv6"}
_STREAM = 1
_IN_PROGRESS, _ALREADY, _CONNECTED = 115, 114, 106
_KINDS: dict[int, Literal["connect", "accept", "bind", "sendto"]] = {
    Kind.CONNECT: "connect",
    Kind.ACCEPT: "accept",
    Kind.BIND: "bind",
    Kind.SENDTO: "sendto",
    Kind.SOCKET: "connect",
}


def parse_address(data: bytes) -> tuple[int, str, int]:
    """The family, address and port in a sockaddr."""
    family, port = int.from_bytes(data[:2], "little"), int.from_bytes(data[2:4], "big")
    if family == _INET and len(data) >= 8:
        return family, _ip(data[4:8]), port
    if family == _INET6 and len(data) >= 24:
        return family, _ip(data[8:24]), port
    if family == _UNIX:
        abstract = data[2:3] == b"\0"
        return family, lossless(b"@" + data[3:] if abstract else data[2:].partition(b"\0")[0]), 0
    return family, data[2:].hex(), 0


def _ip(packed: bytes) -> str:
    address = ipaddress.ip_address(packed)
    return str(getattr(address, "ipv4_mapped", None) or address)


def describe(event: Socket, process: Process) -> Connection:
    """The kernel's own view of the peer wins over the address that the program passed."""
    _, address, port = parse_address(event.address[: event.address_size])
    any_port = event.kind == Kind.BIND and event.address_size > 0 and not port
    if event.family in (_INET, _INET6):
        size = 4 if event.family == _INET else 16
        connected = event.peer_port and event.result in (0, -_IN_PROGRESS)
        if event.kind == Kind.BIND and event.result == 0:
            address, port = _ip(event.local[:size]), event.local_port
        elif event.kind == Kind.ACCEPT or (connected and event.kind != Kind.SENDTO):
            address, port = _ip(event.peer[:size]), event.peer_port
    family = _FAMILIES.get(event.family, f"family {event.family}")
    if family == "ipv6" and "." in address:
        family = "ipv4"
    error = 0 if event.result == -_IN_PROGRESS else max(-event.result, 0)
    at = Moment(event.seq, event.time)
    datagram = event.type != _STREAM
    kind = _KINDS[event.kind]
    connection = Connection(kind, family, datagram, address, port, error, process, at)
    connection.any_port, connection.own_port = any_port, event.local_port
    return connection


class Connections:
    def __init__(self) -> None:
        self.all: list[Connection] = []
        self._addressed: dict[tuple[Node, Process, str], Connection] = {}
        self._looped: dict[tuple[Process, str, int, int], list[Connection]] = {}
        """Streams on loopback, by kind, the listener's port and the caller's."""

    def own_caller(self, accepted: Connection) -> Connection | None:
        """The other end, if the process that accepted had called itself."""
        if accepted.kind != "accept" or not accepted.is_loopback:
            return None
        ports = (accepted.own_port, accepted.port)
        calls = self._looped.get((accepted.process, "connect", *ports), [])
        # With more, someone else has had the same port before or after.
        answers = self._looped.get((accepted.process, "accept", *ports), [])
        return calls[0] if 0 < len(answers) <= len(calls) else None

    def note(self, event: Socket, process: Process, node: Node) -> Connection | None:
        """Returns the connection if it is a new one."""
        connection = describe(event, process)
        node.mode, node.peer = stat.S_IFSOCK, event.peer_inode or node.peer
        if event.kind == Kind.SOCKET:
            if not node.last_path:
                node.last_path = raw(connection.peer) if connection.address else b"socket"
            return None
        disconnects = event.address_size and event.address[:2] == bytes(2)
        repeated = event.result in (-_ALREADY, -_CONNECTED)
        if event.family == _NETLINK or (event.kind == Kind.CONNECT and (disconnects or repeated)):
            return None
        if event.kind == Kind.SENDTO:
            if node.connection and not connection.datagram:
                return None  # a stream ignores the address
            known = self._addressed.setdefault((node, process, connection.peer), connection)
            if known is not connection:
                node.connection, node.last_path = known, raw(known.peer)
                return None
        if event.kind != Kind.BIND:
            node.connection, node.last_path = connection, raw(connection.peer)
        if connection.is_loopback and not (connection.datagram or connection.error):
            ports = (connection.port, connection.own_port)
            listener, caller = ports if connection.kind == "connect" else ports[::-1]
            key = (process, connection.kind, listener, caller)
            self._looped.setdefault(key, []).append(connection)
        self.all.append(connection)
        return connection
