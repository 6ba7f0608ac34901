"""A stream's bytes as text to search, and beside it the text that its encodings hide."""

import re
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from onlooker.redaction.secrets import Secrets, masked

if TYPE_CHECKING:
    from zlib import _Decompress

_OVERLAP = 8192
_STEP = 1 << 20
_MAX_INFLATED = 256 << 20
_MAX_ATTEMPTS = 64
_MAX_DEPTH = 3
_GZIP = b"\x1f\x8b\x08"
_ZLIB = re.compile(rb"\x78[\x01\x5e\x9c\xda]")
_ARCHIVE = re.compile(
    rb"PK\x03\x04|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|7z\xbc\xaf|\x04\x22\x4d\x18|PACK\0\0\0"
)
_DELTA = re.compile(
    rb'"(?:text|partial_json|thinking|content|arguments|delta)": ?"([^"\\]*(?:\\.[^"\\]*)*)"'
)
_MAX_LINE = 1 << 16


class TextWindow(NamedTuple):
    data: bytes
    """With the end of the text before it, so that nothing falls between two."""
    offset: int
    is_encoded: bool
    """If so, its secrets cannot be masked in the stream itself."""

    @property
    def end(self) -> int:
        return self.offset + len(self.data)


class _Overlap:
    def __init__(self) -> None:
        self._tail = b""
        self.size = 0

    def advance(self, data: bytes, is_encoded: bool) -> TextWindow:
        text = TextWindow(self._tail + data, self.size - len(self._tail), is_encoded)
        self._tail, self.size = text.data[-_OVERLAP:], self.size + len(data)
        return text


class EncodingSearch:
    def __init__(self, depth: int = 0) -> None:
        self._depth = depth
        self._plain, self._streamed = _Overlap(), _Overlap()
        self._line = b""
        self._inflater: _Decompress | None = None
        self._inner: EncodingSearch | None = None
        self._inflated = 0
        self._is_opaque = False

    @property
    def is_opaque(self) -> bool:
        """Whether it is compressed in a way that is not searched, or past the limit."""
        return self._is_opaque or bool(self._inner and self._inner.is_opaque)

    def feed(self, data: bytes) -> Iterator[TextWindow]:
        text = self._plain.advance(data, self._depth > 0)
        yield text
        fresh = len(text.data) - len(data)
        at_start = text.offset == 0
        self._is_opaque |= at_start and bool(_ARCHIVE.match(text.data))
        if streamed := self._deltas(data):
            yield self._streamed.advance(streamed, True)
        if at_start and fresh < 2 and _ZLIB.match(text.data):
            self._inflater, data = zlib.decompressobj(), text.data
        for plain in self._inflate(data if self._inflater else text.data[max(fresh - 2, 0) :]):
            self._inner = self._inner or EncodingSearch(self._depth + 1)
            yield from self._inner.feed(plain)

    def _deltas(self, data: bytes) -> bytes:
        """A model's stream spreads one word over many events."""
        whole, _, rest = (self._line + data).rpartition(b"\n")
        self._line = rest[-_MAX_LINE:]
        whole = b"\n%b\n" % whole
        starts = sorted({*_lines_with(b'delta"', whole), *_lines_with(b"\ndata:", whole)})
        lines = (whole[start : whole.index(b"\n", start)] for start in starts)
        return b"".join(part for line in lines for part in _DELTA.findall(line))

    def _inflate(self, rest: bytes) -> Iterator[bytes]:
        for _ in range(_MAX_ATTEMPTS):
            if self._inflater is None:
                if (start := rest.find(_GZIP)) < 0:
                    return
                rest, self._inflater = rest[start:], zlib.decompressobj(wbits=31)
            inflater, pending = self._inflater, rest
            try:
                while not inflater.eof:
                    if self._inflated > _MAX_INFLATED or self._depth >= _MAX_DEPTH:
                        self._is_opaque = True
                        return
                    if not (plain := inflater.decompress(pending, _STEP)) and not inflater.eof:
                        return
                    pending, self._inflated = inflater.unconsumed_tail, self._inflated + len(plain)
                    yield plain
                rest = inflater.unused_data
            except zlib.error:
                rest = rest[1:]
            self._inflater = None
        self._is_opaque = True


def _lines_with(mark: bytes, text: bytes) -> Iterator[int]:
    """Where each starts. Most texts have few, so the others are never looked at."""
    at = text.find(mark)
    while at >= 0:
        yield text.rfind(b"\n", 0, at + 1) + 1
        at = text.find(mark, text.index(b"\n", at + 1))


def shown(data: bytes, secrets: Secrets) -> bytes | None:
    """The bytes with their secrets masked, or None if an encoding would still give one away."""
    layers, data = EncodingSearch(), secrets.mask(data)
    hides = any(text.is_encoded and reveals(text.data, secrets) for text in layers.feed(data))
    return None if hides or layers.is_opaque else data


def reveals(data: bytes, secrets: Secrets) -> bool:
    return masked(data, secrets.spans(data)) != data
