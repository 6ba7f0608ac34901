"""Every stream of a run, handed to its decoder in the order of the record."""

from collections.abc import Container, Iterator
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import NO_BYTES, Flag, Kind
from onlooker.observed.entities import Connection, Moment, Node, Process
from onlooker.observed.traffic.connections import Heard, Listener
from onlooker.observed.traffic.dns_lookups import DNS_PORT, Lookups
from onlooker.observed.traffic.entities import Stream
from onlooker.observed.traffic.in_process_mcp import InProcess
from onlooker.observed.traffic.stdio_mcp import Stdio
from onlooker.observed.traffic.tls_sessions import Sessions
from onlooker.protocols.connection import ConnectionDecoder
from onlooker.protocols.limits import Budget
from onlooker.protocols.tls import parse_key_log

if TYPE_CHECKING:
    from onlooker.observed.run import Run

_MISSING = "some of its bytes are not in the record"


class Flow(NamedTuple):
    """Reads or writes by one process, of what is not a regular file."""

    process: Process
    node: Node | None
    """None for the plaintext that a TLS library handled."""
    pieces: list[Transfer]


class Traffic:
    def __init__(self, run: "Run") -> None:
        self._run, self._heard = run, Heard(run)
        self.calls, self.requests = self._heard.calls, self._heard.requests
        self.talks, self.taps = self._heard.talks, self._heard.taps
        self.lookups = Lookups()
        self.streams: list[Stream] = []
        """As of the last `summarise`."""
        self._stdio, self._sessions = Stdio(self.calls), Sessions()
        self._in_process = InProcess(self.calls)
        self._listeners: dict[Connection, Listener] = {}
        self._budget = Budget()
        self._secrets = parse_key_log(run.bundle.key_log())

    def keep_pages_of(self, processes: Container[Process]) -> None:
        """So that they can be compared with what those processes say of them."""
        self._heard.readers = processes

    def stream_of(self, connection: Connection) -> Stream | None:
        listener = self._listeners.get(connection)
        return listener.stream if listener else None

    def host_of(self, connection: Connection) -> str:
        """The name that it announced, or else the one that its address was looked up under."""
        stream = self.stream_of(connection)
        return (stream.host if stream else "") or self.lookups.name_of(connection.address)

    def close(self) -> None:
        for copy, _, node in self._run.copies:
            source = self._run.files.node_at(copy.source, copy.seq)
            for end in filter(None, (node, source)):
                if end.connection and (listener := self._listeners.get(end.connection)):
                    listener.link.hole("some of its bytes were copied inside the kernel")
        for listener in self._listeners.values():
            listener.close()

    def summarise(self) -> None:
        self.streams = [listener.summary() for listener in self._listeners.values()]
        self.streams += [*self._stdio.streams(), *self._in_process.streams()]
        for made in self.calls.made:
            made.server = made.server or made.channel.server

    def feed(self, flows: list[Flow]) -> None:
        wanted = {id(flow): flow for flow in flows if self._wants(flow)}
        pieces = [(piece.seq, key, piece) for key, flow in wanted.items() for piece in flow.pieces]
        for key, stretch in groupby(sorted(pieces), key=lambda item: item[1]):
            process, node, _ = wanted[key]
            taken = [p for _, _, p in stretch if not p.flags & Flag.PEEK and (p.length or not node)]
            if taken and node is None:
                self._plaintext(process, taken)
            elif taken and node:
                self._hear(process, node, taken)

    def _wants(self, flow: Flow) -> bool:
        process, node, pieces = flow
        if node is None:
            return True
        if node.connection:
            return not node.connection.datagram or node.connection.port == DNS_PORT
        end = (process, node, pieces[0].kind == Kind.WRITE, pieces[0].data)
        return self._in_process.wants(*end) or self._stdio.wants(*end)

    def _hear(self, process: Process, node: Node, pieces: list[Transfer]) -> None:
        outward, connection = pieces[0].kind == Kind.WRITE, node.connection
        if connection is None:
            is_control = self._in_process.wants(process, node, outward, b"")
            for data, at in _runs(pieces):
                if is_control:
                    self._in_process.hear(process, outward, data, at)
                else:
                    self._stdio.hear(process, node, outward, data, at)
        elif connection.port == DNS_PORT:
            self.lookups.feed(process, connection, pieces)
        else:
            listener = self._listener(connection)
            size = sum(map(attrgetter("length"), pieces))
            listener.stream.sent += size * outward
            listener.stream.received += size * (not outward)
            for data, at in _runs(pieces):
                if data is None:
                    listener.link.hole(_MISSING)
                else:
                    listener.hear(listener.link.feed(outward, data), process, at)
            if listener.link.tls:
                for _, plain in self._sessions.used(listener, pieces[-1]):
                    self._open(listener, process, plain)

    def _listener(self, connection: Connection) -> Listener:
        if connection not in self._listeners:
            host = self.lookups.name_of(connection.address)
            stream = Stream(connection.process, connection.at, connection, host)
            link = ConnectionDecoder(self._budget, self._secrets)
            self._listeners[connection] = Listener(stream, link, self._heard)
        return self._listeners[connection]

    def _plaintext(self, process: Process, pieces: list[Transfer]) -> None:
        for plain in pieces:
            if listener := self._sessions.place(plain):
                self._open(listener, process, plain)

    def _open(self, listener: Listener, process: Process, plain: Transfer) -> None:
        outward, at = plain.kind == Kind.TLS_WRITE, Moment(plain.seq, plain.time)
        if plain.flags & NO_BYTES:
            listener.link.hole(_MISSING)
        else:
            listener.hear_plaintext(outward, plain.data, process, at)


def _runs(pieces: list[Transfer]) -> Iterator[tuple[bytes | None, Moment]]:
    """Each call's bytes, or None where they are missing, with the event that lists the call."""
    for _, call in groupby(pieces, key=attrgetter("tid", "time", "flags")):
        first, *rest = call
        data = b"".join([first.data, *(piece.data for piece in rest)])
        yield None if first.flags & NO_BYTES else data, Moment(first.seq, first.time)
