"""What the index leaves in the bundle: most writes of a series, and bytes that no mask changes."""

import sqlite3
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from itertools import chain, takewhile
from operator import attrgetter
from typing import Any, NamedTuple

from onlooker.bundle.event_batches import Batches
from onlooker.bundle.events import Event, FileId, Transfer
from onlooker.bundle.layout import NOT_PAYLOADS

MAX_CONTENT = 2 << 20
ROOM = 256 << 20
INSERT_EVENT = "INSERT INTO events VALUES (?,?,?,?,?,?,?,?,?,?)"
EventRow = tuple[Any, ...]
Payload = tuple[int, bytes]
_way = attrgetter("file", "kind", "pid")


class SeriesRow(NamedTuple):
    first_id: int
    last_id: int
    first_seq: int
    last_seq: int
    since: float
    until: float
    process: int
    pid: int
    path: str


class Unlisted:
    def __init__(self, database: sqlite3.Connection, batches: Batches) -> None:
        self._database, self._batches = database, batches
        self._batch = lru_cache(4)(batches.again)
        self.writes = lru_cache(32)(self._writes)

    def series(self, test: str, *values: object) -> list[SeriesRow]:
        query = f"SELECT * FROM series WHERE {test} ORDER BY first_id"
        return list(map(SeriesRow._make, self._database.execute(query, values)))

    def around(self, seq: int) -> list[SeriesRow]:
        """Those that began before that event, and ended after it."""
        batch = self._batches.places[self._batches.holding(seq)] if self._batches.places else None
        test = "first_seq BETWEEN ? AND ? - 1 AND last_seq > ?"
        return self.series(test, batch.first_seq, seq, seq) if batch else []

    def _writes(self, series: SeriesRow) -> list[EventRow]:
        """The rows of those between its first and its last."""
        events = self._batch(self._batches.holding(series.first_seq)).events
        base, shift = events[0].seq, series.first_id - series.first_seq
        first, *others = events[series.first_seq - base : series.last_seq - base]
        assert type(first) is Transfer
        same = (series.pid, series.process, "write", series.path)
        started = self._batches.bundle.manifest.started
        return [
            (
                write.seq + shift,
                write.seq,
                round((write.time - started) / 1e9, 6),
                *same,
                write.length,
                None,
                f'{{"position": {write.position}}}',
            )
            for write in others
            if type(write) is Transfer and write.file == first.file
        ]

    def list_writes(self, chosen: Iterable[SeriesRow]) -> None:
        for series in chosen:
            self._database.executemany(INSERT_EVENT, self._writes(series))
            self._database.execute("DELETE FROM series WHERE first_id = ?", [series.first_id])

    def payloads(self, seqs: Iterable[int]) -> Iterator[bytes]:
        """The first bytes of each of those calls, as they may be shown."""
        withheld = self._withheld()
        masked = {seq for (seq,) in self._database.execute("SELECT seq FROM payloads")}
        for seq in seqs:
            if seq in masked:
                query = "SELECT data FROM payloads WHERE seq = ?"
                yield self._database.execute(query, [seq]).fetchone()[0]
                continue
            first = next(events := self._events_from(seq), None)
            if type(first) is not Transfer or not _is_shown(first, withheld) or first.at:
                yield b""
            elif len(first.data) >= first.result:
                yield first.data
            else:
                rest = (e for e in events if type(e) is Transfer and e.tid == first.tid)
                own = takewhile(attrgetter("at"), rest)
                yield next(calls(chain([first], own)), (seq, b""))[1]

    def list_payloads(self) -> None:
        withheld = self._withheld()
        batches = map(self._batches.again, range(len(self._batches.places)))
        events = (event for batch in batches for event in batch.events)
        pieces = (e for e in events if type(e) is Transfer and _is_shown(e, withheld))
        # Those that are there already have masks.
        self._database.executemany("INSERT OR IGNORE INTO payloads VALUES (?, ?)", calls(pieces))

    def _withheld(self) -> set[FileId]:
        return {file for (file,) in self._database.execute("SELECT file FROM withheld")}

    def _events_from(self, seq: int) -> Iterator[Event]:
        for number in range(self._batches.holding(seq), len(self._batches.places)):
            events, first = self._batch(number).events, self._batches.places[number].first_seq
            yield from map(events.__getitem__, range(max(seq - first, 0), len(events)))


def _is_shown(piece: Transfer, withheld: set[FileId]) -> bool:
    return piece.kind not in NOT_PAYLOADS and piece.file not in withheld


def calls(pieces: Iterable[Transfer], wanted: Container[int] | None = None) -> Iterator[Payload]:
    """Joins the pieces of each call. The more it has given, the less of a call it keeps.

    A call is kept up to its first piece that lacks bytes. With `wanted`, it is given only if that
    has the number of one of its pieces.
    """
    under_way: dict[int, list[Transfer]] = {}
    room = ROOM

    def ended(tid: int) -> Iterator[Payload]:
        nonlocal room
        own = under_way.pop(tid)
        if wanted is None or any(piece.seq in wanted for piece in own):
            most = MAX_CONTENT if room > ROOM / 2 else 64 << 10 if room > 0 else 256
            if data := b"".join([piece.data for piece in own])[:most]:
                room -= len(data)
                yield own[0].seq, data

    for piece in pieces:
        if own := under_way.get(piece.tid):
            last = own[-1]
            if _way(piece) != _way(last) or piece.at != last.at + len(last.data) or not piece.at:
                yield from ended(piece.tid)
        if piece.tid in under_way or not piece.at:
            under_way.setdefault(piece.tid, []).append(piece)
            reached = piece.at + len(piece.data)
            if reached >= min(piece.result, MAX_CONTENT) or len(piece.data) < piece.length:
                yield from ended(piece.tid)
    for tid in list(under_way):
        yield from ended(tid)
