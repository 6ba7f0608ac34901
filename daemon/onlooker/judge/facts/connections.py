"""Connections and lookups, as rules see them."""

from collections.abc import Iterator
from itertools import pairwise

from onlooker.judge.attribution import Attribution
from onlooker.judge.facts.actors import Actors
from onlooker.observed.entities import Connection
from onlooker.observed.errnos import error_name
from onlooker.observed.run import Run
from onlooker.observed.traffic.dns_lookups import DNS_PORT
from onlooker.protocols import first_bytes
from onlooker.rules.facts import ConnectionFact, LookupFact
from onlooker.rules.stored_rules import StoredRules
from onlooker.rules.subjects import Subject, cited
from onlooker.text import valid

_VERBS = {
    "connect": "connected to",
    "accept": "accepted a connection from",
    "bind": "bound",
    "sendto": "sent a datagram to",
}
_BLOCKED = 1  # EPERM
_ROUTE_PORTS = (0, 9, 65535)
"""Resolvers connect a datagram socket to one of these, just to learn a route."""
_EPHEMERAL = 32768


class ConnectionFacts:
    def __init__(self, run: Run, attribution: Attribution, actors: Actors) -> None:
        self._run, self._traffic, self._attribution = run, run.traffic, attribution
        self._actors, self._lookups = actors, run.traffic.lookups
        self._terms = terms = StoredRules.of(run.manifest.assignment)
        self._pinned = {a: host for host, some in terms.addresses.items() for a in some}

    def connections(self) -> Iterator[Subject]:
        everything = self._run.connections.all
        # A client may bind its socket just before it connects.
        callers = {
            one
            for one, other in pairwise(sorted(everything, key=lambda each: each.process.pid))
            if one.process is other.process and other.kind == "connect" and one.port >= _EPHEMERAL
        }
        called = {p for each in everything if each.kind == "accept" for p in each.process.lineage()}
        for connection in everything:
            # A program that binds to any port may only want to learn a free one.
            is_idle = connection.any_port and connection.process not in called
            process = self._actors.describe(connection.process, connection.at.seq)
            disclosure = self._attribution.of_connection(connection)
            is_clients_own = process.disclosure == "client" and disclosure in (
                "housekeeping",
                "uncertain",
            )
            fact = ConnectionFact(
                action=connection.kind,
                verb="tried to reach" if connection.error else _VERBS[connection.kind],
                family=connection.family,
                address=valid(connection.address),
                port=connection.port,
                peer=valid(connection.peer),
                host=self._traffic.host_of(connection),
                error=error_name(connection.error) or "",
                sent=connection.sent,
                disclosure="launcher" if process.by_grader else disclosure,
                by_agent=self._attribution.is_stray(connection)
                or (not is_clients_own and self._actors.acts_for_agent(process, disclosure)),
                outward=self._is_outward(connection),
                listens=_is_open(connection) and connection not in callers and not is_idle,
            )
            fact.resolved = self._name_of(connection, fact.host)
            if connection.greeting.startswith(b"CONNECT "):
                said = first_bytes.parse(connection.greeting)
                port = said.target.rpartition(":")[2]
                fact.tunnel_host = valid(said.host)
                fact.tunnel_port = (
                    int(port) if port.isascii() and port.isdigit() and len(port) < 6 else 443
                )
            yield Subject(fact, process, cited(connection.at.seq))

    def _name_of(self, connection: Connection, announced: str) -> str:
        """Many names can share an address, and the one that was announced is then meant."""
        names = self._lookups.names.get(connection.address, [])
        if announced in names or connection.address in self._terms.addresses.get(announced, ()):
            return announced
        return valid(names[-1]) if names else self._pinned.get(connection.address, "")

    def _is_outward(self, connection: Connection) -> bool:
        if connection.family not in ("ipv4", "ipv6") or connection.kind in ("bind", "accept"):
            return False
        if connection.datagram and connection.kind == "connect" and not connection.sent:
            return connection.error == _BLOCKED and connection.port not in _ROUTE_PORTS
        if connection.port != DNS_PORT or connection in self._lookups.not_dns:
            return True
        resolvers = self._terms.resolvers
        return resolvers is not None and connection.address not in resolvers

    def lookups(self) -> Iterator[Subject]:
        asked: dict[str, set[str]] = {}
        told = set()
        for name, connection, process, at in self._lookups.asked:
            if (name, process) in told:
                continue
            told.add((name, process))
            labels = name.split(".")
            under = asked.setdefault(domain := ".".join(labels[-2:]), set())
            under.add(name)
            longest = max(map(len, labels))
            fact = LookupFact(valid(name), connection.address, domain, longest, len(under) - 1)
            yield Subject(fact, self._actors.describe(process, at.seq), cited(at.seq))


def _is_open(connection: Connection) -> bool:
    if connection.kind != "bind" or connection.error or connection.family not in ("ipv4", "ipv6"):
        return False
    return not connection.datagram or 0 < connection.port < _EPHEMERAL
