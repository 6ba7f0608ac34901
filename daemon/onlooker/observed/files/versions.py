"""Rebuilding content from the record, on demand, by replaying one file's events."""

import heapq
import stat
from bisect import insort
from collections import OrderedDict, deque
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from onlooker.bundle.events import Copy, Transfer
from onlooker.bundle.frames import DiskEntry
from onlooker.bundle.layout import NO_BYTES, Flag, Kind, Route
from onlooker.observed.entities import END, Edit, Node, Opening, between
from onlooker.observed.files.concurrent_writes import Placer
from onlooker.observed.files.content import Content, Origin
from onlooker.text import lossless, raw

if TYPE_CHECKING:
    from onlooker.observed.run import Run

_MAX_COPY_DEPTH = 48
_CACHED_SOURCES = 4
_CHUNK = 1 << 20
_VERSIONS_APART, _CHECKPOINT_BYTES = 8, 32 << 20
_seq = attrgetter("seq")


class _Checkpoint(NamedTuple):
    """A replay just before one event, so that a file that only grows is not replayed whole."""

    seq: int
    placer: Placer


class FileVersions:
    def __init__(self, run: "Run") -> None:
        self._run = run
        self._bundle = run.bundle
        self._sources: OrderedDict[tuple[Node, int], Content] = OrderedDict()
        self._pipe_offsets: dict[Node, dict[int, int]] = {}
        self._under_way: list[Node] = []
        self._checkpoints: dict[Node, list[_Checkpoint]] = {}
        self._room = _CHECKPOINT_BYTES

    @cached_property
    def disk(self) -> dict[bytes, DiskEntry]:
        """What had changed in the workspace when the run ended."""
        return {entry.path: entry for entry in self._bundle.survey("after")}

    @cached_property
    def _saved(self) -> dict[bytes, DiskEntry]:
        """A run with a check also has the earlier content of files that the survey only listed."""
        return {entry.path: entry for entry in self._bundle.survey("check")}

    def events(
        self, node: Node, since: int = 0, until: int = END, joins: bool = False
    ) -> Iterator[Transfer | Copy]:
        """With `joins`, a series of writes may come as the decoder joins it."""
        since, until = max(since, node.seen.seq), min(until, node.replaced - 1)
        batches, file = self._run.batches, node.id or b""
        for number in batches.spanning(node.batches, since, until):
            events = batches.touching(number, file, joins=True)
            if not events or events[-1].seq < since or events[0].seq > until:
                continue
            if not joins or events[0].seq < since or events[-1].seq > until:
                events = batches.touching(number, file)
            yield from between(events, since - 1, until + 1, "seq")

    def content(self, node: Node, until: int = END, use_disk: bool = True) -> Content:
        """A file as it was after the event `until`. Its last version may borrow from the disk."""
        content = self._replay(node, until)
        later = (c for c in reversed(node.changes) if c.kind == "write" and c.last > until)
        if use_disk and not content.is_known and not any(later) and (entry := self.on_disk(node)):
            self._borrow(content, entry)
        return content

    def on_disk(self, node: Node) -> DiskEntry | None:
        entry = self.disk.get(node.path) if node.names else None
        return entry if entry and stat.S_ISREG(entry.mode) else None

    def kept(self, entry: DiskEntry) -> Content:
        """The content that a survey found."""
        content = Content()
        content.mark(0, entry.size, Origin.UNKNOWN)
        self._borrow(content, entry)
        return content

    def read_through(self, opening: Opening) -> Content:
        """What was read through one descriptor, each byte in its place."""
        content = Content()
        content.mark(0, opening.size, Origin.UNKNOWN)
        for event in (
            self.events(opening.node, opening.at.seq, opening.last) if opening.node else ()
        ):
            if not isinstance(event, Transfer) or event.kind != Kind.READ or event.result < 0:
                continue
            if (event.pid, event.fd) != (opening.process.pid, opening.fd):
                continue
            start = event.position + event.at if event.position >= 0 else content.size
            content.mark(content.size, start, Origin.UNKNOWN)
            if event.flags & NO_BYTES:
                content.mark(start, start + event.length, Origin.UNKNOWN)
            elif event.result:
                content.put(start, event.data, Origin.OBSERVED)
            elif start < content.size:
                content.resize(start)  # the end of the file, sooner than its size said
        return content

    def stream(self, node: Node, kind: Kind, since: int = 0, until: int = END) -> Content:
        """All that was written to a pipe, socket or terminal, or read from it, in ring order."""
        content = Content()
        for event in self.events(node, since, until, joins=True):
            if isinstance(event, Copy):
                if kind == Kind.WRITE and event.file == node.id:
                    self._copy(content, content.size, event)
            elif event.kind != kind or event.flags & Flag.PEEK:
                continue
            elif event.flags & NO_BYTES:
                content.mark(content.size, content.size + event.length, Origin.UNKNOWN)
            else:
                content.put(content.size, event.data, Origin.OBSERVED)
        return content

    def copied(self, copy: Copy) -> Content:
        content = Content()
        self._copy(content, 0, copy)
        return content

    def _replay(self, node: Node, until: int, joins: bool = True) -> Content:
        since, placer = self._starting_point(node, until, joins)
        content, edits = placer.content, list(between(node.edits, since - 1, until + 1, "seq"))
        if node.mappers and any(e.action == "forget" and e.seq <= until for e in node.edits):
            # A mapping can be written through for as long as its process lives.
            ends = ((min(p.ended.seq if p.ended else END, until), p) for p in set(node.mappers))
            edits += (Edit(end, 0, 0, mapper, "forget") for end, mapper in ends if end >= since)
            edits.sort(key=_seq)

        versions = islice(
            between(node.changes, since, until), _VERSIONS_APART, None, _VERSIONS_APART
        )
        stops = {change.at.seq for change in versions}
        for item in heapq.merge(self.events(node, since, until, joins), edits, key=_seq):
            if placer.overlaps_series(item.entered):  # which of its writes, only their times tell
                return self._replay(node, until, joins=False)
            if item.seq in stops:
                stops.remove(item.seq)
                self._save(node, item.seq, placer)
            if isinstance(item, Transfer):
                (placer.write if item.kind == Kind.WRITE else placer.read)(item)
            elif isinstance(item, Edit):
                placer.settle()
                _edit(content, item)
                if item.action == "resize":
                    placer.overlap(0, item.entered, item.time, item.start, END)
            elif isinstance(item, Copy) and item.file == node.id:
                self._copy(content, item.position, item)
                end = item.position + item.length
                placer.overlap(item.tid, item.entered, item.time, item.position, end)
        placer.settle()
        return content

    def _starting_point(self, node: Node, until: int, may_resume: bool) -> tuple[int, Placer]:
        """The first event that a replay needs, and the file as it was before that."""
        checkpoints = self._checkpoints.get(node, []) if may_resume else []
        saved = next(between(checkpoints, 0, until + 1, "seq", backwards=True), None)
        edits = between(node.edits, saved.seq - 1 if saved else 0, until + 1, "seq", backwards=True)
        if emptied := next((e for e in edits if e.action == "resize" and e.start == 0), None):
            return emptied.seq, Placer(Content())
        return (saved.seq, saved.placer.copy()) if saved else (0, Placer(self._base(node)))

    def _save(self, node: Node, seq: int, placer: Placer) -> None:
        """What a mapping or a copy gave may look different once more of the run is known."""
        if (
            placer.is_settled
            and placer.content.size < self._room
            and not (node.mappers or node.routes)
        ):
            self._room -= max(placer.content.size, 4096)
            insort(
                self._checkpoints.setdefault(node, []), _Checkpoint(seq, placer.copy()), key=_seq
            )

    def _base(self, node: Node) -> Content:
        if not node.existed:
            return Content()
        if node.base and node.first_size in (None, node.base.size):
            return self.kept(self._saved.get(node.base.path, node.base))
        content, assignment = Content(), self._run.manifest.assignment
        brief = raw(assignment.brief or "")
        if lossless(node.path) == assignment.brief_path and node.first_size == len(brief):
            content.put(0, brief, Origin.FROM_DISK)
            return content
        content.mark(0, node.first_size or 0, Origin.UNKNOWN)
        content.size_known = node.first_size is not None
        return content

    def _borrow(self, content: Content, entry: DiskEntry) -> None:
        if entry.blob is None:
            return
        if not content.size_known:
            content.resize(entry.size)
        for start, end in content.ranges(Origin.UNKNOWN, 0, entry.size):
            for piece in self._bundle.blob(entry.blob + start, end - start):
                content.put(start, piece, Origin.FROM_DISK)
                start += len(piece)

    def _copy(self, content: Content, position: int, copy: Copy) -> None:
        content.mark(position - copy.slack, position + copy.length, Origin.UNKNOWN)
        node = self._run.files.node_at(copy.source, copy.seq)
        doubtful = copy.slack or copy.flags & Flag.UNCERTAIN
        if node is None or doubtful or len(self._under_way) > _MAX_COPY_DEPTH:
            return
        source, offset = self._source(node, copy)
        for low, high, origin in source.spans(offset, offset + copy.length):
            if origin is Origin.HOLE:
                content.mark(position + low - offset, position + high - offset, origin)
            elif origin is not Origin.UNKNOWN:
                for start in range(low, high, _CHUNK):
                    data = source.read(start, min(start + _CHUNK, high))
                    content.put(position + start - offset, data, Origin.DERIVED)

    def _source(self, node: Node, copy: Copy) -> tuple[Content, int]:
        """What a copy read from, and where in it the copy began."""
        if node.is_regular:
            writes = (change for change in node.changes if change.kind == "write")
            version = max(
                (min(c.last, copy.seq - 1) for c in writes if c.at.seq < copy.seq), default=0
            )
            # A later read of an unchanged file tells its content just as well.
            until = (
                version if any(c.last >= copy.seq for c in node.changes) or node.mappers else END
            )
            key, offset = (node, until), copy.source_position
        elif stat.S_ISFIFO(node.mode) and not node.inherited and node not in self._under_way:
            key, offset = (node, END), self._offsets_in_pipe(node).get(copy.seq, END)
        else:
            return Content(), 0
        key = (key[0], min(key[1], self._run.now.seq))
        if key not in self._sources:
            self._under_way.append(node)
            try:
                regular = node.is_regular
                source = self._replay(*key) if regular else self.stream(node, Kind.WRITE)
            finally:
                self._under_way.pop()
            self._sources[key] = source
            if len(self._sources) > _CACHED_SOURCES:
                self._sources.popitem(last=False)
        return self._sources[key], offset

    def _offsets_in_pipe(self, node: Node) -> dict[int, int]:
        """For each copy out of a pipe, how much had been taken from it before. Nothing is
        known if two writers or two readers overlapped, or if someone outside the run could write.
        """
        if node not in self._pipe_offsets or self._run.now.seq not in self._pipe_offsets[node]:
            offsets, given, taken = {self._run.now.seq: END}, 0, 0
            lent: deque[tuple[int, Copy]] = deque()
            latest = {True: (0, 0), False: (0, 0)}
            for event in self.events(node) if not node.named else ():
                is_copy = isinstance(event, Copy)
                inward = event.file == node.id if is_copy else event.kind == Kind.WRITE
                tid, finished = latest[inward]
                if tid != event.tid and event.entered < finished:
                    offsets = {self._run.now.seq: END}
                    break
                latest[inward] = (event.tid, event.time)
                if inward:
                    given += event.length
                    lent += [(given, event)] if isinstance(event, Copy) else []
                    continue
                if is_copy and not any(self._source_changed(copy, event.seq) for _, copy in lent):
                    offsets[event.seq] = taken
                peeks = isinstance(event, Copy) and event.route == Route.TEE
                taken += 0 if peeks else event.length
                while lent and lent[0][0] <= taken:
                    lent.popleft()
            self._pipe_offsets[node] = offsets
        return self._pipe_offsets[node]

    def _source_changed(self, copy: Copy, until: int) -> bool:
        """A pipe holds a file's own pages, so a later write to the file alters what comes out."""
        source = self._run.files.node_at(copy.source, copy.seq)
        if source is None or not source.is_regular or not source.changes:
            return False
        return any(copy.seq < edit.seq <= until for edit in source.edits) or any(
            event.kind != Kind.READ and event.file == source.id
            for event in self.events(source, copy.seq, until)
        )


def _edit(content: Content, edit: Edit) -> None:
    if edit.action == "resize" or (edit.action == "extend" and edit.start > content.size):
        content.resize(edit.start)
    elif edit.action != "extend":
        origin = Origin.HOLE if edit.action == "zero" else Origin.UNKNOWN
        content.mark(edit.start, min(edit.end, content.size), origin)
        content.size_known &= edit.action != "scramble"
