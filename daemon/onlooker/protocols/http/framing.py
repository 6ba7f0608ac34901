"""One direction of HTTP/1.1, cut into heads and bodies.

llhttp is given one head, or one body's chunks, at a time. It does not say where a message ended,
and cannot be told that a reply is to HEAD, or that an upgrade was declined.
"""

import re
from collections.abc import Mapping

from httptools import HttpParserError, HttpResponseParser

from onlooker.protocols.http.heads import malformed
from onlooker.protocols.limits import MAX_HEADERS, Undecodable

_BLANK_LINE = re.compile(rb"\n\r?\n")
_LAST_LINES = b"\r\n\r\n"
_REST_OF_LAST_LINES = re.compile(rb"\n?\r?\n")
_LENGTH = re.compile(r"[0-9]{1,20}")
_UNTIL_CLOSED = 1 << 64


class _Chunks:
    def __init__(self) -> None:
        self.is_complete = False
        self.problem: Undecodable | None = None
        self._pieces: list[bytes] = []
        self._parser = HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_spaces_after_chunk_size=True)
        self._parser.feed_data(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")

    def undo(self, data: bytes) -> bytes:
        """What came before a `problem` still counts."""
        try:
            self._parser.feed_data(data)
        except HttpParserError as error:
            self.problem = malformed(error)
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def on_body(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def on_message_complete(self) -> None:
        self.is_complete = True


class Framer:
    def __init__(self) -> None:
        self.unread = bytearray()
        self._searched = 0
        self._left = 0
        self._chunks: _Chunks | None = None

    def head(self) -> bytes:
        """The next one, or nothing if it is not all there."""
        if self.unread and self.unread[0] <= ord(" "):
            raise malformed("illegal first line")
        if blank := _BLANK_LINE.search(self.unread, self._searched):
            self._searched = 0
            return self._take(blank.end())
        if len(self.unread) > MAX_HEADERS:
            raise malformed("its headers are too long")
        self._searched = max(len(self.unread) - 2, 0)
        return b""

    def expect_body(self, headers: Mapping[str, str], until_closed: bool) -> None:
        """`until_closed` is for a body of which the headers give no length."""
        if (coding := headers.get("transfer-encoding")) is not None:
            if coding.lower() != "chunked":
                raise malformed("its transfer coding is not chunked")
            self._chunks = _Chunks()
        elif (length := headers.get("content-length")) is not None:
            if not _LENGTH.fullmatch(length):
                raise malformed("bad Content-Length")
            self._left = int(length)
        elif until_closed:
            self._left = _UNTIL_CLOSED

    def body(self) -> bytes:
        """The next piece of it. Ask `has_ended` after each."""
        if self._chunks:
            return self._chunks.undo(self._take(self._possible_end()))
        piece = self._take(self._left)
        self._left -= len(piece)
        return piece

    def has_ended(self) -> bool:
        if self._chunks and self._chunks.problem:
            raise self._chunks.problem
        if self._chunks and self._chunks.is_complete:
            self._chunks = None
        return not self._left and not self._chunks

    def _possible_end(self) -> int:
        """Chunks end with a blank line, which may have begun in the piece before."""
        if rest := _REST_OF_LAST_LINES.match(self.unread):
            return rest.end()
        at = self.unread.find(_LAST_LINES)
        return len(self.unread) if at < 0 else at + len(_LAST_LINES)

    def _take(self, size: int) -> bytes:
        piece = bytes(self.unread[:size])
        del self.unread[:size]
        return piece
