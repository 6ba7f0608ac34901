"""From HTTP events to the JSON documents that each exchange carried. Other bodies are not kept."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from onlooker.wire import documents
from onlooker.wire.events import Body, End, Event, Message, Request, Response
from onlooker.wire.limits import MAX_OPEN, Undecodable, check_size
from onlooker.wire.lines import ServerEvents


@dataclass(eq=False)
class Exchange:
    request: Request
    response: Response | None = None
    endpoint: str = ""
    """Where MCP's older SSE transport told the client to post."""
    bodies: dict[bool, bytearray | ServerEvents | None] = field(default_factory=dict)


class Opened(NamedTuple):
    exchange: Exchange


class Carried(NamedTuple):
    exchange: Exchange
    asking: bool
    document: Any
    data: bytes


class Closed(NamedTuple):
    exchange: Exchange


Happening = Opened | Carried | Closed


class Exchanges:
    def __init__(self) -> None:
        self._open: dict[int, Exchange] = {}

    def feed(self, event: Event) -> Iterator[Happening]:
        """Raises Undecodable past a limit."""
        if isinstance(event, Request):
            if len(self._open) > 2 * MAX_OPEN:
                raise Undecodable("too many requests wait for a reply")
            self._open[event.stream] = Exchange(event)
            yield Opened(self._open[event.stream])
        elif (exchange := self._open.get(event.stream)) is None:
            return
        elif isinstance(event, Response):
            exchange.response = event
        elif isinstance(event, Body):
            yield from _take(exchange, event)
        elif isinstance(event, Message):
            yield from _carried(exchange, event.asking, event.data)
        elif isinstance(event, End):
            yield from self._end(exchange, event.asking)

    def finish(self) -> Iterator[Happening]:
        """A reply may end with its connection, which the record does not show."""
        for exchange in list(self._open.values()):
            yield from self._end(exchange, asking=False)

    def _end(self, exchange: Exchange, asking: bool) -> Iterator[Happening]:
        if isinstance(body := exchange.bodies.pop(asking, None), bytearray):
            yield from _carried(exchange, asking, bytes(body))
        if not asking:
            del self._open[exchange.request.stream]
            yield Closed(exchange)


def _take(exchange: Exchange, piece: Body) -> Iterator[Happening]:
    if piece.asking not in exchange.bodies:
        head = exchange.request if piece.asking else exchange.response
        kind = head.headers.get("content-type", "").lower() if head else ""
        # A server may take JSON whatever it is labelled as, so a request is judged by its bytes.
        is_json = "json" in kind or (piece.asking and piece.data.lstrip()[:1] in b"{[")
        is_stream = "event-stream" in kind and not piece.asking
        exchange.bodies[piece.asking] = (
            ServerEvents() if is_stream else bytearray() if is_json else None
        )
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


def _carried(exchange: Exchange, asking: bool, data: bytes) -> Iterator[Carried]:
    try:
        document = documents.parse(data)
    except ValueError:
        return  # no peer could read it either
    yield Carried(exchange, asking, document, data)
