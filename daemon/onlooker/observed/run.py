"""What a run did, derived from its bundle in one pass. The judge and the views all read this.

While a bundle grows, `read` takes in what is new. `close` adds what only the end can tell.
"""

import stat
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import attrgetter
from typing import Any, Literal, Self

from onlooker.bundle.decode import JOINED
from onlooker.bundle.event_batches import Batch, Batches
from onlooker.bundle.events import (
    Copy,
    Event,
    Exec,
    FileId,
    Name,
    Open,
    RouteEvent,
    Socket,
    Task,
    Transfer,
)
from onlooker.bundle.frames import Loss
from onlooker.bundle.layout import NO_BYTES, Flag, Kind, Route
from onlooker.bundle.reader import BundleReader
from onlooker.observed import unrecorded_io
from onlooker.observed.connections import Connections
from onlooker.observed.end_of_run import note_ending
from onlooker.observed.entities import END, Action, Connection, Moment, Node, Process, Sighting
from onlooker.observed.files import operations
from onlooker.observed.files.table import Files, is_stored
from onlooker.observed.files.versions import FileVersions
from onlooker.observed.followed_files import Follow, FollowedFiles
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Direction, Gap, Gaps
from onlooker.observed.nonces import NonceFinder, sightings_in_copies
from onlooker.observed.processes import Processes
from onlooker.observed.traffic.decoder import Traffic, Transfers
from onlooker.progress import Progress, silent
from onlooker.text import raw

WriteListener = Callable[[Process, Node, list[Transfer]], None]


_GREETING_SIZE = 4096
_WHY_MISSING = {
    Flag.NO_ROOM: (Cause.RING_FULL, "bytes did not fit in the ring"),
    Flag.UNREADABLE: (Cause.UNREADABLE_BYTES, "bytes could not be read from the process"),
    Flag.PRIVILEGED: (
        Cause.PRIVILEGED_BYTES,
        "a process gained privilege, so its bytes are not kept for this caller",
    ),
    Flag.MASKED: (Cause.REDACTED, "bytes were withheld, since a mask would not cover a secret"),
}
_DOUBTFUL = NO_BYTES | Flag.UNCERTAIN
_data, _flags = attrgetter("data"), attrgetter("flags")
_ARGUMENTS, _WRITE, _TLS = int(Kind.ARGUMENTS), int(Kind.WRITE), int(Kind.TLS_READ)


