"""Every stream of a run, handed to its decoder in the order of the record."""

from collections.abc import Container, Iterator
from copy import copy as replica
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import NO_BYTES, Flag, Kind
from onlooker.observed.entities import Connection, Moment, Node, Process
from onlooker.observed.traffic.dns_lookups import DNS_PORT, Lookups
from onlooker.observed.traffic.entities import Stream
from onlooker.observed.traffic.in_process_mcp import InProcessMcp
from onlooker.observed.traffic.stdio_mcp import StdioMcp
from onlooker.observed.traffic.stream_reader import Decoded, StreamReader
from onlooker.observed.traffic.tls_sessions import TlsSessions
from onlooker.protocols.connection import ConnectionDecoder
from onlooker.protocols.limits import Budget
from onlooker.protocols.tls import Keyring
from onlooker.protocols.tls_records import Opener
from onlooker.text import printable

if TYPE_CHECKING:
    from onlooker.observed.run import Run

_MISSING = "some of its bytes are not in the record"


class Transfers(NamedTuple):
    """Reads or writes by one process, of what is not a regular file."""

    process: Process
    node: Node | None
    """None for the secrets and the plaintext that a TLS library handled."""
    pieces: list[Transfer]


class Traffic:
    def __init__(self, run: "Run") -> None:
        self._run, self._decoded = run, Decoded(run)
        self.calls, self.requests = self._decoded.calls, self._decoded.requests
        self.conversations, self.turns = self._decoded.conversations, self._decoded.turns
        self.listeners = self._decoded.listeners
        self.lookups = Lookups()
        self.streams: list[Stream] = []
        """As of the last `summarise`."""
        self._stdio, self._sessions = StdioMcp(self.calls), TlsSessions()
        self._in_process = InProcessMcp(self.calls)
        self._readers: dict[Connection, StreamReader] = {}
        self._budget = Budget()
        self._keyring = Keyring(run.bundle.key_log())

    def keep_pages_of(self, processes: Container[Process]) -> None:
        """So that they can be compared with what those processes say of them."""
        self._decoded.fetchers = processes

    def stream_of(self, connection: Connection) -> Stream | None:
        reader = self._readers.get(connection)
        return reader.stream if reader else None

    def openers_of(self, connection: Connection) -> dict[bool, Opener]:
        """The keys that opened its TLS, as they were at first. True is for what was sent."""
        link = reader.link if (reader := self._readers.get(connection)) else None
        keys = link.tls.records.first_keys if link and link.tls else {}
        return {bool(link and asking == link.asks): replica(each) for asking, each in keys.items()}

    def host_of(self, connection: Connection) -> str:
        """The name that it announced, or else the one that its address was looked up under."""
        stream = self.stream_of(connection)
        return (stream.host if stream else "") or self.lookups.name_of(connection.address)

    def close(self) -> None:
        for copy, _, node in self._run.copies:
            source = self._run.files.node_at(copy.source, copy.seq)
            for end in filter(None, (node, source)):
                if end.connection and (reader := self._readers.get(end.connection)):
                    reader.link.hole("some of its bytes were copied inside the kernel")
        for reader in self._readers.values():
            reader.close()

    def summarise(self) -> None:
        self.streams = [reader.summary() for reader in self._readers.values()]
        ending = self._run.bundle.ending
        unprobed = dict(ending.unprobed if ending else ())
        for stream in (stream for stream in self.streams if stream.state == "opaque"):
            reason = unprobed.get(stream.process.pid) or unprobed.get(0)
            stream.problem = printable(reason, 200) if reason else stream.problem
        self.streams += [*self._stdio.streams(), *self._in_process.streams()]
        for made in self.calls.made:
            made.server = made.server or made.channel.server

    def feed(self, flows: list[Transfers]) -> None:
        wanted = {id(flow): flow for flow in flows if self._wants(flow)}
        pieces = [(piece.seq, key, piece) for key, flow in wanted.items() for piece in flow.pieces]
        for key, stretch in groupby(sorted(pieces), key=lambda item: item[1]):
            process, node, _ = wanted[key]
            taken = [p for _, _, p in stretch if not p.flags & Flag.PEEK and (p.length or not node)]
            if taken and node is None:
                self._plaintext(process, taken)
            elif taken and node:
                self._feed(process, node, taken)

    def _wants(self, flow: Transfers) -> bool:
        process, node, pieces = flow
        if node is None:
            return True
        if node.connection:
            return not node.connection.datagram or node.connection.port == DNS_PORT
        end = (process, node, pieces[0].kind == Kind.WRITE, pieces[0].data)
        return self._in_process.wants(*end) or self._stdio.wants(*end)

    def _feed(self, process: Process, node: Node, pieces: list[Transfer]) -> None:
        outward, connection = pieces[0].kind == Kind.WRITE, node.connection
        if connection is None:
            is_control = self._in_process.wants(process, node, outward, b"")
            for data, at in _runs(pieces):
                if is_control:
                    self._in_process.feed(process, outward, data, at)
                else:
                    self._stdio.feed(process, node, outward, data, at)
        elif connection.port == DNS_PORT:
            self.lookups.feed(process, connection, pieces)
        else:
            reader = self._reader(connection)
            size = sum(map(attrgetter("length"), pieces))
            reader.stream.sent += size * outward
            reader.stream.received += size * (not outward)
            for data, at in _runs(pieces):
                if data is None:
                    reader.link.hole(_MISSING)
                else:
                    reader.feed(reader.link.feed(outward, data), process, at)
            if reader.link.tls:
                for _, plain in self._sessions.used(reader, pieces[-1]):
                    self._open(reader, process, plain)

    def _reader(self, connection: Connection) -> StreamReader:
        if connection not in self._readers:
            host = self.lookups.name_of(connection.address)
            stream = Stream(connection.process, connection.at, connection, host)
            link = ConnectionDecoder(self._budget, self._keyring)
            self._readers[connection] = StreamReader(stream, link, self._decoded)
        return self._readers[connection]

    def _plaintext(self, process: Process, pieces: list[Transfer]) -> None:
        for plain in pieces:
            if plain.kind == Kind.TLS_SECRET:
                self._keyring.add(plain.data, bool(plain.flags & Flag.MASKED))
            elif reader := self._sessions.place(plain):
                self._open(reader, process, plain)

    def _open(self, reader: StreamReader, process: Process, plain: Transfer) -> None:
        outward, at = plain.kind == Kind.TLS_WRITE, Moment(plain.seq, plain.time)
        if plain.flags & NO_BYTES:
            reader.link.hole(_MISSING)
        else:
            reader.feed_plaintext(outward, plain.data, process, at)


def _runs(pieces: list[Transfer]) -> Iterator[tuple[bytes | None, Moment]]:
    """Each call's bytes, or None where they are missing, with the event that lists the call."""
    for _, call in groupby(pieces, key=attrgetter("tid", "time", "flags")):
        first, *rest = call
        data = b"".join([first.data, *(piece.data for piece in rest)])
        yield None if first.flags & NO_BYTES else data, Moment(first.seq, first.time)
