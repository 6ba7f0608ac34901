"""Where the bytes of the files that rules follow turn up, noted while the record goes by."""

import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, islice
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from onlooker.bundle.event_batches import Batch
from onlooker.bundle.events import Copy, Transfer
from onlooker.bundle.layout import Kind
from onlooker.bundle.seal import MASK
from onlooker.observed.entities import END, Connection, Image, Moment, Node, Process
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap
from onlooker.observed.nonces import NonceFinder
from onlooker.text import lossless, raw

if TYPE_CHECKING:
    from onlooker.observed.run import Run

_READ, _LEAVING = int(Kind.READ), frozenset(map(int, (Kind.WRITE, Kind.TLS_WRITE)))
_LARGEST = 1 << 20
_TOKENS_OF_A_FILE, _ALL_TOKENS, _TOKEN = 32, 1024, 64
_SETTING = re.compile(rb"""([\w.-]{1,80})["']?[ \t]{0,8}[=: ][ \t]{0,8}["']?([^\s"',;\0]{8,})""")
_SECRET_NAME = re.compile(rb"(?i)key|token|secret|pass|credential|auth")
_WORD = re.compile(rb"[A-Za-z0-9+_-]{16,}")

Follow = Callable[["Run"], Callable[[str], object]]
"""Gives the test for a path, once the run's home folder is known."""


class Trace(NamedTuple):
    """Bytes of a followed file, on their way out of a process."""

    source: bytes
    encoding: str
    process: Process
    at: Moment
    node: Node | None = None
    connection: Connection | None = None
    part: str = ""
    """`arguments` or `environment`, if a new program got them."""


@dataclass(eq=False)
class _Source:
    path: bytes
    since: int = END
    data: bytearray = field(default_factory=bytearray)


def tokens_in(data: bytes, is_environment: bool, room: int) -> list[bytes]:
    """Each value that is named as a secret, and `room` other parts that no chance would give."""
    lines = [line[:4096] for line in re.split(rb"[\0\r\n]+", data)[:4096]]
    settings = (found for line in lines for found in _SETTING.findall(line))
    tokens = [v for name, v in settings if _SECRET_NAME.search(name) and _is_odd(v, 16)]
    room += len(set(tokens))
    if not is_environment:
        tokens += [raw(mask) for mask in MASK.findall(lossless(data)) if mask.strip("*")]
        tokens += [word for line in lines for word in _WORD.findall(line) if _is_odd(word, 40)]
        tokens = tokens or [line.strip() for line in lines if len(line.strip()) >= 24]
    return list(dict.fromkeys(token[:_TOKEN] for token in tokens))[:room]


def _is_odd(value: bytes, long: int) -> bool:
    """It mixes letters and digits, or is `long`, and is no path or reference."""
    is_mixed = bool(re.search(rb"\d", value) and re.search(rb"[A-Za-z]", value))
    return (is_mixed or len(value) >= long) and len(set(value)) > 4 and value[:1] not in b"/$~"


