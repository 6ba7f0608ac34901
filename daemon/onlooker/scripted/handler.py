"""One connection to the scripted model: HTTP/1.1, which may become a WebSocket."""

import contextlib
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler
from typing import TYPE_CHECKING, Any

from wsproto import ConnectionType, WSConnection, events
from wsproto.extensions import PerMessageDeflate
from wsproto.utilities import ProtocolError

from onlooker.protocols.http.framing import Framer
from onlooker.protocols.limits import Undecodable

if TYPE_CHECKING:
    from onlooker.scripted.server import ScriptedModel

BANNER = "onlooker-scripted-model"
"""In each reply's `Server` header, so that a record shows that no real model answered."""


class Handler(BaseHTTPRequestHandler):
    server_version = BANNER
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    model: "ScriptedModel"

    def handle(self) -> None:
        with contextlib.suppress(OSError, ProtocolError, Undecodable):
            super().handle()

    def __getattr__(self, name: str) -> Callable[[], None]:
        """The base class looks for `do_GET` and the like, and every method gets an answer."""
        if name.startswith("do_"):
            return self._serve
        raise AttributeError(name)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _serve(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        is_upgrade = headers.get("upgrade", "").lower() == "websocket"
        if is_upgrade and self.model.takes_websocket(self.path):
            self.close_connection = True
            self._serve_websocket()
            return
        request, coding = self._body(headers), headers.get("content-encoding", "")
        status, content_type, body = self.model.answer(self.command, self.path, request, coding)
        self.send_response(status)
        if content_type:
            self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _body(self, headers: dict[str, str]) -> bytes:
        framer, pieces = Framer(), []
        framer.expect_body(headers, until_closed=False)
        while not framer.has_ended():
            framer.unread += b"" if framer.unread else self._receive()
            pieces.append(framer.body())
        return b"".join(pieces)

    def _receive(self) -> bytes:
        if data := self.rfile.read1():
            return data
        raise ConnectionResetError

    def _serve_websocket(self) -> None:
        peer, text = WSConnection(ConnectionType.SERVER), ""
        headers = [(k.encode("latin-1"), v.encode("latin-1")) for k, v in self.headers.items()]
        peer.initiate_upgrade_connection(headers, self.path)
        accept = events.AcceptConnection(
            extensions=[PerMessageDeflate()], extra_headers=[(b"Server", BANNER.encode())]
        )
        self.wfile.write(peer.send(accept))
        while True:
            peer.receive_data(self._receive())
            for event in peer.events():
                if isinstance(event, events.Ping | events.CloseConnection):
                    self.wfile.write(peer.send(event.response()))
                if isinstance(event, events.CloseConnection):
                    return
                if isinstance(event, events.TextMessage):
                    text += event.data
                    if event.message_finished:
                        for answer in self.model.answer_message(text):
                            self.wfile.write(peer.send(events.TextMessage(answer)))
                        text = ""
