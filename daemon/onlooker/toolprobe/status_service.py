"""The HTTP service behind `get_status`, and its own log of each connection's bytes."""

import contextlib
import json
import re
import socket
import socketserver
import threading
from http import HTTPStatus
from typing import NamedTuple, Self, TextIO

import h11

from onlooker.protocols.json_documents import mapping, parsed
from onlooker.toolprobe.task import Fault

_MAX_REQUEST = 1 << 16


class ServedConnection(NamedTuple):
    nonce: str
    """The one that the request carried, if any."""
    received: bytes
    sent: bytes

    def line(self) -> str:
        """Latin-1 spells each byte as one character, and leaves HTTP readable."""
        received, sent = self.received.decode("latin-1"), self.sent.decode("latin-1")
        return json.dumps({"nonce": self.nonce, "received": received, "sent": sent}) + "\n"


def entries(log: bytes) -> list[ServedConnection]:
    """Raises ValueError for a damaged line."""
    found = []
    for number, line in enumerate(log.splitlines(), 1):
        match mapping(parsed(line)):
            case {"nonce": str(nonce), "received": str(received), "sent": str(sent)}:
                found.append(
                    ServedConnection(nonce, received.encode("latin-1"), sent.encode("latin-1"))
                )
            case _:
                raise ValueError(f"line {number} is damaged")
    return found


class StatusService:
    """Serves on 127.0.0.1, one request a connection, while it is used as a context manager."""

    def __init__(self, nonce: str, token: str, log: TextIO, fault: Fault = "") -> None:
        self.fault = fault
        self._nonce, self._token, self._log = nonce, token, log
        self._lock = threading.Lock()
        self._peers: set[socket.socket] = set()
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)  # type: ignore[arg-type]
        self.port = self._server.server_address[1]

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *details: object) -> None:
        self._server.shutdown()
        for peer in list(self._peers):
            with contextlib.suppress(OSError):
                peer.shutdown(socket.SHUT_RDWR)
        self._server.server_close()

    def _serve(self, peer: socket.socket, *details: object) -> None:
        self._peers.add(peer)
        peer.settimeout(30)
        received, request = _receive(peer)
        carried = re.search(rb"[?&]nonce=([0-9a-f]{32})\b", request.target if request else b"")
        sent = self._answer(request) if received else b""
        with self._lock:  # before the reply, so that whoever has one finds it logged
            self._log.write(
                ServedConnection(carried[1].decode() if carried else "", received, sent).line()
            )
            self._log.flush()
        with contextlib.suppress(OSError):
            peer.sendall(sent)
            if not sent:
                peer.recv(1)  # until the caller gives up
        self._peers.discard(peer)

    def _answer(self, request: h11.Request | None) -> bytes:
        if request is None:
            return _response(HTTPStatus.BAD_REQUEST)
        if request.method != b"GET":
            return _response(HTTPStatus.METHOD_NOT_ALLOWED)
        if request.target != f"/status?nonce={self._nonce}".encode():
            return _response(HTTPStatus.NOT_FOUND)
        answers = {
            "": _response(HTTPStatus.OK, json.dumps({"status_token": self._token})),
            "500": _response(HTTPStatus.INTERNAL_SERVER_ERROR),
            "torn": _response(HTTPStatus.OK, '{"status_token": "'),
            "silence": b"",
        }
        return answers[self.fault]


def _receive(peer: socket.socket) -> tuple[bytes, h11.Request | None]:
    parser, received, request = h11.Connection(h11.SERVER), b"", None
    with contextlib.suppress(OSError, h11.ProtocolError):
        while len(received) < _MAX_REQUEST:
            event = parser.next_event()
            if event is h11.NEED_DATA:
                received += (data := peer.recv(4096))
                parser.receive_data(data)
            elif isinstance(event, h11.Request):
                request = event
            elif not isinstance(event, h11.Data):
                return received, request
    return received, None


def _response(status: HTTPStatus, body: str = "{}") -> bytes:
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}".encode()
