"""One connection: its bytes go through a link, and what they carried goes where it belongs."""

from collections import defaultdict, deque
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal
from urllib.parse import urljoin, urlsplit

from onlooker.observed.entities import Moment, Process
from onlooker.observed.traffic.entities import (
    HttpRequest,
    McpChannel,
    ModelCall,
    ModelConversation,
    ModelTurn,
    Stream,
)
from onlooker.observed.traffic.mcp_calls import McpCalls
from onlooker.protocols import mcp, models
from onlooker.protocols.connection import ConnectionDecoder
from onlooker.protocols.http import events
from onlooker.protocols.http.exchanges import (
    CarriedDocument,
    ExchangeEvent,
    Exchanges,
    HttpExchange,
    Opened,
)
from onlooker.protocols.json_documents import Document, mapping, mappings, spelled, string
from onlooker.protocols.limits import MAX_OPEN, MAX_VALUES, Undecodable
from onlooker.protocols.models.messages import ModelReply
from onlooker.protocols.models.openai_responses import is_last
from onlooker.protocols.models.repeated_requests import OPENING_PROMPTS, Past, Shortening
from onlooker.text import raw

if TYPE_CHECKING:
    from onlooker.observed.run import Run

_ONE_PAGE, _ALL_PAGES = 16 << 20, 128 << 20
_ROUTINE = frozenset({"error", "role", "stopReason", "promptFeedback", "usageMetadata", "choices"})
"""Fields of a reply that was understood, and that failed or said nothing."""
HttpListener = Callable[[Stream, events.Event, Process, Moment], None]


@dataclass
class Decoded:
    """What all of a run's connections add to."""

    run: "Run"
    calls: McpCalls = field(default_factory=McpCalls)
    requests: list[HttpRequest] = field(default_factory=list)
    conversations: dict[Process, ModelConversation] = field(default_factory=dict)
    fetchers: Container[Process] = ()
    """Those whose pages are kept, to be compared with what they say of them."""
    room: int = _ALL_PAGES
    turns: dict[tuple[Stream, int], list[ModelTurn]] = field(default_factory=dict)
    """By the stream and the number of the exchange that carried them."""
    pasts: dict[tuple[Process, str], deque[Past]] = field(
        default_factory=lambda: defaultdict(deque)
    )
    listeners: list[HttpListener] = field(default_factory=list)


@dataclass
class _Turn:
    parts: list[Document] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    listed: ModelTurn | None = None


@dataclass
class _Pending:
    request: HttpRequest
    api: models.Api | None
    is_socket: bool
    shortening: Shortening | None = None
    turns: dict[str, _Turn] = field(default_factory=dict)
    """One for an HTTP request. A WebSocket may have several under way, each in a named lane."""


