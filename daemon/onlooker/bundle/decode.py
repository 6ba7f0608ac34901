"""Ring bytes to events. The ring puts eight bytes before each record and pads it to eight."""

import struct
from collections.abc import Iterator, Mapping
from functools import cached_property
from operator import attrgetter
from typing import Any

from onlooker.bundle import events
from onlooker.bundle.events import Event, Transfer
from onlooker.bundle.layout import NOT_PAYLOADS, RECORDS, Fields, Kind, Unpack, unpacker
from onlooker.bundle.write_series import LIBRARY, SeriesFinder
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
_WRITE, _COPY = int(Kind.WRITE), int(Kind.COPY)
_WORTH_JOINING, _BETWEEN_TRIES = 8, 512


class Decoder:
    def __init__(self, records: Mapping[str, Fields] = RECORDS) -> None:
        self._transfer = unpacker("io_record", records["io_record"])
        is_current = list(map(list, records["io_record"])) == RECORDS["io_record"]
        self._can_join = is_current and LIBRARY.exists()
        self._others: dict[int, tuple[Any, Unpack, int]] = {
            int(kind): (shape, *unpacker(name, records[name]))
            for (name, shape), kinds in _SHAPES.items()
            for kind in kinds
        }

    def decode(
        self, data: bytes, seq: int, joins: bool = False, bytes_only: bool = False
    ) -> tuple[list[Event], int]:
        """The whole records in `data`, numbered from `seq`, and how many bytes are left over.

        With `joins`, a series of writes becomes three: its first, its last, and one that is
        `JOINED` from all those between. With `bytes_only`, only transfers and copies are given.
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
                    if offset >= next_try and kind == _WRITE:
                        longest, (reached, taken) = self._finder.find(data, offset)
                        if longest >= _WORTH_JOINING:
                            decoded += sorted(self._joined(data, seq), key=attrgetter("seq"))
                            offset, seq = reached, seq + taken
                            continue
                        next_try = max(reached, offset + _BETWEEN_TRIES)
                    tail = (seq, data[start + transfer_size : end])
                    append(new(Transfer, unpack_transfer(data, start) + tail))
                elif kind == _COPY or not bytes_only:
                    shape, unpack, fixed = self._others[kind]
                    strings = data[start + fixed : end].split(b"\0") + _NO_STRINGS
                    append(new(shape, (*unpack(data, start), seq, strings)))
                seq += 1
                offset = following
        except (KeyError, struct.error):
            raise BundleError(f"record {seq} of the evidence is malformed") from None
        return decoded, limit - offset

    @cached_property
    def _finder(self) -> SeriesFinder:
        return SeriesFinder()

    def _joined(self, data: bytes, seq: int) -> Iterator[Transfer]:
        for first, second, last, length, body in self._finder.found():
            places = (first, second, last)[:length]
            own = [self._write_at(data, offset, seq + number) for offset, number in places]
            if length > 3:
                flags = own[1].flags | JOINED
                own[1] = own[1]._replace(flags=flags, result=len(body), length=len(body), data=body)
            yield from own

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
