"""Ring bytes to events. The ring puts eight bytes before each record and pads it to eight."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from onlooker.bundle import events
from onlooker.bundle.events import Event, Transfer
from onlooker.bundle.layout import NOT_PAYLOADS, RECORDS, Fields, Flag, Kind, Unpack, unpacker
from onlooker.errors import BundleError

_PREAMBLE = struct.Struct("<I4xH")
_MAX_RECORD = 1 << 16
_SHAPES: dict[tuple[str, Any], range | tuple[Kind, ...]] = {
    ("task_record", events.Task): (Kind.FORK, Kind.EXIT),
    ("exec_record", events.Exec): (Kind.EXEC,),
    ("file_record", events.Open): (Kind.OPEN, Kind.FILE),
    ("copy_record", events.Copy): (Kind.COPY,),
    ("socket_record", events.Socket): range(Kind.SOCKET, Kind.SENDTO + 1),
    ("name_record", events.Name): range(Kind.RENAME, Kind.MMAP + 1),
    ("route_record", events.RouteEvent): (Kind.BYPASS, Kind.ACTION),
}
_TRANSFERS = frozenset(
    map(int, (Kind.READ, Kind.WRITE, Kind.ARGUMENTS, *range(Kind.TLS_READ, Kind.TLS_SECRET + 1)))
)
_NO_STRINGS = [b""] * 4
JOINED = 1 << 16
"""Beyond a record's own flags: this stands for several writes, one right after the other."""
_WRITE, _SMALL, _WORTH_JOINING = int(Kind.WRITE), 2048, 8
_OF_A_WRITE = struct.Struct("<I4x12s20x16sqI4x8s")
"""Its size, who made it with which flags, the file, `position`, `at`, and `fd` with `slack`."""


@dataclass(slots=True)
class _Series:
    """Writes that fill one file in order."""

    same: tuple[bytes, int, bytes]
    end: int
    pieces: list[bytes]
    places: list[tuple[int, int]]
    """Each one's offset and number."""


class Decoder:
    def __init__(self, records: Mapping[str, Fields] = RECORDS) -> None:
        self._transfer = unpacker("io_record", records["io_record"])
        self._can_join = list(map(list, records["io_record"])) == RECORDS["io_record"]
        self._others: dict[int, tuple[Any, Unpack, int]] = {
            int(kind): (shape, *unpacker(name, records[name]))
            for (name, shape), kinds in _SHAPES.items()
            for kind in kinds
        }

    def decode(self, data: bytes, seq: int, joins: bool = False) -> tuple[list[Event], int]:
        """The whole records in `data`, numbered from `seq`, and how many bytes are left over.

        With `joins`, a series of small writes becomes three: its first, its last, and one that is
        `JOINED` from all those between.
        """
        decoded: list[Event] = []
        append, new, preamble = decoded.append, tuple.__new__, _PREAMBLE.unpack_from
        unpack_transfer, transfer_size = self._transfer
        offset, limit = 0, len(data)
        next_try = 0 if joins and self._can_join else limit
        try:
            while offset + _PREAMBLE.size <= limit:
                size, kind = preamble(data, offset)
                start = offset + 8
                end = start + size
                following = (end + 7) & ~7
                if following > limit:
                    if size > _MAX_RECORD:
                        raise KeyError(kind)
                    break
                if kind in _TRANSFERS:
                    if offset >= next_try and kind == _WRITE and size < _SMALL:
                        first, (offset, seq) = seq, self._join(data, offset, seq, decoded)
                        next_try = offset + 4 * _SMALL * (seq - first < _WORTH_JOINING)
                        continue
                    tail = (seq, data[start + transfer_size : end])
                    append(new(Transfer, unpack_transfer(data, start) + tail))
                else:
                    shape, unpack, fixed = self._others[kind]
                    strings = data[start + fixed : end].split(b"\0") + _NO_STRINGS
                    append(new(shape, (*unpack(data, start), seq, strings)))
                seq += 1
                offset = following
        except (KeyError, struct.error):
            raise BundleError(f"record {seq} of the evidence is malformed") from None
        return decoded, limit - offset

    def _join(self, data: bytes, offset: int, seq: int, decoded: list[Event]) -> tuple[int, int]:
        """Take records for as long as each continues its file. Returns where that ends."""
        unpack, head, limit = _OF_A_WRITE.unpack_from, _OF_A_WRITE.size, len(data)
        found: dict[bytes, _Series] = {}
        while offset + head <= limit:
            size, who, file, position, at, rest = unpack(data, offset)
            end = offset + 8 + size
            if (following := (end + 7) & ~7) > limit or end < offset + head:
                break
            if (series := found.get(file)) is None:
                first = self._write_at(data, offset, seq)
                is_plain = not (first.flags & ~Flag.APPEND or first.slack or at)
                if first.kind != _WRITE or position < 0 or not is_plain:
                    break
                series = found[file] = _Series((who, at, rest), position, [], [])
            elif series.end != position or series.same != (who, at, rest):
                break
            series.end += end - offset - head
            series.pieces.append(data[offset + head : end])
            series.places.append((offset, seq))
            offset, seq = following, seq + 1
        writes = []
        for series in found.values():
            own = [self._write_at(data, *at) for at in series.places[:2] + series.places[2:][-1:]]
            if len(series.places) > 3:
                body, flags = b"".join(series.pieces[1:-1]), own[1].flags | JOINED
                own[1] = own[1]._replace(flags=flags, result=len(body), length=len(body), data=body)
            writes += own
        decoded += sorted(writes, key=attrgetter("seq"))
        return offset, seq

    def _write_at(self, data: bytes, offset: int, seq: int) -> Transfer:
        (unpack, fixed), start = self._transfer, offset + 8
        end = start + _PREAMBLE.unpack_from(data, offset)[0]
        return Transfer._make((*unpack(data, start), seq, data[start + fixed : end]))


def is_call(event: Event) -> bool:
    """Whether a record stands for something that happened, and does not just describe it."""
    if isinstance(event, Transfer):
        ends_session = event.kind >= Kind.TLS_READ and not event.length
        return event.at == 0 and event.kind not in NOT_PAYLOADS and not ends_session
    return event.kind not in (Kind.FILE, Kind.SOCKET)
