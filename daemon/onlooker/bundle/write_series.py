"""Series of writes that each fill one file in order. `write_series.c` finds them.

It is compiled on Linux only. Elsewhere each write is read by itself.
"""

import ctypes
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

LIBRARY = Path(__file__).with_name("libseries.so")
_MOST = 32
_STRETCH, _SERIES = struct.Struct("3q"), struct.Struct("9q")

Place = tuple[int, int]
"""A record's offset, and how many records of the stretch come before it."""


class Series(NamedTuple):
    first: Place
    second: Place
    last: Place
    length: int
    between: bytes
    """What the writes between the first and the last carried."""


class SeriesFinder:
    def __init__(self) -> None:
        self._find = ctypes.CDLL(str(LIBRARY)).find_series
        number, address = ctypes.c_int64, ctypes.c_char_p
        self._find.argtypes = (address, number, number, address, number, address)
        self._find.restype = number
        self._found = ctypes.create_string_buffer(_STRETCH.size + _MOST * _SERIES.size)
        self._bodies = ctypes.create_string_buffer(0)

    def find(self, data: bytes, offset: int) -> tuple[int, Place]:
        """Take records from `offset` for as long as each continues its file. Returns the length
        of the longest series among them, and where they end.
        """
        if len(self._bodies) < len(data):
            self._bodies = ctypes.create_string_buffer(2 * len(data))
        longest = self._find(data, offset, len(data), self._found, _MOST, self._bodies)
        end, taken, _ = _STRETCH.unpack_from(self._found)
        return longest, (end, taken)

    def found(self) -> Iterator[Series]:
        bodies = memoryview(self._bodies)
        for number in range(_STRETCH.unpack_from(self._found)[2]):
            fields = _SERIES.unpack_from(self._found, _STRETCH.size + number * _SERIES.size)
            length, start, end = fields[6:]
            yield Series(fields[:2], fields[2:4], fields[4:6], length, bytes(bodies[start:end]))
