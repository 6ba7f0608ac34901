"""What a run asked of DNS, and what it was told."""

from typing import NamedTuple

from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import Kind
from onlooker.observed.entities import Connection, Moment, Process

DNS_PORT = 53


class Lookup(NamedTuple):
    name: str
    connection: Connection
    process: Process
    at: Moment


class Lookups:
    def __init__(self) -> None:
        self.asked: list[Lookup] = []
        self.names: dict[str, list[str]] = {}
        """For each address, the names that lookups gave it."""
        self.not_dns: set[Connection] = set()
        """Those to its port that carried something else."""
        self._unfinished: dict[Connection, bytes] = {}

    def name_of(self, address: str) -> str:
        return self.names.get(address, [""])[-1]

    def feed(self, process: Process, connection: Connection, pieces: list[Transfer]) -> None:
        from onlooker.protocols import dns  # slow to import, and most runs look nothing up

        for piece in pieces:
            data, names = piece.data, {}
            if piece.kind == Kind.READ and connection.datagram:
                names = dns.names_in(data)
            elif piece.kind == Kind.READ:
                data = self._unfinished.get(connection, b"") + data
                names, self._unfinished[connection] = dns.names_in_stream(data)
            elif len(data) > 2:
                has_length = not connection.datagram and int.from_bytes(data[:2]) == len(data) - 2
                if (name := dns.question_in(data[2:] if has_length else data)) is None:
                    self.not_dns.add(connection)
                else:
                    self.asked.append(
                        Lookup(name, connection, process, Moment(piece.seq, piece.time))
                    )
            for address, name in names.items():
                self.names.setdefault(address, []).append(name)
