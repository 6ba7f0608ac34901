"""The head of an HTTP/1.1 message, as llhttp reads it.

It is told to be lenient, since a head that the two peers accepted must not stop an observer.
"""

import contextlib
import re

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, HttpResponseParser

from onlooker.protocols.http.events import Request, Response, headers_of
from onlooker.protocols.limits import Undecodable

_METHOD = re.compile(rb"[\w-]+(?= )")
_LENGTH = b"content-length:"


def malformed(cause: object) -> Undecodable:
    return Undecodable(f"it is not valid HTTP/1.1 ({str(cause)[:60]})")


class _Head:
    def __init__(self, kind: type[HttpRequestParser | HttpResponseParser], data: bytes) -> None:
        self.target = b""
        self.headers: list[tuple[bytes, bytes]] = []
        parser = kind(self)
        parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_optional_lf_after_cr=True,
        )
        try:
            with contextlib.suppress(HttpParserUpgrade):
                parser.feed_data(_with_one_length(data))
        except HttpParserError as error:
            raise malformed(error) from None
        self.status = parser.get_status_code() if isinstance(parser, HttpResponseParser) else 0

    def on_url(self, target: bytes) -> None:
        self.target = target

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value.strip(b" \t")))


def _with_one_length(head: bytes) -> bytes:
    """Most peers take the same length twice, and llhttp has no switch for that."""
    if head.lower().count(_LENGTH) < 2:
        return head
    lines = enumerate(head.splitlines(keepends=True))
    unique = {key if (key := line.lower()).startswith(_LENGTH) else n: line for n, line in lines}
    return b"".join(unique.values())


def request_in(data: bytes, stream: int) -> Request:
    if not (method := _METHOD.match(data)):
        raise malformed("illegal method")
    # llhttp knows a closed list of methods, and only CONNECT changes how it reads a head.
    known = data if method[0] == b"CONNECT" else b"PUT" + data[method.end() :]
    head = _Head(HttpRequestParser, known)
    target = head.target.decode("latin-1")
    return Request(stream, method[0].decode(), target, headers_of(head.headers), _lines(data))


def response_in(data: bytes, stream: int) -> Response:
    head = _Head(HttpResponseParser, data)
    return Response(stream, head.status, headers_of(head.headers), _lines(data))


def _lines(head: bytes) -> bytes:
    return head.partition(b"\n")[2].rstrip(b"\r\n")