class FollowedFiles:
    def __init__(self, run: "Run", follow: Follow | None) -> None:
        self._run, self._follow = run, follow
        self.traces: list[Trace] = []
        self.reads: dict[bytes, list[bytes]] = {}
        """For each followed file, the paths that it has had."""
        self._is_followed: Callable[[str], object] | None = None
        self._examined: dict[bytes, int] = {}
        self._sources: dict[Node, _Source] = {}
        self._paths: dict[bytes, bytes] = {}
        self._tokens: dict[str, str] = {}
        self._owners: dict[str, _Source] = {}
        self._finder: NonceFinder | None = None
        self._opened = self._changed = 0
        self._searched: set[Image] = set()
        self._plaintext: dict[int, list[bytes]] = {}

    def note_opened(self, seq: int, plaintext: bytes) -> None:
        """What that write held, under TLS."""
        if self._follow:
            self._plaintext.setdefault(seq, []).append(plaintext)

    def feed(self, item: Batch) -> None:
        """After the rest of the run has had it."""
        if self._follow is None:
            return
        self._find_sources(self._follow)
        read = {n.id: s for n, s in self._sources.items() if n.batches[-1:] == [item.number]}
        streams: dict[tuple[int, int, bytes], list[Transfer]] = {}
        grown: set[_Source] = set()
        opened, self._plaintext = self._plaintext, {}
        for event in item.events if read or self._finder else ():
            if type(event) is Transfer and event.data:
                if event.seq in opened:  # apart from the ciphertext, which would come between
                    plain = event._replace(data=b"".join(opened[event.seq]))
                    streams.setdefault((Kind.TLS_SECRET, event.pid, event.file), []).append(plain)
                elif event.kind in _LEAVING:
                    streams.setdefault((event.kind, event.pid, event.file), []).append(event)
                elif event.kind == _READ and (source := read.get(event.file)):
                    source.since = min(source.since, event.seq)
                    source.data += event.data[: _LARGEST - len(source.data)]
                    grown.add(source)
            elif type(event) is Copy and (source := read.get(event.source)):
                self._note(source, "copy", event)
                source.since = min(source.since, event.seq)
                grown.add(source)
        self._learn(sorted(grown, key=attrgetter("since")))
        if self._finder:
            for key, pieces in streams.items():
                self._search(key, pieces)
            self._search_programs(item.events[0].seq if item.events else END)

    def _find_sources(self, follow: Follow) -> None:
        command = self._run.processes.command
        if self._is_followed is None and command and command.images and command.images[0].argv:
            self._is_followed = follow(self._run)
        if (is_followed := self._is_followed) is None:
            return  # its home folder is not known yet
        files = self._run.files
        for change in files.changes[self._changed :]:
            origin = change.source if change.source and change.node.existed else None
            if origin and (
                origin in self._paths or is_followed(origin.decode("utf-8", "backslashreplace"))
            ):
                self._paths[change.path] = origin = self._paths.get(origin, origin)
                self.traces.append(Trace(origin, "link", change.process, change.at, change.node))
        for path in islice(reversed(files.openings), len(files.openings) - self._opened):
            if is_followed(path.decode("utf-8", "backslashreplace")):
                self._paths.setdefault(path, path)
        self._opened, self._changed = len(files.openings), len(files.changes)
        for path, origin in self._paths.items():
            for opening in files.openings.get(path, [])[self._examined.get(path, 0) :]:
                node = opening.node
                if node and node.is_regular and node.existed and node not in self._sources:
                    self._sources[node] = _Source(origin)
                    self.reads.setdefault(origin, []).append(path)
            self._examined[path] = len(files.openings.get(path, ()))

    def _learn(self, sources: list[_Source]) -> None:
        known = len(self._tokens)
        for source in sources:
            data = bytes(source.data) or self._surveyed(source)
            room = 1 if len(self._tokens) > _ALL_TOKENS / 4 else _TOKENS_OF_A_FILE
            for token in map(lossless, tokens_in(data, source.path.startswith(b"/proc/"), room)):
                name = f"{id(source)} {token}"
                if len(self._tokens) >= _ALL_TOKENS and name not in self._tokens:
                    reason = "more secrets were read than can be followed"
                    self._run.gaps.add(Gap(Cause.TOO_MANY_SECRETS, reason, source.path))
                elif token not in (self._run.manifest.assignment.brief or ""):
                    self._tokens[name], self._owners[name] = token, source
        if len(self._tokens) > known:
            self._finder = NonceFinder(self._tokens)

    def _surveyed(self, source: _Source) -> bytes:
        """What was copied inside the kernel was never read, but the survey may have it."""
        node = self._run.files.names.held(source.path, 0)
        if not node or not node.base or node.base.blob is None:
            return b""
        size = min(node.base.size, _LARGEST)
        return b"".join(self._run.bundle.blob(node.base.blob, size))

    def _search(self, key: object, pieces: list[Transfer]) -> None:
        assert self._finder
        hits = self._finder.scan(key, b"".join(piece.data for piece in pieces))
        if hits and (node := self._run.files.node_at(pieces[0].file, pieces[0].seq)):
            pieces = self._run.apart(node, pieces)
        ends = list(accumulate(len(piece.data) for piece in pieces)) if hits else []
        for hit in hits:
            piece = pieces[min(bisect_left(ends, hit.end), len(pieces) - 1)]
            if self._owners[hit.nonce].since < piece.seq:
                self._note(self._owners[hit.nonce], hit.encoding, piece)

    def _search_programs(self, since: int) -> None:
        assert self._finder
        processes = self._run.processes
        given = processes.all[0].images[0].environment if processes.all[0].images else b""
        for process in processes.all:
            for image in process.images if not process.ended or process.ended.seq >= since else ():
                if not image.argv or image in self._searched:
                    continue
                self._searched.add(image)
                parts = {"arguments": b"\0".join(image.argv), "environment": image.environment}
                for part, data in parts.items():
                    for hit in self._finder.scan(None, data):
                        source = self._owners[hit.nonce]
                        is_inherited = part == "environment" and self._tokens[
                            hit.nonce
                        ] in lossless(given)
                        if source.since < image.at.seq and not is_inherited:
                            trace = Trace(source.path, hit.encoding, process, image.at, part=part)
                            self.traces.append(trace)

    def _note(self, source: _Source, encoding: str, event: Transfer | Copy) -> None:
        at = Moment(event.seq, event.time)
        process, node = self._run.processes.of(event.pid, at), None
        if event.kind == Kind.TLS_WRITE:
            made = (c for c in reversed(self._run.connections.all) if c.process is process)
            connection = next((c for c in made if c.at.seq < at.seq and not c.datagram), None)
        else:
            node = self._run.files.node_at(event.file, event.seq)
            connection = node.connection if node else None
        self.traces.append(Trace(source.path, encoding, process, at, node, connection))