class Run:
    def __init__(self, bundle: BundleReader, follow: Follow | None = None) -> None:
        """`follow` picks the files whose bytes are traced to wherever they go."""
        self.bundle, self.manifest, self.batches = bundle, bundle.manifest, Batches(bundle)
        self.workspace = raw(self.manifest.assignment.workspace)
        self.processes = Processes(self.manifest.assignment.hosted)
        self.files = Files()
        self.connections = Connections()
        self.gaps = Gaps()
        self.actions: list[Action] = []
        self.copies: list[tuple[Copy, Process, Node]] = []
        self.copied_paths: dict[int, tuple[bytes, bytes]] = {}
        """The names that each copy's source and target had then, in a run with nonces."""
        self.sightings: list[Sighting] = []
        """Of nonces, as of the last `summarise`."""
        self.listeners: list[WriteListener] = []
        self.versions, self.traffic = FileVersions(self), Traffic(self)
        self.followed = FollowedFiles(self, follow)
        self.now = Moment(0, self.manifest.started)
        self.losses: list[Loss] = []
        self.is_closed = False
        self._sighted: dict[tuple[object, ...], Sighting] = {}
        nonces = self.manifest.assignment.nonces
        self._finder = NonceFinder(nonces) if nonces else None
        self._batch = 0
        self._sessions: dict[FileId, set[int]] = {}
        """The batches that have each TLS session's bytes."""
        self._handlers: dict[type, Callable[[Any, Process], None]] = {
            Exec: self._exec,
            Open: self._open,
            Name: self._name,
            Socket: self._socket,
            Copy: self._copy,
            RouteEvent: self._route,
        }
        for entry in bundle.survey("before"):
            self.files.seed(entry)

    @classmethod
    def of(cls, bundle: BundleReader) -> "Run":
        return cls(bundle).read().close()

    def read(self, progress: Progress = silent, until: int = END) -> Self:
        """Take in the events that are new, up to the one numbered `until`."""
        for item in self.batches.fresh(joins=until == END):
            if isinstance(item, Batch) and item.events and item.events[-1].seq >= until:
                self.feed(Batch(item.number, [e for e in item.events if e.seq <= until]))
                break
            self.feed(item)
            if isinstance(item, Batch):
                progress("reading the record", item.number + 1, self.batches.count)
        return self

    def summarise(self) -> Self:
        """Bring up to date what is derived from many events at once."""
        self.traffic.summarise()
        self.sightings = [*self._sighted.values(), *sightings_in_copies(self)]
        return self

    def close(self) -> Self:
        self.is_closed, self.versions = True, FileVersions(self)  # which now sees the last survey
        self.traffic.close()
        note_ending(self)
        return self.summarise()

    @property
    def lacks_events(self) -> bool:
        """Whether something may have happened that the record does not mention."""
        return any(gap.hides_events for gap in self.gaps)

    def feed(self, item: Batch | Loss) -> None:
        if isinstance(item, Loss):
            self.losses.append(item)
            interval = (item.since, item.until)
            reason = f"events were lost: {item.reason}"
            self.gaps.add(Gap(Cause.EVENTS_LOST, reason, interval=interval, count=item.count))
            return
        self._batch = item.number
        # Between two other events, transfers change nothing that they depend on. So they are
        # handled a stream at a time, which is what makes a million small writes quick.
        streams: dict[tuple[int, int, bytes, int], list[Transfer]] = {}
        for event in item.events:
            if type(event) is Transfer:
                key = (event[0], event[2], event[7], event[11])  # kind, pid, file, fd
                if key in streams:
                    streams[key].append(event)
                else:
                    streams[key] = [event]
                continue
            if streams:
                self._transfers(streams.values())
                streams = {}
            self._apply(event)
        self._transfers(streams.values())
        if item.events:
            self.now = Moment(item.events[-1].seq, item.events[-1].time)
        self.followed.feed(item)

    def apart(self, node: Node, pieces: list[Transfer]) -> list[Transfer]:
        """One process's writes, each as its own event even if they were read as `JOINED`."""
        if not any(piece.flags & JOINED for piece in pieces):
            return pieces
        own = {(piece.kind, piece.pid, piece.fd) for piece in pieces}
        events = self.versions.events(node, pieces[0].seq, pieces[-1].seq)
        return [e for e in events if type(e) is Transfer and (e.kind, e.pid, e.fd) in own]

    def batches_of(self, files: Iterable[FileId]) -> Iterator[Batch]:
        """Again, and with their writes joined: those that have bytes of the files or sessions."""
        numbers: set[int] = set()
        for file in files:
            numbers.update(*(node.batches for node in self.files.nodes.get(file, ())))
            numbers.update(self._sessions.get(file, ()))
        return (self.batches.again(number, joins=True) for number in sorted(numbers))

    def _apply(self, event: Event) -> None:
        if type(event) is Task:
            (self.processes.fork if event.kind == Kind.FORK else self.processes.exit)(event)
            return
        process = self.processes.of(event.pid, Moment(event.seq, event.time))
        if event.flags & Flag.PATH_CUT and not isinstance(event, Transfer):
            reason, when = "a path is longer than PATH_MAX", (event.entered, event.time)
            end = b"..." + event.strings[0][-200:]
            self.gaps.add(Gap(Cause.LONG_PATH, reason, end, interval=when, seq=event.seq))
        self._handlers[type(event)](event, process)

    def _exec(self, event: Exec, process: Process) -> None:
        streams = [self.files.by_id.get(file) for file in (event.stdin, event.stdout, event.stderr)]
        if process is self.processes.command and not process.images:
            for node in filter(None, streams):
                node.inherited = True
        self.processes.exec(event, streams)

    def _open(self, event: Open, process: Process) -> None:
        self.files.open(event, process)

    def _name(self, event: Name, process: Process) -> None:
        operations.apply(event, process, self.files, self.gaps)

    def _socket(self, event: Socket, process: Process) -> None:
        node = self.files.node(event.file, Moment(event.seq, event.time))
        if connection := self.connections.note(event, process, node):
            unrecorded_io.handed_off(connection, self.gaps)
            if self.reaches_engine(connection):
                self.processes.asker = process

    def reaches_engine(self, connection: Connection) -> bool:
        """Through the run's own proxy, so that the work which it hands over is followed."""
        return connection.address == self.manifest.assignment.engine_socket

    def _copy(self, event: Copy, process: Process) -> None:
        at = Moment(event.seq, event.time)
        node, source = self.files.node(event.file, at), self.files.node(event.source, at)
        self._touch(node)
        self._touch(source)
        node.digest, node.routes = None, {Route(event.route).name.lower(), *(node.routes or ())}
        self.copies.append((event, process, node))
        if self._finder:
            self.copied_paths[event.seq] = (source.path, node.path)
        if self.files.is_lasting(node):
            self.files.writing(process, node, at).size += event.length
        elif node.connection:
            node.connection.sent += event.length

    def _route(self, event: RouteEvent, process: Process) -> None:
        if event.kind == Kind.BYPASS:
            unrecorded_io.bypass(event, process, self.files, self.gaps)
            return
        if event.route == Route.IPC and event.result >= 0:
            gap = Gap(Cause.MESSAGE_QUEUE, "bytes went to a message queue or to shared memory")
            gap.matters, gap.seq = False, event.seq
            self.gaps.add_bytes(gap, process, None, "write", Moment(event.seq, event.time))
        base, name = event.strings[:2]
        path = self.files.names.resolve(base, name, follow=True) if name else base
        target = event.target
        if event.flags & Flag.UNCERTAIN:  # the number is another pid namespace's
            meant = self.processes.known_to(process, target)
            target = meant.pid if meant else 0
        self.actions.append(
            Action(
                name=Route(event.route).name.lower(),
                process=process,
                at=Moment(event.seq, event.time),
                target_pid=target,
                target=self.processes.by_pid.get(target),
                value=event.value,
                path=path,
                error=max(-event.result, 0),
            )
        )

    def _transfers(self, streams: Iterable[list[Transfer]]) -> None:
        flows = []
        for pieces in streams:
            first = pieces[0]
            at = Moment(first.seq, first.time)
            process = self.processes.of(first.pid, at)
            if first.kind == _ARGUMENTS:
                self._arguments(process, pieces)
                continue
            if first.kind >= _TLS:
                self._sessions.setdefault(first.file, set()).add(self._batch)
                flows.append(Transfers(process, None, pieces))
                continue
            node = self.files.node(first.file, at)
            self._touch(node)
            if not node.is_regular:
                flows.append(Transfers(process, node, self.apart(node, pieces)))
            data = b"".join(map(_data, pieces))
            if any(flags & _DOUBTFUL for flags in set(map(_flags, pieces))):
                self._note_doubts(process, node, pieces)
            if first.kind == _WRITE:
                self._wrote(process, node, pieces, data)
            else:
                self.files.read(process, node, pieces)
            if self._finder and data:
                self._sight_in_stream(process, node, pieces, data)
        if flows:
            self.traffic.feed(flows)

    def _wrote(self, process: Process, node: Node, pieces: list[Transfer], data: bytes) -> None:
        if connection := node.connection:
            connection.sent += sum(piece.length for piece in pieces)
            if connection.family != "unix":
                connection.greeting += data[: _GREETING_SIZE - len(connection.greeting)]
        elif not stat.S_ISSOCK(node.mode):
            self.files.wrote(process, node, pieces, data)
        for listener in self.listeners:
            listener(process, node, pieces)

    def _touch(self, node: Node) -> None:
        if not node.batches or node.batches[-1] != self._batch:
            node.batches.append(self._batch)

    def _note_doubts(self, process: Process, node: Node, pieces: list[Transfer]) -> None:
        has_place = is_stored(node) or not node.is_regular  # files in /proc keep no position
        for piece in pieces:
            start = max(piece.position, 0) + piece.at
            span, when = (start, start + piece.length), (piece.entered, piece.time)
            gap = partial(Gap, matters=False, range=span, interval=when, seq=piece.seq)
            for flag, (cause, reason) in _WHY_MISSING.items():
                if piece.flags & flag and piece.length:
                    how: Direction = "write" if piece.kind == _WRITE else "read"
                    at = Moment(piece.seq, piece.time)
                    self.gaps.add_bytes(gap(cause, reason, node.path), process, node, how, at)
            if piece.flags & Flag.UNCERTAIN and piece.kind == _WRITE and piece.length and has_place:
                node.digest = None
                reason = "a descriptor or its position changed during a write"
                self.gaps.add(gap(Cause.UNKNOWN_POSITION, reason, node.path))

    def _arguments(self, process: Process, pieces: list[Transfer]) -> None:
        for piece in pieces:
            if (image := self.processes.arguments(piece)) is None:
                continue
            if not image.whole:
                reason = "the arguments of a program are incomplete"
                when = (piece.entered, piece.time)
                self.gaps.add(
                    Gap(Cause.ARGUMENTS_LOST, reason, image.path, interval=when, seq=image.at.seq)
                )
            self.sight(None, b"\0".join(image.argv), "exec", b"argv", process, image.at)
            self.sight(None, image.environment, "exec", b"environment", process, image.at)

    def sight(
        self,
        stream: object,
        data: bytes,
        how: Literal["read", "write", "exec"],
        place: bytes,
        process: Process,
        at: Moment,
        connection: Connection | None = None,
    ) -> None:
        """Look for nonces in bytes that belong to one event."""
        hits = self._finder.scan(stream, data) if self._finder else []
        for hit in hits:
            self._keep(Sighting(hit.nonce, hit.encoding, how, place, process, at, connection))

    def forget(self, stream: object) -> None:
        if self._finder:
            self._finder.forget(stream)

    def _keep(self, seen: Sighting) -> None:
        """Once for each call, though it shows both in a stream and in what that decodes to."""
        key = (seen.nonce, seen.encoding, seen.how, seen.place, seen.process, seen.at.time)
        decoded = (key[0], "gzip", *key[2:])
        if key not in self._sighted and not (seen.encoding == "plain" and decoded in self._sighted):
            self._sighted[key] = seen

    def _sight_in_stream(
        self, process: Process, node: Node, pieces: list[Transfer], data: bytes
    ) -> None:
        assert self._finder
        kind = pieces[0].kind
        hits = self._finder.scan((node, kind), data)
        remaining, piece, reached = iter(self.apart(node, pieces) if hits else ()), pieces[0], 0
        for hit in sorted(hits, key=attrgetter("end")):
            while reached < hit.end:
                piece = next(remaining)
                reached += len(piece.data)
            how: Literal["read", "write"] = "write" if kind == _WRITE else "read"
            at = Moment(piece.seq, piece.time)
            where = (node.connection, node)
            self._keep(Sighting(hit.nonce, hit.encoding, how, node.path, process, at, *where))
