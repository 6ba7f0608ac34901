"""Lines, and the server-sent events that are made of them."""

from collections.abc import Iterator
from typing import NamedTuple

from onlooker.protocols.limits import check_size

_BOM = b"\xef\xbb\xbf"


class Lines:
    def __init__(self) -> None:
        self._partial = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that end in `data`."""
        *whole, rest = data.split(b"\n")
        if whole and self._partial:
            check_size(len(self._partial) + len(whole[0]))
            self._partial += whole[0]
            whole[0], self._partial = bytes(self._partial), bytearray()
        self._partial += rest
        check_size(len(self._partial))
        return whole


class ServerEvent(NamedTuple):
    name: bytes
    data: bytes


class ServerEvents:
    def __init__(self) -> None:
        self._lines = Lines()
        self._name, self._size = b"", 0
        self._data: list[bytes] = []
        self._after_return = False
        self._first = True

    def feed(self, data: bytes) -> Iterator[ServerEvent]:
        if not data:
            return
        # A line may end in CR, LF or both, and a read may end between the two.
        rest = data.removeprefix(b"\n") if self._after_return else data
        self._after_return = data.endswith(b"\r")
        if b"\r" in rest:
            rest = rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        for line in self._lines.feed(rest):
            if self._first:
                line, self._first = line.removeprefix(_BOM), False
            if not line:
                if self._data:
                    yield ServerEvent(self._name or b"message", b"\n".join(self._data))
                self._name, self._data, self._size = b"", [], 0
                continue
            field, _, value = line.partition(b":")
            if field == b"data":
                self._size += len(line) + 64
                check_size(self._size)
                self._data.append(value.removeprefix(b" "))
            elif field == b"event":
                self._name = value.removeprefix(b" ")
