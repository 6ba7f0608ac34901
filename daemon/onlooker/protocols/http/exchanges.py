"""From HTTP events to the JSON documents that each exchange carried. Other bodies are not kept."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onlooker.protocols import json_documents
from onlooker.protocols.amazon_events import AmazonEvents
from onlooker.protocols.http.events import Body, End, Event, Request, Response, WebSocketMessage
from onlooker.protocols.limits import MAX_OPEN, Undecodable, check_size
from onlooker.protocols.lines import ServerEvents

_Reader = bytearray | ServerEvents | AmazonEvents | None


@dataclass(eq=False)
class HttpExchange:
    request: Request
    response: Response | None = None
    endpoint: str = ""
    """Where MCP's older SSE transport told the client to post."""
    is_unread: bool = False
    """Its reply has a body, of a kind that carries no documents."""
    bodies: dict[bool, _Reader] = field(default_factory=dict)
    shorten: Callable[[bytes], bytes] = bytes
    """Takes out of a request's document what need not be parsed."""


class Opened(NamedTuple):
    exchange: HttpExchange


class CarriedDocument(NamedTuple):
    exchange: HttpExchange
    asking: bool
    document: Any
    data: bytes


class Closed(NamedTuple):
    exchange: HttpExchange


ExchangeEvent = Opened | CarriedDocument | Closed


class Exchanges:
    def __init__(self) -> None:
        self._open: dict[int, HttpExchange] = {}

    def feed(self, event: Event) -> Iterator[ExchangeEvent]:
        """Raises Undecodable past a limit."""
        if isinstance(event, Request):
            if len(self._open) > 2 * MAX_OPEN:
                raise Undecodable("too many requests wait for a reply")
            self._open[event.stream] = HttpExchange(event)
            yield Opened(self._open[event.stream])
        elif (exchange := self._open.get(event.stream)) is None:
            return
        elif isinstance(event, Response):
            exchange.response = event
        elif isinstance(event, Body):
            yield from _take(exchange, event)
        elif isinstance(event, WebSocketMessage):
            yield from _carried(exchange, event.asking, event.data)
        elif isinstance(event, End):
            yield from self._end(exchange, event.asking)

    def finish(self) -> Iterator[ExchangeEvent]:
        """A reply may end with its connection, which the record does not show."""
        for exchange in list(self._open.values()):
            yield from self._end(exchange, asking=False)

    def _end(self, exchange: HttpExchange, asking: bool) -> Iterator[ExchangeEvent]:
        if isinstance(body := exchange.bodies.pop(asking, None), bytearray):
            yield from _carried(exchange, asking, bytes(body))
        if not asking:
            del self._open[exchange.request.stream]
            yield Closed(exchange)


def _reader_for(exchange: HttpExchange, piece: Body) -> _Reader:
    head = exchange.request if piece.asking else exchange.response
    kind = head.headers.get("content-type", "").lower() if head else ""
    # Peers take JSON and event streams whatever they are labelled as, so the bytes decide too.
    is_call = piece.asking or (exchange.request.method == "POST" and "octet" not in kind)
    start = piece.data.lstrip()[:1] if is_call else b"?"
    if not piece.asking and "amazon.eventstream" in kind:
        return AmazonEvents()
    if not piece.asking and ("event-stream" in kind or start in (b"d", b"e", b"i", b":")):
        return ServerEvents()
    return bytearray() if "json" in kind or start in b"{[" else None


def _take(exchange: HttpExchange, piece: Body) -> Iterator[ExchangeEvent]:
    if piece.asking not in exchange.bodies:
        exchange.bodies[piece.asking] = _reader_for(exchange, piece)
        exchange.is_unread = not piece.asking and exchange.bodies[False] is None
    body = exchange.bodies[piece.asking]
    if isinstance(body, bytearray):
        body += piece.data
        check_size(len(body))
    elif body is not None:
        for name, data in body.feed(piece.data):
            if name == b"endpoint":
                exchange.endpoint = data.decode("latin-1")
            else:
                yield from _carried(exchange, False, data)


def _carried(exchange: HttpExchange, asking: bool, data: bytes) -> Iterator[CarriedDocument]:
    data = exchange.shorten(data) if asking else data
    try:
        document = json_documents.parse(data)
    except ValueError:
        return  # no peer could read it either
    yield CarriedDocument(exchange, asking, document, data)
