"""The bytes that xxd, hexdump and od spell out in rows. An agent uses them to look at a file."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from onlooker.redaction.patterns import compiled

_GROUP = r"(?:[0-9a-fA-F]{2}){1,2}\b"
_TEXT_COLUMN = r"""(?:  +\|?(?:[^\\\r\n\0"]|\\["\\]){0,16})?"""
_ROW = compiled(
    rf"(?:[0-9a-f]{{8}}:((?: {_GROUP})+)|((?: {{1,2}}{_GROUP}){{4,}})){_TEXT_COLUMN}"
    r"|((?:   [!-~]){4,})"
)


class HexDump(NamedTuple):
    """All the rows in a text, joined."""

    data: bytes
    starts: list[int]
    """Of each row, in `data`."""
    rows: list[tuple[int, int]]
    """Where each is in the text."""

    def rows_of(self, start: int, end: int) -> list[tuple[int, int]]:
        return self.rows[bisect_right(self.starts, start) - 1 : bisect_right(self.starts, end - 1)]


def dumps_in(text: bytes) -> Iterator[HexDump]:
    """In both byte orders, since hexdump and `od -x` print little-endian words."""
    rows, straight, swapped = [], [], []
    for row in _ROW.finditer(text):
        rows.append(row.span())
        after_address, digits, letters = row.groups()
        groups = [
            bytes.fromhex(group.decode()) for group in (after_address or digits or b"").split()
        ]
        straight.append(letters[3::4] if letters else b"".join(groups))
        swapped.append(letters[3::4] if letters else b"".join(group[::-1] for group in groups))
    starts = list(accumulate(map(len, straight[:-1]), initial=0))
    for data in {b"".join(straight), b"".join(swapped)} - {b""}:
        yield HexDump(data, starts, rows)
