"""Which connection a TLS library's session belongs to. The library does not say."""

from collections.abc import Iterator
from typing import NamedTuple

from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import Kind
from onlooker.observed.traffic.stream_reader import StreamReader

_MAX_WAITING = 1 << 14


class _Use(NamedTuple):
    reader: StreamReader
    time: int


class TlsSessions:
    """A session's first read follows its thread's last read of a socket. Its first write reaches
    the socket during the call, or else with the thread's next write, as in Node and asyncio.
    """

    def __init__(self) -> None:
        self._bound: dict[tuple[int, bytes], StreamReader] = {}
        self._taken: set[StreamReader] = set()
        self._last: dict[tuple[int, bool], _Use] = {}
        self._waiting: dict[int, list[Transfer]] = {}

    def used(
        self, reader: StreamReader, piece: Transfer
    ) -> Iterator[tuple[StreamReader, Transfer]]:
        """Note a transfer on a TLS connection. Yields the plaintext that waited for it."""
        outward = piece.kind == Kind.WRITE
        self._last[piece.tid, outward] = _Use(reader, piece.time)
        waiting = self._waiting.get(piece.tid)
        if outward and waiting and reader not in self._taken:
            session = waiting[0].file
            self._bind(waiting[0], reader)
            self._waiting[piece.tid] = [plain for plain in waiting if plain.file != session]
            yield from ((reader, plain) for plain in waiting if plain.file == session)

    def place(self, plain: Transfer) -> StreamReader | None:
        """None if it has to wait, or belongs to no connection in the record."""
        key, outward = (plain.pid, plain.file), plain.kind == Kind.TLS_WRITE
        if not plain.length:  # the session is freed, and its address will be used again
            self._bound.pop(key, None)
            waiting = self._waiting.get(plain.tid, [])
            waiting[:] = [other for other in waiting if other.file != plain.file]
            return None
        if key not in self._bound:
            use = self._last.get((plain.tid, outward))
            if use and use.reader not in self._taken and (not outward or use.time > plain.entered):
                self._bind(plain, use.reader)
            elif outward and len(waiting := self._waiting.setdefault(plain.tid, [])) < _MAX_WAITING:
                waiting.append(plain)
        return self._bound.get(key)

    def _bind(self, plain: Transfer, reader: StreamReader) -> None:
        self._bound[plain.pid, plain.file] = reader
        self._taken.add(reader)
