"""A bundle's events, a frame at a time, and again on demand so that payloads can stay on disk."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from onlooker.bundle.decode import JOINED, Decoder
from onlooker.bundle.events import Copy, Event, FileId, Transfer
from onlooker.bundle.frames import FrameKind, Loss
from onlooker.bundle.reader import BundleReader

_CACHED_BATCHES = 8
_ROOM, _SMALL, _EVENT_SIZE = 64 << 20, 8 << 10, 600
_first_seq = attrgetter("first_seq")
_Grouped = tuple[dict[FileId, list[Transfer | Copy]], set[FileId]]
"""Events by their file, and the files that have a joined write."""


class Batch(NamedTuple):
    number: int
    events: list[Event]


class BatchPlace(NamedTuple):
    frame: int
    first_seq: int
    carried: int
    """How many bytes of its first record are in the batch before."""


@dataclass
class _Cursor:
    frame: int = 0
    number: int = 0
    seq: int = 1
    carry: bytes = b""


class Batches:
    def __init__(self, bundle: BundleReader, places: Iterable[BatchPlace] = ()) -> None:
        """With the `places` of an earlier reading, any batch can be read at once."""
        self.bundle, self.places = bundle, list(places)
        self.listeners: list[Callable[[Batch], None]] = []
        """Each is shown every fresh batch."""
        self._decoder = Decoder(bundle.manifest.records)
        self.count = sum(frame.kind == FrameKind.EVENTS for frame in bundle.frames)
        self._cursor, self._room = _Cursor(), _ROOM
        self._kept: dict[tuple[int, FileId], list[Transfer | Copy]] = {}
        self._by_file = lru_cache(_CACHED_BATCHES)(self._group_by_file)

    def __iter__(self) -> Iterator[Batch | Loss]:
        return self._read(_Cursor())

    def fresh(self, joins: bool = False) -> Iterator[Batch | Loss]:
        """What the evidence has gained since the last call. `joins` is the decoder's."""
        unread = self.bundle.frames[self._cursor.frame :]
        self.count = self._cursor.number + sum(each.kind == FrameKind.EVENTS for each in unread)
        for item in self._read(self._cursor, joins):
            if isinstance(item, Batch):
                for listener in self.listeners:
                    listener(item)
            yield item

    def _read(self, at: _Cursor, joins: bool = False) -> Iterator[Batch | Loss]:
        for frame in self.bundle.frames[at.frame :]:
            at.frame += 1
            if frame.kind == FrameKind.LOSS:
                yield self.bundle.loss(frame)
            elif frame.kind == FrameKind.EVENTS:
                if at.number == len(self.places):
                    self.places.append(BatchPlace(at.frame - 1, at.seq, len(at.carry)))
                data = at.carry + self.bundle.body(frame)
                events, left_over = self._decoder.decode(data, at.seq, joins)
                following = events[-1].seq + 1 if events else at.seq
                frame.check_density(following - at.seq)
                at.seq, at.carry = following, data[len(data) - left_over :]
                at.number += 1
                yield Batch(at.number - 1, events)

    def again(self, number: int, joins: bool = False, bytes_only: bool = False) -> Batch:
        """One that has been read once."""
        place, frames = self.places[number], self.bundle.frames
        data, carry, earlier = self.bundle.body(frames[place.frame]), b"", number
        while len(carry) < place.carried:
            earlier -= 1
            carry = self.bundle.body(frames[self.places[earlier].frame]) + carry
        data = carry[len(carry) - place.carried :] + data
        return Batch(number, self._decoder.decode(data, place.first_seq, joins, bytes_only)[0])

    def holding(self, seq: int) -> int:
        """The number of the batch that has that event, if any has."""
        return max(bisect_right(self.places, seq, key=_first_seq) - 1, 0)

    def spanning(self, numbers: list[int], since: int, until: int) -> list[int]:
        """Those of the sorted batch numbers that may hold events from `since` to `until`."""
        start = max(bisect_right(numbers, self.holding(since)) - 1, 0)
        return numbers[start : bisect_right(numbers, self.holding(until))]

    def touching(self, number: int, file: FileId, joins: bool = False) -> list[Transfer | Copy]:
        """The reads, writes and copies of one file, in a batch that has been read once."""
        if kept := self._kept.get((number, file)):
            return kept
        events, joined = self._by_file(number, True)
        if file in joined and not joins:
            events, _ = self._by_file(number, False)
        return events.get(file, [])

    def keep_small(self, batch: Batch) -> None:
        """A listener that spends memory, so that `touching` seldom has to read a batch again."""
        found, joined = _by_file(batch.events) if self._room > 0 else ({}, set())
        for file, events in found.items():
            size = sum(_EVENT_SIZE + len(e.data) if type(e) is Transfer else 0 for e in events)
            if size <= _SMALL and file not in joined:
                self._kept[batch.number, file], self._room = events, self._room - size

    def _group_by_file(self, number: int, joins: bool) -> _Grouped:
        return _by_file(self.again(number, joins, bytes_only=True).events)


def _by_file(events: list[Event]) -> _Grouped:
    found: dict[FileId, list[Transfer | Copy]] = {}
    joined = set()
    for event in events:
        if type(event) is Transfer:
            found.setdefault(event.file, []).append(event)
            if event.flags & JOINED:
                joined.add(event.file)
        elif type(event) is Copy:
            for file in {event.file, event.source}:
                found.setdefault(file, []).append(event)
    return found, joined
