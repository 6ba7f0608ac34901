"""Putting writes in their places when several processes wrote to one file at once."""

from collections import deque
from dataclasses import dataclass, field

from onlooker.bundle.decode import JOINED
from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import NO_BYTES, Flag
from onlooker.observed.files.content import Content, Origin

_RECENT = 64
_PENDING = 2048


@dataclass(slots=True, eq=False)
class _Call:
    """A write whose position is known only to lie between two bounds."""

    lowest: int
    highest: int
    size: int
    pieces: list[Transfer] = field(default_factory=list)

    def data(self) -> bytes:
        return b"".join(piece.data for piece in self.pieces)


class Placer:
    def __init__(self, content: Content) -> None:
        self.content = content
        self._recent: deque[tuple[int, int, int, int]] = deque(maxlen=_RECENT)
        self._pending: dict[tuple[int, int], _Call] = {}
        self._reads: list[Transfer] = []
        self._is_in_series, self._series_ended = False, 0

    @property
    def is_settled(self) -> bool:
        return not self._pending

    def copy(self) -> "Placer":
        """Of one that is settled."""
        copied = Placer(self.content.copy())
        copied._recent, copied._series_ended = self._recent.copy(), self._series_ended
        return copied

    def overlaps_series(self, entered: int) -> bool:
        """Whether a call began before the end of writes that were placed as one."""
        return 0 < entered < self._series_ended

    def write(self, piece: Transfer) -> None:
        if self._is_in_series:
            self._series_ended = piece.time
        self._is_in_series = bool(piece.flags & JOINED)
        if not piece.length:
            return
        if piece.slack:
            key = (piece.tid, piece.entered)
            if key not in self._pending:
                if self._pending and len(self._pending) % _PENDING == 0 and self._tiles():
                    self.settle()
                lowest = piece.position - piece.slack
                self._pending[key] = _Call(lowest, piece.position, piece.result)
            self._pending[key].pieces.append(piece)
            return
        start = piece.position + piece.at
        self._put(start, piece)
        self.overlap(piece.tid, piece.entered, piece.time, start, start + piece.length)

    def overlap(self, tid: int, entered: int, time: int, start: int, end: int) -> None:
        """Of two calls that overlap in time and place, the record cannot say which won."""
        if self._recent and entered < self._recent[-1][1]:
            for other, finished, low, high in self._recent:
                if other != tid and entered < finished:
                    shared_end = min(end, high, self.content.size)
                    self.content.mark(max(start, low), shared_end, Origin.UNKNOWN)
        self._recent.append((tid, time, start, end))

    def read(self, piece: Transfer) -> None:
        """A read reveals bytes that were unknown, unless a write overlapped it."""
        if piece.slack or piece.flags & Flag.UNCERTAIN or piece.position < 0:
            return
        if self._recent and piece.entered < self._recent[-1][1]:
            return
        if self._pending:
            self._reads.append(piece)
        else:
            self.content.fill(piece.position + piece.at, piece.data, Origin.OBSERVED)

    def settle(self) -> None:
        """Fit the pending writes into the unwritten ranges, from the end backwards.

        Each write's own end is at or before the end that it saw, so the last place can belong
        only to a write that saw it. Where several could, the order is unknown.
        """
        if not self._pending:
            return
        waiting = sorted(self._pending.values(), key=lambda call: call.highest + call.size)
        able: list[_Call] = []
        doubtful: set[_Call] = set()
        for start, end in reversed(self._holes()):
            while start < end:
                while waiting and waiting[-1].highest + waiting[-1].size >= end:
                    able.append(waiting.pop())
                fitting = [call for call in able if max(call.lowest, start) <= end - call.size]
                if not fitting:
                    break
                chosen = max(fitting, key=lambda call: call.lowest)
                if len(fitting) > 1 and len({call.data() for call in fitting}) > 1:
                    doubtful.update(fitting)
                able.remove(chosen)
                end -= chosen.size
                self.content.mark(end, end + chosen.size, Origin.UNKNOWN)
                for piece in chosen.pieces if not doubtful else ():
                    self._put(end + piece.at, piece)
                doubtful.discard(chosen)
        for call in able + waiting:
            self.content.mark(call.lowest, call.highest + call.size, Origin.UNKNOWN)
        self._pending.clear()
        while self._reads:
            piece = self._reads.pop()
            self.content.fill(piece.position + piece.at, piece.data, Origin.OBSERVED)

    def _holes(self) -> list[tuple[int, int]]:
        calls = self._pending.values()
        end = max(call.highest + call.size for call in calls)
        self.content.mark(self.content.size, end, Origin.HOLE)
        return self.content.ranges(Origin.HOLE, min(call.lowest for call in calls), end)

    def _tiles(self) -> bool:
        calls = self._pending.values()
        whole = all(sum(piece.length for piece in call.pieces) == call.size for call in calls)
        room = sum(end - start for start, end in self._holes())
        return whole and room == sum(call.size for call in calls)

    def _put(self, start: int, piece: Transfer) -> None:
        if piece.flags & Flag.UNCERTAIN:
            self.content.mark(0, max(self.content.size, start + piece.length), Origin.UNKNOWN)
            self.content.size_known = False
        elif piece.flags & NO_BYTES:
            self.content.mark(start, start + piece.length, Origin.UNKNOWN)
        else:
            self.content.put(start, piece.data, Origin.OBSERVED)
