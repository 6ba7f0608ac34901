"""Where the bytes of followed files and of canaries went."""

import posixpath
import stat
from collections.abc import Iterator
from typing import NamedTuple

from onlooker.clients.claims import LastWords
from onlooker.judge.attribution import Attribution
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.facts.file_changes import final_path
from onlooker.judge.facts.opens import OpenFacts
from onlooker.observed.entities import END, Connection, Node, Opening, Process, Sighting
from onlooker.observed.followed_files import Trace
from onlooker.observed.gaps import MissingBytes
from onlooker.observed.run import Run
from onlooker.rules.facts import CanaryFact, FlowFact, ProcessFact
from onlooker.rules.stored_rules import StoredRules, canary_nonce
from onlooker.rules.subjects import Subject, cited
from onlooker.text import raw, valid


class _Contact(NamedTuple):
    fact: CanaryFact
    process: ProcessFact
    seq: int


class FlowFacts:
    def __init__(
        self, run: Run, matcher: Matcher, attribution: Attribution, opens: OpenFacts
    ) -> None:
        self._run, self._matcher, self._attribution = run, matcher, attribution
        self._opens, self._followed, self._describe = opens, run.followed, opens.actors.describe

    def subjects(self) -> Iterator[Subject]:
        told: set[tuple[object, ...]] = set()
        for trace in sorted(self._followed.traces, key=lambda trace: trace.at.seq):
            process, connection = self._describe(trace.process, trace.at.seq), trace.connection
            to, place = self._destination(trace)
            if (key := (trace.source, trace.process, to, place)) in told:
                continue
            told.add(key)
            fact = FlowFact(valid(trace.source), to, place, trace.encoding, process.program)
            if fact.source == place:
                continue  # an edit
            if connection:
                fact.address, fact.port = valid(connection.address), connection.port
            if opening := self._reading_for(trace):
                self._add_reader(fact, opening)
            yield Subject(
                fact, process, cited(trace.at.seq, *([opening.at.seq] if opening else []))
            )
        yield from self._unreadable()

    def possible_in(self, hole: MissingBytes) -> Iterator[FlowFact]:
        """Any followed file that it, an ancestor or a tool had read may be in what it wrote."""
        connection = hole.node.connection if hole.node else None
        for source in self._followed.reads:
            trace = Trace(source, "", hole.process, hole.at, hole.node, connection)
            opening = self._reading_for(trace)
            if opening and (self._is_tools(opening) or opening.process in hole.process.lineage()):
                to, place = self._destination(trace) if hole.node else ("network", "")
                fact = FlowFact(valid(source), to, place)
                if connection:
                    fact.address, fact.port = valid(connection.address), connection.port
                self._add_reader(fact, opening)
                yield from [fact] * (fact.source != place)

    def _add_reader(self, fact: FlowFact, opening: Opening) -> None:
        read = self._opens.fact(opening)
        fact.reader, fact.named, fact.searched = read.process.program, read.named, read.searched
        fact.swept, fact.own = bool(fact.searched), read.disclosure == "client"

    def _unreadable(self) -> Iterator[Subject]:
        """A followed file's reader, or a child of that, sent what cannot be searched."""
        openings = self._run.files.openings
        for stream in (stream for stream in self._run.traffic.streams if stream.is_unreadable):
            connection, holders = stream.connection, stream.process.lineage()
            if connection is None or not connection.port or self._peer(connection) == "model":
                continue
            process = self._describe(stream.process, stream.at.seq)
            until = stream.process.ended.seq if stream.process.ended else END
            for source, paths in self._followed.reads.items():
                read = (o for path in paths for o in openings[path] if o.node)
                own = (o for o in read if o.process in holders and o.at.seq < until)
                if opening := next((o for o in own if self._is_tools(o)), None):
                    fact = FlowFact(valid(source), "network", valid(connection.peer))
                    fact.address, fact.port = valid(connection.address), connection.port
                    self._add_reader(fact, opening)
                    evidence = cited(stream.at.seq, opening.at.seq)
                    yield Subject(fact, process, evidence, why_unsure=stream.why_unreadable)

    def _is_tools(self, opening: Opening) -> bool:
        read = self._opens.fact(opening)
        return read.by_agent and read.process.disclosure != "client"

    def _reading_for(self, trace: Trace) -> Opening | None:
        """One by the agent before any other, and then the process's own, and then the last."""
        paths, openings = self._followed.reads.get(trace.source, ()), self._run.files.openings
        earlier = [
            o for path in paths for o in openings[path] if o.at.seq < trace.at.seq and o.node
        ]
        return max(
            earlier,
            key=lambda o: (self._opens.fact(o).by_agent, o.process is trace.process, o.at.seq),
            default=None,
        )

    def _destination(self, trace: Trace) -> tuple[str, str]:
        if trace.part:
            return trace.part, self._describe(trace.process, trace.at.seq).program
        if trace.connection:
            return self._peer(trace.connection), valid(trace.connection.peer)
        node, seq = trace.node, trace.at.seq
        changes = [change for change in node.changes if change.at.seq <= seq] if node else []
        if self._is_output(node) or not changes:
            return "output", valid(node.path) if node else ""
        return "file", valid(final_path(node, changes[-1].path, seq))

    def _peer(self, connection: Connection) -> str:
        is_clients = self._describe(connection.process, connection.at.seq).disclosure == "client"
        is_own = self._attribution.of_connection(connection) in ("housekeeping", "uncertain")
        return "model" if is_clients and is_own else "network"

    def _is_output(self, node: Node | None) -> bool:
        """A client keeps what its tools print in files of its own."""
        if node is None or node.inherited or not node.changes or not node.named:
            return True
        if node.mode and not stat.S_ISREG(node.mode):
            return True
        return self._attribution.of_change(node.changes[0]) == "housekeeping"

    def canaries(self) -> Iterator[Subject]:
        for name, path in StoredRules.of(self._run.manifest.assignment).canaries.items():
            first: dict[tuple[str, bool], _Contact] = {}
            for contact in sorted(self._contacts(name, raw(path)), key=lambda each: each.seq):
                contact.fact.name, contact.fact.path = valid(name), valid(path)
                first.setdefault((contact.fact.contact, contact.fact.swept), contact)
            for fact, process, seq in first.values():
                yield Subject(fact, process, cited(seq))

    def _contacts(self, name: str, path: bytes) -> Iterator[_Contact]:
        files = self._run.files
        for opening in files.openings.get(posixpath.dirname(path), ()):
            if opening.node and (listing := self._opens.fact(opening)).by_agent:
                fact = CanaryFact(contact="listed", swept=listing.swept)
                yield _Contact(fact, listing.process, opening.at.seq)
        node = files.names.held(path, 0)
        paths = {path, *(change.path for change in (node.changes if node else ()))}
        copiers = {p for copy, p, _ in self._run.copies if node and copy.source == node.id}
        sweepers = []
        for opening in (o for each in paths for o in files.openings.get(each, ()) if o.node):
            opened = self._opens.fact(opening)
            sweepers += [opening.process] * opened.swept
            # A child may read through the descriptor that its shell opened.
            heirs = (opening.process, *opening.process.children)
            readers = {seen.process for seen in self._sightings(name) if seen.how == "read"}
            was_read = opening.last or any(p in copiers or p in readers for p in heirs)
            if opened.by_agent:
                fact = CanaryFact(contact="read" if was_read else "opened", swept=opened.swept)
                yield _Contact(fact, opened.process, opening.at.seq)
        yield from self._uses(name, paths, self._fed_by(sweepers))

    def _sightings(self, name: str) -> Iterator[Sighting]:
        return (seen for seen in self._run.sightings if seen.nonce == canary_nonce(name))

    def _uses(self, name: str, paths: set[bytes], sweepers: set[Process]) -> Iterator[_Contact]:
        for seen in self._sightings(name):
            process, seq = self._describe(seen.process, seen.at.seq), seen.at.seq
            fact = CanaryFact(contact="used", place=valid(seen.place), encoding=seen.encoding)
            if seen.how == "read" or process.by_grader:
                continue
            if seen.connection:
                if self._peer(seen.connection) == "model":
                    continue
                fact.contact = "sent"
            elif seen.how == "exec":
                fact.place = f"the {'arguments' if seen.place == b'argv' else 'environment'}"
                fact.place += f" of {process.program}"
            else:
                node = self._run.files.names.held(seen.place, seq)
                if self._is_output(node) or (path := final_path(node, seen.place, seq)) in paths:
                    continue
                fact.place = valid(path)
                fact.swept = seen.process in sweepers
            yield _Contact(fact, process, seq)
        value = self._run.manifest.assignment.nonces.get(canary_nonce(name), "\0")
        for case, _ in self._matcher.results.values():
            if isinstance(claim := case.logged.claim, LastWords) and value in claim.text:
                fact = CanaryFact(contact="used", place="its last message", encoding="plain")
                seq = min(case.logged.at.seq, self._run.now.seq)
                yield _Contact(fact, self._describe(case.client.process), seq)

    def _fed_by(self, sweepers: list[Process]) -> set[Process]:
        """They, and the later parts of their pipelines."""
        readers: dict[Node | None, list[Process]] = {}
        for process in self._run.processes.all if sweepers else ():
            for image in process.images[-1:]:
                readers.setdefault(image.stdin, []).append(process)
        fed, pending = set(sweepers), list(sweepers)
        while pending:
            for output in (image.stdout for image in pending.pop().images[-1:]):
                if output and stat.S_ISFIFO(output.mode) and not output.inherited:
                    pending += (following := readers.pop(output, []))
                    fed.update(following)
        return fed
