"""Serving the page on loopback. Every address begins with a token that only the user was shown."""

import json
import secrets
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl

from onlooker.errors import UsageError
from onlooker.views.index.reader import Index
from onlooker.views.page.document import page

_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_STALE = (
    b"This link is not from the `onlooker replay` that is running now. Each start makes a new"
    b" address.\nOpen the address that it printed. To see the same place, add this link's part"
    b" from # on.\n"
)
_FILTERS: dict[str, Callable[[str], object]] = {"kind": str, "text": str, "time": float}
_FILTERS |= dict.fromkeys(("after", "before", "seq", "process"), int)


class ReplayServer(ThreadingHTTPServer):
    def __init__(self, index: Index, port: int = 0) -> None:
        self.index, self.page, self.token = index, page(), secrets.token_urlsafe(24)
        try:
            super().__init__(("127.0.0.1", port), _ReplayHandler)
        except OSError as error:
            raise UsageError(f"cannot listen on port {port}: {error.strerror}") from None

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's own would look up the host's name
        self.server_port = self.server_address[1]

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.token}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser drops its connections as it pleases."""


class _ReplayHandler(BaseHTTPRequestHandler):
    server: ReplayServer
    timeout = 60

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        token, slash, name = path.removeprefix("/").partition("/")
        hosts = [[f"{host}:{self.server.server_port}"] for host in ("127.0.0.1", "localhost")]
        # Under another name, this would be a site that had pointed its own name at loopback.
        if self.headers.get_all("Host") not in hosts:
            self._refuse(HTTPStatus.MISDIRECTED_REQUEST)
        elif not slash or not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", _STALE)
        elif not name:
            self._send(HTTPStatus.OK, "text/html", self.server.page.html)
        else:
            self._answer(name, query)

    def _answer(self, name: str, query: str) -> None:
        try:
            found = _resource(self.server.index, name, query)
        except LookupError:
            self._refuse(HTTPStatus.NOT_FOUND)
        except (ValueError, OverflowError):
            self._refuse(HTTPStatus.BAD_REQUEST)
        else:
            self._send(HTTPStatus.OK, "application/json", json.dumps(found).encode())

    def _refuse(self, status: HTTPStatus) -> None:
        self._send(status, "text/plain", f"{status.phrase}\n".encode())

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        own = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        own["Content-Security-Policy"] = f"{self.server.page.policy}; frame-ancestors 'none'"
        for header in (own | _HEADERS).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests hold the token."""


def _resource(index: Index, name: str, query: str) -> object:
    match name.split("/"):
        case ["run"]:
            return index.run()
        case ["output"]:
            return index.output()
        case ["content", number]:
            return index.content(int(number))
        case ["diff", old, new]:
            return index.shared_lines(*(int(side) if side else None for side in (old, new)))
        case ["event", seq]:
            return index.event(int(seq))
        case ["events"]:
            filters: dict[str, Any] = {key: _FILTERS[key](value) for key, value in parse_qsl(query)}
            return index.events(**filters)
    raise LookupError(name)
