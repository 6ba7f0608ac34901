"""One pass over everything that a bundle holds, as texts to search."""

import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from onlooker.bundle.events import Event, FileId, Open, Socket, Task, Transfer
from onlooker.bundle.frames import DiskEntry, Phase
from onlooker.bundle.layout import NO_BYTES, Flag, Kind
from onlooker.bundle.reader import BundleReader
from onlooker.protocols.connection import ConnectionDecoder
from onlooker.protocols.http import events as wire
from onlooker.protocols.limits import Budget
from onlooker.protocols.tls import Keyring
from onlooker.redaction.encoded_text import EncodingSearch, TextWindow

_OUTWARD = (Kind.WRITE, Kind.TLS_WRITE)
_MAX_PENDING = 4 << 20
ANYONE = 0


class StreamKey(NamedTuple):
    """What one process read from a file, or wrote to it. Also a kept file, or a decoded body."""

    file: FileId
    pid: int
    kind: int


def key_of(entry: DiskEntry) -> StreamKey:
    return StreamKey(b"blob %d" % (entry.blob or 0), ANYONE, 0)


def kept_files(bundle: BundleReader) -> Iterator[DiskEntry]:
    """All but the proxy's key log, which is never handed on."""
    phases: tuple[Phase, ...] = get_args(Phase)
    entries = (entry for phase in phases if phase != "keys" for entry in bundle.survey(phase))
    return iter({e.blob: e for e in entries if e.blob is not None and e.size}.values())


class TextExtractor:
    def __init__(self, key_log: bytes = b"", decodes: bool = True, by_process: bool = True) -> None:
        self._keys, self._budget = Keyring(key_log), Budget()
        self._decodes, self._by_process = decodes, by_process
        self._layers: dict[tuple[StreamKey, object], EncodingSearch] = {}
        self._pending: dict[tuple[StreamKey, object], list[bytes]] = {}
        self.sockets: set[FileId] = set()
        self._links: dict[tuple[FileId, int], ConnectionDecoder] = {}
        self._undecoded: set[FileId] = set()
        self._ends: dict[FileId, int] = {}
        self.scattered: set[FileId] = set()
        """Files that were not written from start to end."""

    def opaque(self) -> set[FileId]:
        """What may hold a secret in an encoding that could not be undone."""
        archives = {stream.file for (stream, _), layers in self._layers.items() if layers.is_opaque}
        broken = {file for (file, _), link in self._links.items() if link.problem}
        return archives | broken | self._undecoded

    def feed(self, events: Iterable[Event]) -> Iterator[tuple[StreamKey, TextWindow]]:
        names: set[bytes] = set()
        streams: dict[tuple[FileId, int, int], list[bytes]] = {}
        for event in events:
            if type(event) is Transfer and event.kind == Kind.TLS_SECRET:
                self._keys.add(event.data, bool(event.flags & Flag.MASKED))
            elif type(event) is Transfer:
                key = (event.file, event.pid if self._by_process else ANYONE, event.kind)
                streams.setdefault(key, []).append(event.data)
                if event.position >= 0 and event.kind == Kind.WRITE:
                    self._place(event)
                if self._decodes and (event.file in self.sockets or event.kind >= Kind.TLS_READ):
                    yield from self._decode(event)
            elif not isinstance(event, Task | Transfer):
                names.update(event.strings)
                if type(event) is Socket or (type(event) is Open and stat.S_ISSOCK(event.mode)):
                    self.sockets.add(event.file)
        self._pending |= {(StreamKey(*key), None): pieces for key, pieces in streams.items()}
        yield from self._flush()
        yield StreamKey(b"", ANYONE, 0), TextWindow(b"\0".join(names), 0, False)

    def feed_kept(
        self, entry: DiskEntry, pieces: Iterable[bytes]
    ) -> Iterator[tuple[StreamKey, TextWindow]]:
        stream, layers = key_of(entry), EncodingSearch()
        for piece in pieces:
            yield from ((stream, text) for text in layers.feed(piece))
        self._undecoded.update([stream.file] * layers.is_opaque)

    def _place(self, piece: Transfer) -> None:
        start = piece.position + piece.at
        if self._ends.get(piece.file, start) != start:
            self.scattered.add(piece.file)
        self._ends[piece.file] = start + piece.length

    def _decode(self, piece: Transfer) -> Iterator[tuple[StreamKey, TextWindow]]:
        is_tls = piece.kind >= Kind.TLS_READ
        key = (piece.file, piece.pid if is_tls else ANYONE)
        if key not in self._links:
            self._links[key] = ConnectionDecoder(self._budget, self._keys)
        link, size = self._links[key], 0
        if is_tls and not piece.length:  # the session is freed, and its address will be used again
            self._undecoded.update([piece.file] * bool(self._links.pop(key).problem))
        elif piece.flags & NO_BYTES and piece.length and link.protocols:
            link.hole("bytes are missing")
        elif not piece.flags & Flag.PEEK:
            for event in link.feed(piece.kind in _OUTWARD, piece.data):
                layer, data = _decoded(event)
                self._pending.setdefault((StreamKey(*key, 0), layer), []).append(data)
                if (size := size + len(data)) > _MAX_PENDING:
                    yield from self._flush()
                    size = 0

    def _flush(self) -> Iterator[tuple[StreamKey, TextWindow]]:
        pending, self._pending = self._pending, {}
        for (stream, layer), pieces in pending.items():
            if data := b"".join(pieces):
                if (stream, layer) not in self._layers:
                    self._layers[stream, layer] = EncodingSearch(depth=int(layer is not None))
                yield from ((stream, text) for text in self._layers[stream, layer].feed(data))


def _decoded(event: wire.Event) -> tuple[object, bytes]:
    if isinstance(event, wire.Request | wire.Response):
        lines = [event.target.encode("latin-1")] if isinstance(event, wire.Request) else []
        return "heads", b"\n".join([*lines, *event.header_lines.splitlines(), b""])
    if isinstance(event, wire.End):
        return (event.stream, event.asking), b""
    # Each message gets a line of its own, as the events of a stream have.
    return (event.stream, event.asking), event.data + b"\n" * isinstance(
        event, wire.WebSocketMessage
    )
