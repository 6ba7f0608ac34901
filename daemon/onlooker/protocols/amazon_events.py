"""Amazon's binary framing of an event stream, in which Bedrock sends a reply."""

import struct
from collections.abc import Iterator

from onlooker.protocols.limits import Undecodable, check_size
from onlooker.protocols.lines import ServerEvent

_PRELUDE = struct.Struct(">III")
"""The size of the frame, the size of its headers, and a checksum."""
_CHECKSUM = 4


class AmazonEvents:
    def __init__(self) -> None:
        self._unread = bytearray()

    def feed(self, data: bytes) -> Iterator[ServerEvent]:
        """Each payload tells its own kind, so the headers are skipped."""
        self._unread += data
        while len(self._unread) >= _PRELUDE.size:
            size, headers, _ = _PRELUDE.unpack_from(self._unread)
            check_size(size)
            if size < _PRELUDE.size + headers + _CHECKSUM:
                raise Undecodable("a frame of its event stream is shorter than its own headers")
            if len(self._unread) < size:
                return
            payload = bytes(self._unread[_PRELUDE.size + headers : size - _CHECKSUM])
            del self._unread[:size]
            yield ServerEvent(b"message", payload)
