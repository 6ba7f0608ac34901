"""A file's bytes at one moment, and how each range of them is known."""

import hashlib
import tempfile
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from enum import StrEnum

from onlooker.errors import BundleError
from onlooker.observed.entities import END

_IN_MEMORY = 8 << 20
_CHUNK = 1 << 20


class Origin(StrEnum):
    OBSERVED = "observed"
    DERIVED = "derived"
    """Copied inside the kernel from bytes that are known."""
    FROM_DISK = "from-disk"
    UNKNOWN = "unknown"
    HOLE = "hole"
    """Never written, so zeros."""


_STORED = frozenset({Origin.OBSERVED, Origin.DERIVED, Origin.FROM_DISK})


class Content:
    """Large contents spill to a temporary file. Unknown ranges read as zeros."""

    def __init__(self) -> None:
        self.size = 0
        self.size_known = True
        self._store = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._store.close)
        self._starts = [0]
        self._origins = [Origin.HOLE]

    @property
    def is_known(self) -> bool:
        return self.size_known and not self.ranges(Origin.UNKNOWN)

    def copy(self) -> "Content":
        copied = Content()
        self._store.seek(0)
        copied._store.write(self._store.read(self.size))
        copied.size, copied.size_known = self.size, self.size_known
        copied._starts, copied._origins = self._starts[:], self._origins[:]
        return copied

    def put(self, position: int, data: bytes, origin: Origin) -> None:
        if not 0 <= position < 1 << 63:
            raise BundleError(f"the evidence is malformed: no file has a byte {position:,}")
        if position > _IN_MEMORY:
            self._store.rollover()  # or a sparse file's hole would be filled in memory
        self._store.seek(position)
        self._store.write(data)
        self.mark(position, position + len(data), origin)

    def fill(self, position: int, data: bytes, origin: Origin) -> None:
        """Put in only those of the bytes that were unknown."""
        for start, end in self.ranges(Origin.UNKNOWN, position, position + len(data)):
            self.put(start, data[start - position : end - position], origin)

    def mark(self, start: int, end: int, origin: Origin) -> None:
        if start >= end:
            return
        starts, origins = self._starts, self._origins
        if start > self.size:
            self.mark(self.size, start, Origin.HOLE if self.size_known else Origin.UNKNOWN)
        if start == self.size:
            if origins[-1] is not origin:
                if starts[-1] == start:
                    del starts[-1], origins[-1]
                starts.append(start)
                origins.append(origin)
        else:
            first, last = bisect_left(starts, start), bisect_right(starts, end)
            pieces = [] if first and origins[first - 1] is origin else [(start, origin)]
            if end < self.size and origins[last - 1] is not origin:
                pieces.append((end, origins[last - 1]))
            starts[first:last] = [place for place, _ in pieces]
            origins[first:last] = [kind for _, kind in pieces]
        self.size = max(self.size, end)

    def resize(self, size: int) -> None:
        self.mark(self.size, size, Origin.HOLE if self.size_known else Origin.UNKNOWN)
        kept = max(bisect_left(self._starts, size), 1)
        del self._starts[kept:], self._origins[kept:]
        self.size, self.size_known = size, True

    def spans(self, start: int = 0, end: int = END) -> Iterator[tuple[int, int, Origin]]:
        end = min(end, self.size)
        index = bisect_right(self._starts, start) - 1
        while start < end:
            following = self._starts[index + 1] if index + 1 < len(self._starts) else end
            yield start, min(following, end), self._origins[index]
            start, index = following, index + 1

    def ranges(self, origin: Origin, start: int = 0, end: int = END) -> list[tuple[int, int]]:
        return [(low, high) for low, high, kind in self.spans(start, end) if kind is origin]

    def chunks(self, start: int = 0, end: int = END) -> Iterator[bytes]:
        for low, high, origin in self.spans(start, end):
            for position in range(low, high, _CHUNK):
                size = min(_CHUNK, high - position)
                if origin in _STORED:
                    self._store.seek(position)
                    yield self._store.read(size)
                else:
                    yield bytes(size)

    def read(self, start: int = 0, end: int = END) -> bytes:
        return b"".join(self.chunks(start, end))

    def sha256(self) -> bytes:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.digest()
