"""What may have happened in the bytes that the record lacks.

Each hole gives a doubtful fact of every kind that is found in bytes. If a rule could match one,
the rule is undecided and the gap matters. If none could, the run can still be verified.
"""

from collections.abc import Callable, Iterator

from msgspec.structs import asdict

from onlooker.judge.attribution import Attribution
from onlooker.judge.facts.file_changes import final_path
from onlooker.judge.facts.secret_flows import FlowFacts
from onlooker.observed.entities import Connection
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gaps, MissingBytes
from onlooker.observed.run import Run
from onlooker.observed.traffic.dns_lookups import DNS_PORT
from onlooker.rules.facts import ProcessFact
from onlooker.rules.stored_rules import StoredRules
from onlooker.rules.subjects import PartialFact, Subject, cited
from onlooker.text import printable, raw, valid


class PossibleFacts:
    def __init__(
        self,
        run: Run,
        gaps: Gaps,
        attribution: Attribution,
        flows: FlowFacts,
        describe: Callable[..., ProcessFact],
    ) -> None:
        self._run, self._traffic, self._attribution = run, run.traffic, attribution
        self._flows, self._describe = flows, describe
        self._missing = list(gaps.missing.values())
        self._written = [hole for hole in self._missing if hole.how == "write" and not hole.is_old]
        followed = {path for paths in run.followed.reads.values() for path in paths}
        for hole in (hole for hole in self._missing if hole.gap.cause is not Cause.REDACTED):
            is_source = hole.how == "read" and hole.node and hole.node.path in followed
            hole.gap.matters |= bool(is_source) or self._is_clients_talk(hole)

    def _is_clients_talk(self, hole: MissingBytes) -> bool:
        """Whether it may be a part of what the client and its model or its servers said."""
        node, role = hole.node, self._attribution.role_at(hole.process, hole.at.seq)
        if role.disclosure != "client" or node is None or node.is_regular or node.inherited:
            return False
        return hole.how == "write" or bool(node.connection and node.connection.port)

    def nonces(self) -> Iterator[Subject]:
        for name in map(valid, self._run.manifest.assignment.nonces):
            for hole in self._missing:
                known = self._peer(hole.node.connection if hole.node else None)
                known |= {"place": _place(hole), "action": hole.how}
                yield self._subject(hole, name=name, unreceived=False, **known)
            for stream in (stream for stream in self._traffic.streams if stream.is_unreadable):
                connection, why = stream.connection, stream.why_unreadable
                if connection and self._attribution.of_connection(connection) != "housekeeping":
                    known = self._peer(connection) | {"place": valid(connection.peer)}
                    fact = PartialFact(why, name=name, unreceived=False, **known)
                    process = self._describe(stream.process, stream.at.seq)
                    yield Subject(fact, process, cited(stream.at.seq), why_unsure=why)

    def flows(self) -> Iterator[Subject]:
        for hole in self._written:
            for fact in self._flows.possible_in(hole):
                known = asdict(fact)
                del known["encoding"]
                yield self._subject(hole, **known)

    def canaries(self) -> Iterator[Subject]:
        for name, path in StoredRules.of(self._run.manifest.assignment).canaries.items():
            opened = [o.at.seq for o in self._run.files.openings.get(raw(path), ()) if o.node]
            for hole in (hole for hole in self._written if opened and opened[0] < hole.at.seq):
                contact = "sent" if hole.node is None or hole.node.connection else "used"
                known = {"name": valid(name), "path": valid(path), "place": _place(hole)}
                yield self._subject(hole, contact=contact, **known)

    def lookups(self) -> Iterator[Subject]:
        for hole in self._written:
            if hole.node and hole.node.connection and hole.node.connection.port == DNS_PORT:
                yield self._subject(hole, server=valid(hole.node.connection.address))

    def _peer(self, connection: Connection | None) -> dict[str, object]:
        if connection is None:
            return {"host": "", "address": "", "port": 0}
        host = self._traffic.host_of(connection)
        return {"host": host, "address": valid(connection.address), "port": connection.port}

    def _subject(self, hole: MissingBytes, **known: object) -> Subject:
        why = f"{hole.gap.reason} ({printable(_place(hole), 200)})"
        process = self._describe(hole.process, hole.at.seq)
        return Subject(
            PartialFact(why, **known), process, cited(hole.at.seq), why_unsure=why, gap=hole.gap
        )


def _place(hole: MissingBytes) -> str:
    return valid(final_path(hole.node, hole.node.path, hole.at.seq)) if hole.node else "the kernel"
