"""Finding nonces in streams, across the borders of calls and under common encodings."""

import base64
import json
import zlib
from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote_from_bytes, quote_plus

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from onlooker.observed.entities import Moment, Sighting
from onlooker.observed.files.content import Origin
from onlooker.text import raw

if TYPE_CHECKING:
    from onlooker.observed.run import Run

if TYPE_CHECKING:
    from zlib import _Decompress

_GZIP = b"\x1f\x8b\x08"
_LINE_ENDS = b"\r\n"
# With these the library gives up skipping to a few "rare" bytes, which hex and base64 are full
# of, and uses its vector search.
_DECOYS = [bytes([200 + number]) * 40 for number in range(4)]
_INFLATED_STEP = 1 << 20
_INFLATED_LIMIT = 256 << 20
_GZIP_ATTEMPTS = 64


class Hit(NamedTuple):
    nonce: str
    encoding: str
    end: int
    """Where it ends in the bytes just given."""


def spellings(value: str) -> Iterator[tuple[str, bytes]]:
    data = raw(value)
    yield "plain", data
    yield "utf-16", value.encode("utf-16-le", "replace")[:-1]  # which fits either byte order
    yield "json", json.dumps(value)[1:-1].encode()
    yield "json", raw(json.dumps(value, ensure_ascii=False)[1:-1])
    yield "url", quote_from_bytes(data, safe="").encode()
    yield "url", quote_plus(data).encode()
    for case in "xX":
        yield "hex", "".join(f"{byte:02{case}}" for byte in data).encode()
        yield "url", "".join(f"%{byte:02{case}}" for byte in data).encode()
        yield "json", "".join(f"\\u{ord(letter):04{case}}" for letter in value).encode()
    for shift in range(3):
        # Leave out the characters at each end that the neighbouring bytes have a say in.
        whole = base64.b64encode(bytes(shift) + data)
        core = whole[(0, 2, 3)[shift] : (shift + len(data)) * 4 // 3]
        yield "base64", core
        yield "base64", core.translate(bytes.maketrans(b"+/", b"-_"))


class _Stream:
    __slots__ = ("edge", "inflated", "inflater", "inner_tail", "tail")

    def __init__(self) -> None:
        self.tail = self.inner_tail = self.edge = b""
        self.inflater: _Decompress | None = None
        self.inflated = 0


class NonceFinder:
    """Line ends are ignored, since base64 and hex tools wrap their output."""

    def __init__(self, nonces: Mapping[str, str]) -> None:
        found: dict[tuple[bytes, str], str] = {}
        for name, value in nonces.items():
            for encoding, needle in spellings(value):
                found.setdefault((needle.translate(None, _LINE_ENDS), name), encoding)
        self._labels = [(name, encoding) for (_, name), encoding in found.items()]
        needles = [needle for needle, _ in found]
        self._search = BytesAhoCorasick(needles).find_matches_as_indexes
        # Many times faster, but it finds only one of two that overlap.
        self._glance = BytesAhoCorasick(
            _DECOYS + needles, MatchKind.LeftmostFirst
        ).find_matches_as_indexes
        self._overlap = max(len(needle) for needle, _ in found) - 1
        self._streams: dict[Hashable, _Stream] = {}

    def scan(self, key: Hashable | None, data: bytes) -> list[Hit]:
        """The nonces that end in the next bytes of a stream, or in `data` alone if no key."""
        stream = self._streams.get(key) or _Stream()
        if key is not None:
            self._streams[key] = stream
        hits, stream.tail = self._find(stream.tail, data)
        if hits:
            places = _places(data, [hit.end for hit in hits])
            hits = [hit._replace(end=places[hit.end]) for hit in hits]
        if stream.inflater or _GZIP in data or _GZIP in stream.edge + data[:2]:
            hits += self._inflate(stream, data)
        stream.edge = (stream.edge + data[-2:])[-2:]
        return hits

    def forget(self, key: Hashable) -> None:
        self._streams.pop(key, None)

    def _find(self, tail: bytes, data: bytes) -> tuple[list[Hit], bytes]:
        text = tail + data.replace(b"\n", b"").replace(b"\r", b"")
        # Whatever the glance passed over overlaps something that it found.
        spans: list[list[int]] = []
        for _, start, end in self._glance(text):
            if not spans or spans[-1][1] < start - self._overlap:
                spans.append([max(start - self._overlap, 0), 0])
            spans[-1][1] = end + self._overlap
        hits = [
            Hit(*self._labels[index], low + end - len(tail))
            for low, high in spans
            for index, _, end in self._search(text[low:high], overlapping=True)
            if low + end > len(tail)
        ]
        return hits, text[-self._overlap :]

    def _inflate(self, stream: _Stream, data: bytes) -> list[Hit]:
        hits: list[Hit] = []
        rest = data if stream.inflater else stream.edge + data
        for _ in range(_GZIP_ATTEMPTS):
            if stream.inflater is None:
                start = rest.find(_GZIP)
                if start < 0:
                    break
                rest, stream.inflater = rest[start:], zlib.decompressobj(wbits=31)
            inflater, pending = stream.inflater, rest
            try:
                while stream.inflated < _INFLATED_LIMIT and not inflater.eof:
                    if not (plain := inflater.decompress(pending, _INFLATED_STEP)):
                        return hits
                    pending, stream.inflated = (
                        inflater.unconsumed_tail,
                        stream.inflated + len(plain),
                    )
                    inner, stream.inner_tail = self._find(stream.inner_tail, plain)
                    hits += (Hit(hit.nonce, "gzip", len(data)) for hit in inner)
                rest = inflater.unused_data
            except zlib.error:
                rest = rest[1:]
            stream.inflater = None
        return hits


def _places(data: bytes, ends: list[int]) -> dict[int, int]:
    """For offsets in the data without its line ends, the offsets in the data itself."""
    places, place, kept = {}, 0, 0
    for end in sorted(ends):
        while kept < end:
            start, place = place, place + end - kept
            kept = end - data.count(b"\n", start, place) - data.count(b"\r", start, place)
        places[end] = place
    return places


def sightings_in_copies(run: "Run") -> list[Sighting]:
    """The kernel copies these bytes unseen, so they are rebuilt from their source."""
    nonces = run.manifest.assignment.nonces
    if not nonces or not run.copies:
        return []
    finder, found = NonceFinder(nonces), list[Sighting]()
    for copy, process, node in run.copies:
        copied, at = run.versions.copied(copy), Moment(copy.seq, copy.time)
        source = run.files.node_at(copy.source, copy.seq)
        origin, target = run.copied_paths[copy.seq]
        chunks = (chunk for span in copied.ranges(Origin.DERIVED) for chunk in copied.chunks(*span))
        for nonce, encoding, _ in (hit for chunk in chunks for hit in finder.scan(node, chunk)):
            line = source.connection if source else None
            found += [
                Sighting(nonce, encoding, "read", origin, process, at, line, source),
                Sighting(nonce, encoding, "write", target, process, at, node.connection, node),
            ]
    return list(dict.fromkeys(found))
