"""One connection's two byte streams. It finds the protocol, and stacks those that it carries."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

from onlooker.protocols.first_bytes import host_of, is_hello
from onlooker.protocols.http.events import Event, Request, Response, StreamDecoder
from onlooker.protocols.limits import Budget, Undecodable
from onlooker.protocols.tls import Keyring, Tls

State = Literal["decoded", "opaque", "undecoded", "other"]

_HTTP1 = re.compile(rb"[A-Z]{3,12} \S")
_MAY_BE_HTTP1 = re.compile(rb"[A-Z]{0,12} ?")
_HTTP2 = b"PRI * HTTP/2"
_MID_TLS = b"\x17\x03\x03"
_MAX_LAYERS = 8


class ConnectionDecoder:
    """`outward` is the direction of the bytes as the recorded process sees it."""

    def __init__(self, budget: Budget, keyring: Keyring) -> None:
        self.budget, self.keyring = budget, keyring
        self.on_opened: Callable[[bool, bytes], None] = lambda outward, data: None
        """Is shown what the keys open, whatever its protocol."""
        self.protocols: list[str] = []
        self.host = ""
        self.problem = ""
        self.asks: bool | None = None
        """Whether the recorded process spoke first."""
        self.tls: _Encrypted | None = None
        self._is_plain = False
        self._top = _Sniffer(self)

    @property
    def state(self) -> State:
        if self.problem:
            return "undecoded"
        if self.why_opaque:
            return "opaque"
        return "other" if self.protocols[-1:] in ([], ["unknown"], ["tls"]) else "decoded"

    @property
    def why_opaque(self) -> str:
        if self.tls is None:
            return "its handshake came before the recording" * (self.protocols[-1:] == ["tls"])
        is_open = self.tls.is_given_plaintext or self.tls.records.first_keys
        return "" if is_open else self.tls.records.why_closed

    @property
    def may_be_tls(self) -> bool:
        return bool(self.tls) or not (self.problem or self._is_plain)

    def feed(self, outward: bool, data: bytes) -> Iterator[Event]:
        if data and self.asks is None:
            self.asks = outward
        return self._guarded(self._top, outward, data)

    def feed_plaintext(self, outward: bool, data: bytes) -> Iterator[Event]:
        """What a TLS library was given, or gave back, on this connection."""
        if self.tls and (self.tls.is_given_plaintext or not self.tls.records.first_keys):
            self.tls.is_given_plaintext = True
            yield from self._guarded(self.tls.inner, outward, data)

    def hole(self, reason: str) -> None:
        """Some bytes are missing, so nothing after them can be framed."""
        if self.protocols[-1:] != ["unknown"]:
            self.problem = self.problem or reason

    def _guarded(self, decoder: StreamDecoder, outward: bool, data: bytes) -> Iterator[Event]:
        try:
            for event in decoder.feed(outward == self.asks, data) if not self.problem else ():
                if isinstance(event, Request):
                    self._is_plain = event.method != "CONNECT"
                    self.host = host_of(event.headers.get("host", "")) or self.host
                yield event
        except Undecodable as error:
            self.problem = str(error)

    def layer(self, protocol: str) -> None:
        if len(self.protocols) >= _MAX_LAYERS:
            raise Undecodable("it has too many layers")
        self.protocols.append(protocol)
        self._is_plain = protocol == "unknown"

    def switch(self, request: Request, response: Response) -> StreamDecoder:
        if request.method == "CONNECT":
            self.host, self.protocols[-1] = host_of(request.target), "tunnel"
            return _Sniffer(self)
        if response.headers.get("upgrade", "").lower() == "websocket":
            from onlooker.protocols.http.websocket import WebSocket

            self.layer("websocket")
            return WebSocket(response, self.budget)
        raise Undecodable("it was upgraded to a protocol that is not known")


class _Sniffer:
    """The decoders are imported when a stream needs them, since most runs need few."""

    def __init__(self, link: ConnectionDecoder) -> None:
        self._link = link
        self._head = b""
        self._decoder: StreamDecoder | None = None
        self._early: list[bytes] = []

    def feed(self, asking: bool, data: bytes) -> Iterator[Event]:
        return self._decoder.feed(asking, data) if self._decoder else self._sniff(asking, data)

    def _sniff(self, asking: bool, data: bytes) -> Iterator[Event]:
        if not asking:
            if self._head or len(self._early) > 16:
                self._become("unknown", _Ignorer())
            self._early.append(data)  # an HTTP/2 server may send its settings at once
        else:
            self._head += data
            if decoder := self._choose(self._head):
                head, early, self._head, self._early = self._head, self._early, b"", []
                yield from decoder.feed(True, head)
                yield from decoder.feed(False, b"".join(early))

    def _choose(self, head: bytes) -> StreamDecoder | None:
        link = self._link
        if _HTTP2.startswith(head) or _MAY_BE_HTTP1.fullmatch(head):
            return None
        if head.startswith(_HTTP2):
            from onlooker.protocols.http.http2 import Http2

            return self._become("http/2", Http2(link.budget))
        if _HTTP1.match(head):
            from onlooker.protocols.http.http1 import Http1

            return self._become("http/1.1", Http1(link.budget, link.switch))
        if is_hello(head):
            link.tls = _Encrypted(link)
            return self._become("tls", link.tls)
        if head.startswith(_MID_TLS) and link.tls is None:
            return self._become("tls", _Ignorer())
        return None if len(head) < 6 and head[0] == 22 else self._become("unknown", _Ignorer())

    def _become(self, protocol: str, decoder: StreamDecoder) -> StreamDecoder:
        self._link.layer(protocol)
        self._decoder = decoder
        return decoder


class _Ignorer:
    def feed(self, asking: bool, data: bytes) -> Iterator[Event]:
        return iter(())


class _Encrypted:
    def __init__(self, link: ConnectionDecoder) -> None:
        self._link = link
        self.records = Tls(link.keyring, is_client=bool(link.asks))
        self.inner = _Sniffer(link)
        self.is_given_plaintext = False
        """By probes on the library, before any keys were found. The records are then left shut."""

    def feed(self, asking: bool, data: bytes) -> Iterator[Event]:
        for plain in () if self.is_given_plaintext else self.records.feed(asking, data):
            yield from self.inner.feed(asking, plain)
            self._link.on_opened(asking == self._link.asks, plain)
        if hello := self.records.hello:
            self._link.host = self._link.host or hello.host
