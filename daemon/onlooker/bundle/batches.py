"""A bundle's events, a frame at a time, and again on demand so that payloads can stay on disk."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from onlooker.bundle.decode import Decoder
from onlooker.bundle.events import Copy, Event, FileId, Transfer
from onlooker.bundle.frames import FrameKind, Loss
from onlooker.bundle.reader import BundleReader, Frame

_CACHED_BATCHES = 8


class Batch(NamedTuple):
    number: int
    events: list[Event]


class _Place(NamedTuple):
    frame: Frame
    first_seq: int
    carried: int
    """How many bytes of its first record are in the frame before."""


@dataclass
class _Cursor:
    frame: int = 0
    number: int = 0
    seq: int = 1
    carry: bytes = b""


class Batches:
    def __init__(self, bundle: BundleReader) -> None:
        self.bundle = bundle
        self._decoder = Decoder(bundle.manifest.records)
        self.count = sum(frame.kind == FrameKind.EVENTS for frame in bundle.frames)
        self._places: list[_Place] = []
        self._cursor = _Cursor()
        self._by_file = lru_cache(_CACHED_BATCHES)(self._group_by_file)

    def __iter__(self) -> Iterator[Batch | Loss]:
        return self._read(_Cursor())

    def fresh(self, joins: bool = False) -> Iterator[Batch | Loss]:
        """What the evidence has gained since the last call. `joins` is the decoder's."""
        return self._read(self._cursor, joins)

    def _read(self, at: _Cursor, joins: bool = False) -> Iterator[Batch | Loss]:
        for frame in self.bundle.frames[at.frame :]:
            at.frame += 1
            if frame.kind == FrameKind.LOSS:
                yield self.bundle.loss(frame)
            elif frame.kind == FrameKind.EVENTS:
                if at.number == len(self._places):
                    self._places.append(_Place(frame, at.seq, len(at.carry)))
                data = at.carry + self.bundle.body(frame)
                events, left_over = self._decoder.decode(data, at.seq, joins)
                following = events[-1].seq + 1 if events else at.seq
                frame.check_density(following - at.seq)
                at.seq, at.carry = following, data[len(data) - left_over :]
                at.number += 1
                yield Batch(at.number - 1, events)

    def spanning(self, numbers: list[int], since: int, until: int) -> list[int]:
        """Those of the sorted batch numbers that may hold events from `since` to `until`."""

        def first_seq(number: int) -> int:
            return self._places[number].first_seq

        start = max(bisect_right(numbers, since, key=first_seq) - 1, 0)
        return numbers[start : bisect_right(numbers, until, key=first_seq)]

    def touching(self, number: int, file: FileId) -> list[Transfer | Copy]:
        """The reads, writes and copies of one file, in a batch that has been read once."""
        return self._by_file(number).get(file, [])

    def _group_by_file(self, number: int) -> dict[FileId, list[Transfer | Copy]]:
        place = self._places[number]
        data = self.bundle.body(place.frame)
        if place.carried:
            data = self.bundle.body(self._places[number - 1].frame)[-place.carried :] + data
        found: dict[FileId, list[Transfer | Copy]] = {}
        for event in self._decoder.decode(data, place.first_seq)[0]:
            if type(event) is Transfer:
                found.setdefault(event.file, []).append(event)
            elif type(event) is Copy:
                for file in {event.file, event.source}:
                    found.setdefault(file, []).append(event)
        return found