class StreamReader:
    def __init__(self, stream: Stream, link: ConnectionDecoder, decoded: Decoded) -> None:
        self.stream, self.link, self._decoded = stream, link, decoded
        self._exchanges = Exchanges()
        self._pending: dict[HttpExchange, _Pending] = {}
        self._pages: dict[int, HttpRequest] = {}
        self._process, self._at = stream.process, stream.at
        link.on_opened = self._opened

    def feed(self, happened: Iterable[events.Event], process: Process, at: Moment) -> None:
        self._process, self._at = process, at
        try:
            for event in happened:
                self._sight(event)
                for listener in self._decoded.listeners:
                    listener(self.stream, event, process, at)
                for happening in self._exchanges.feed(event):
                    self._route(happening)
                self._note_page(event)
        except Undecodable as error:
            self.link.problem = str(error)

    def feed_plaintext(self, outward: bool, data: bytes, process: Process, at: Moment) -> None:
        self.feed(self.link.feed_plaintext(outward, data), process, at)
        if self.link.tls and self.link.tls.is_given_plaintext:
            self._search((self, outward), data, outward == self.link.asks)  # whatever its protocol

    def _opened(self, outward: bool, data: bytes) -> None:
        self._search((self, outward), data, outward == self.link.asks)
        if outward:
            self._decoded.run.followed.note_opened(self._at.seq, data)

    def close(self) -> None:
        try:
            for happening in self._exchanges.finish():
                self._route(happening)
        except Undecodable as error:
            self.link.problem = self.link.problem or str(error)
        self._pending.clear()

    def summary(self) -> Stream:
        link, stream = self.link, self.stream
        stream.host, stream.protocols = link.host or stream.host, link.protocols
        stream.state, stream.problem = link.state, link.problem or link.why_opaque
        stream.awaits_reply = any(
            each.turns or each.request.method == "POST" for each in self._pending.values()
        )
        return stream

    def _sight(self, event: events.Event) -> None:
        """Look for nonces under framing, compression and encryption."""
        if isinstance(event, events.Body | events.WebSocketMessage):
            self._search((self, event.stream, event.asking), event.data, event.asking)
        elif isinstance(event, events.Request | events.Response):
            asking = isinstance(event, events.Request)
            target = event.target if isinstance(event, events.Request) else ""
            self._search(
                None, " ".join([target, *event.headers.values()]).encode("latin-1"), asking
            )
        else:
            self._decoded.run.forget((self, event.stream, event.asking))

    def _search(self, key: object, data: bytes, asking: bool) -> None:
        connection = self.stream.connection
        assert connection
        how: Literal["read", "write"] = "write" if asking == self.link.asks else "read"
        place = raw(connection.peer)
        self._decoded.run.sight(key, data, how, place, self._process, self._at, connection)

    def _route(self, happening: ExchangeEvent) -> None:
        exchange, head = happening.exchange, happening.exchange.request
        if isinstance(happening, Opened):
            request = HttpRequest(self._process, self._at, head.method, self.link.host, head.target)
            request.connection = self.stream.connection
            origin = "http://" + head.headers.get("host", "") if head.target[:1] == "/" else ""
            request.url = origin + head.target
            if self.link.asks and head.method == "GET" and self._process in self._decoded.fetchers:
                self._pages[head.stream] = request
            is_socket = head.headers.get("upgrade", "").lower() == "websocket"
            is_call = self.link.asks and (head.method == "POST" or is_socket)
            api = models.api_at(head.target) if is_call else None
            self._pending[exchange] = pending = _Pending(request, api, is_socket)
            if api and not is_socket:
                pending.shortening = Shortening(api, self._decoded.pasts[self._process, api.name])
                exchange.shorten = pending.shortening.shorten
            self._decoded.requests += [request] if self.link.asks else []
            return
        pending = self._pending[exchange]
        pending.request.status = exchange.response.status if exchange.response else 0
        if not isinstance(happening, CarriedDocument):
            del self._pending[exchange]
            for turn in pending.turns.values():
                self._model_replied(pending, turn)
            if pending.turns and exchange.is_unread and pending.request.status == 200:
                raise Undecodable("a model's reply is in a form that is not known")
        elif pending.api:
            self._model_document(pending, happening)
        elif mcp.is_rpc(happening.document):
            channel = self._channel(exchange)
            _, asking, message, data = happening
            self._decoded.calls.feed(channel, asking, message, data, self._at)
            self.stream.carries.update(["mcp"] * channel.session.is_mcp)

    def _note_page(self, event: events.Event) -> None:
        if (page := self._pages.get(event.stream)) is None:
            return
        if isinstance(event, events.Response):
            page.status, page.body = event.status, bytearray()
            page.location = event.headers.get("location", "") if 300 <= event.status < 400 else ""
            page.content_type = event.headers.get("content-type", "")
            page.challenged = event.headers.get("cf-mitigated") == "challenge"
        elif isinstance(event, events.Body) and not event.asking and page.body is not None:
            page.body += event.data
            self._decoded.room -= len(event.data)
            if len(page.body) > _ONE_PAGE or self._decoded.room < 0:
                self._decoded.room += len(page.body)
                page.body = None

    def _channel(self, exchange: HttpExchange) -> McpChannel:
        head, asks = exchange.request, self.link.asks
        try:
            url = urlsplit(urljoin(head.target, exchange.endpoint))
        except ValueError:
            raise Undecodable("an MCP endpoint is not a URL") from None
        name = f"{head.headers.get('host', '')}{url.path}"
        key = (self._process, asks, name, head.headers.get("mcp-session-id") or url.query)
        channels = self._decoded.calls.channels
        if key not in channels:
            ends = (self._process, None) if asks else (None, self._process)
            channels[key] = McpChannel(name, *ends)
        return channels[key]

    def _model_document(self, pending: _Pending, carried: CarriedDocument) -> None:
        assert pending.api
        self.stream.carries.add(pending.api.name)
        document = carried.document
        lane = string(mapping(document).get("stream_id")) * pending.is_socket
        turn = pending.turns.setdefault(lane, _Turn())
        if carried.asking:
            conversation = self._decoded.conversations.setdefault(
                self._process, ModelConversation()
            )
            request = pending.api.request(mapping(document))
            conversation.prompts.update(request.prompts)
            turn.results = [key for key in request.results if key not in conversation.sequels]
            for key, result in request.results.items():
                conversation.results.setdefault(key, {}).setdefault(result, self._at.seq)
            news = pending.api.news(mapping(document))
            skipped = pending.shortening.prompts if pending.shortening else ()
            prompts = [*skipped, *request.prompts][:OPENING_PROMPTS]
            openings = frozenset(text[:60] for text in prompts)
            turn.listed = ModelTurn(pending.api.name, news, self.stream, self._at, openings)
            place = (self.stream, carried.exchange.request.stream)
            self._decoded.turns.setdefault(place, []).append(turn.listed)
            return
        if turn.listed and not turn.parts:
            turn.listed.began = self._at.seq
        turn.parts += mappings(document if isinstance(document, list) else [document])
        if len(turn.parts) > MAX_VALUES // 16 or len(pending.turns) > MAX_OPEN:
            raise Undecodable("a model's reply has too many parts")
        if pending.is_socket and is_last(mapping(document)):
            self._model_replied(pending, pending.turns.pop(lane))

    def _model_replied(self, pending: _Pending, turn: _Turn) -> None:
        if not pending.api or not turn.parts:
            return
        reply, seq = pending.api.reply(turn.parts), self._at.seq
        if turn.listed:
            turn.listed.reply = reply
        if reply == ModelReply():
            is_routine = any(_ROUTINE & part.keys() for part in turn.parts)
            if pending.request.status == 200 and not is_routine:
                raise Undecodable("a model's reply is in a form that is not known")
            return
        if pending.is_socket and not (reply.text or reply.calls):
            return  # a client warms the connection up with a request that asks for nothing
        conversation = self._decoded.conversations.setdefault(
            pending.request.process, ModelConversation()
        )
        conversation.replies.append((reply, seq))
        if pending.shortening and turn.listed:
            pending.shortening.remember()
        for key in turn.results:
            conversation.sequels.setdefault(key, reply)
        for call in reply.calls:
            conversation.calls.setdefault(call.id, []).append(ModelCall(call, reply, seq))
        # A stream splits a nonce over many events.
        self._search(None, raw(reply.text) + spelled([c.input for c in reply.calls]), asking=False)
