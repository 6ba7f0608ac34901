"""The head of an HTTP/1.1 message. llhttp is fast, and h11 reads what llhttp is too strict for:
an unknown method, bare line feeds, a folded header, a length that is given twice.
"""

import h11
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, HttpResponseParser

from onlooker.protocols.http.events import Request, Response, headers_of
from onlooker.protocols.limits import Undecodable


def malformed(cause: object) -> Undecodable:
    return Undecodable(f"it is not valid HTTP/1.1 ({str(cause)[:60]})")


class _Parts:
    def __init__(self) -> None:
        self.target = b""
        self.headers: list[tuple[bytes, bytes]] = []

    def on_url(self, target: bytes) -> None:
        self.target = target

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value.rstrip(b" \t")))


def request_in(head: bytes, stream: int) -> Request:
    parser = HttpRequestParser(parts := _Parts())
    try:
        parser.feed_data(head)
        method, target, headers = parser.get_method(), parts.target, headers_of(parts.headers)
    except (HttpParserError, HttpParserUpgrade):
        event = _first_event(h11.Connection(h11.SERVER), head)
        assert isinstance(event, h11.Request)
        method, target, headers = event.method, event.target, headers_of(event.headers)
    return Request(stream, method.decode("latin-1"), target.decode("latin-1"), headers)


def response_in(head: bytes, stream: int) -> Response:
    parser = HttpResponseParser(parts := _Parts())
    try:
        parser.feed_data(head)
        return Response(stream, parser.get_status_code(), headers_of(parts.headers))
    except (HttpParserError, HttpParserUpgrade):
        client = h11.Connection(h11.CLIENT)  # which has asked so that any reply is in order
        client.send(
            h11.Request(method="GET", target="/", headers=[("host", "-"), ("upgrade", "-")])
        )
        event = _first_event(client, head)
        assert isinstance(event, h11.Response | h11.InformationalResponse)
        return Response(stream, event.status_code, headers_of(event.headers))


def _first_event(connection: h11.Connection, head: bytes) -> object:
    connection.receive_data(head)
    try:
        return connection.next_event()
    except h11.ProtocolError as error:
        raise malformed(error) from None
