"""What the first bytes on a connection say about where it was meant to go."""

import re
from typing import Literal, NamedTuple

_REQUEST = re.compile(rb"([A-Z]+) (\S+) HTTP/1\.[01]\r\n")
_HOST = re.compile(rb"\r\nhost: *(\[[^]]*]|[^:\r]*)", re.IGNORECASE)
_HANDSHAKE, _CLIENT_HELLO = 22, 1
_SERVER_NAME, _EARLY_DATA = 0, 42


class Greeting(NamedTuple):
    protocol: Literal["http", "tunnel", "tls", ""]
    host: str = ""
    target: str = ""
    """Of the first HTTP request."""


class Hello(NamedTuple):
    random: bytes
    host: str
    early_data: bool


def parse(data: bytes) -> Greeting:
    if request := _REQUEST.match(data):
        if request[1] == b"CONNECT":
            return Greeting("tunnel", host_of(_text(request[2])), _text(request[2]))
        host = _HOST.search(data.partition(b"\r\n\r\n")[0])
        return Greeting("http", _text(host[1]).lower() if host else "", _text(request[2]))
    if is_hello(data):
        return Greeting("tls", parse_hello(data[5:]).host)
    return Greeting("")


def host_of(authority: str) -> str:
    return re.sub(r":\d*\Z", "", authority).strip("[]").lower()


def is_hello(data: bytes) -> bool:
    return len(data) > 5 and data[0] == _HANDSHAKE and data[5] == _CLIENT_HELLO


def parse_hello(hello: bytes) -> Hello:
    """A TLS ClientHello, from its handshake header on. It may be cut short."""

    def number(at: int, size: int) -> int:
        return int.from_bytes(hello[at : at + size], "big")

    at = 38  # past the header, the version and the random bytes
    for size in (1, 2, 1):  # the session id, the ciphers, the compression methods
        at += size + number(at, size)
    at += 2
    extensions = {}
    while at + 4 <= len(hello):
        extensions[number(at, 2)] = hello[at + 4 : (end := at + 4 + number(at + 2, 2))]
        at = end
    host = _text(extensions.get(_SERVER_NAME, b"")[5:260]).lower()
    return Hello(hello[6:38], host, _EARLY_DATA in extensions)


def _text(data: bytes) -> str:
    return data.decode("latin-1")
