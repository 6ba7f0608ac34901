"""Where a 64-bit ELF file's functions are. Whatever is malformed has none."""

import os
import struct
from collections.abc import Iterable, Iterator

_HEADER = struct.Struct("<6s12xH20xQ12xH")
_SECTION = struct.Struct("<4xI8xQQQI20x")
_SYMBOL = struct.Struct("<IBxHQ8x")
_SYMBOL_TABLES = (11, 2)  # the dynamic one first, since it is small
_FUNCTION = 2
_MAX_TABLE = 64 << 20
_MAX_PLACES = 256
_MACHINES = {"x86_64": 62, "aarch64": 183}


def function_offsets(file: int, names: Iterable[str], machine: str) -> dict[str, int]:
    """The offset in the file of each of those functions that it defines."""
    try:
        magic, architecture, start, count = _HEADER.unpack(_part(file, 0, _HEADER.size))
        if (magic, architecture) != (b"\x7fELF\2\1", _MACHINES[machine]):
            return {}
        sections = list(_SECTION.iter_unpack(_part(file, start, count * _SECTION.size)))
        for kind in _SYMBOL_TABLES:
            table = next((section for section in sections if section[0] == kind), None)
            if table and (found := dict(_look_up(file, sections, table, list(names)))):
                return found
    except (OSError, OverflowError, IndexError, struct.error):
        pass
    return {}


def _part(file: int, start: int, size: int) -> bytes:
    """Not through a mapping: the file's owner could cut it short, and so crash the daemon."""
    return os.pread(file, min(size, _MAX_TABLE), start)


def _look_up(
    file: int, sections: list[tuple[int, ...]], table: tuple[int, ...], names: list[str]
) -> Iterator[tuple[str, int]]:
    """By searching the bytes, since Node has too many symbols to unpack one by one."""
    _, _, start, size, link = table
    strings, symbols = _part(file, *sections[link][2:4]), b""
    for name in names:
        # A name may be the end of a longer one, so each place that has it is tried.
        for at in _places(strings, name.encode() + b"\0"):
            symbols = symbols or _part(file, start, size)
            for place in _places(symbols, struct.pack("<I", at)):
                if place % _SYMBOL.size == 0:
                    _, info, index, address = _SYMBOL.unpack_from(symbols, place)
                    if info & 15 == _FUNCTION and 0 < index < len(sections):
                        yield name, address - sections[index][1] + sections[index][2]


def _places(data: bytes, needle: bytes) -> Iterator[int]:
    start = -1
    for _ in range(_MAX_PLACES):
        if (start := data.find(needle, start + 1)) < 0:
            return
        yield start
