"""What the decoders of a connection give, whichever version of HTTP it speaks."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol


class Request(NamedTuple):
    stream: int
    method: str
    target: str
    headers: Mapping[str, str]
    """With names in lower case. HTTP/2's authority is `host`."""
    header_lines: bytes
    """As they were sent: in their order and case, and with repeated ones apart."""


class Response(NamedTuple):
    stream: int
    status: int
    headers: Mapping[str, str]
    header_lines: bytes


class Body(NamedTuple):
    """A piece of one, with its codings undone."""

    stream: int
    asking: bool
    data: bytes


class End(NamedTuple):
    stream: int
    asking: bool


class WebSocketMessage(NamedTuple):
    """A whole WebSocket message."""

    stream: int
    asking: bool
    data: bytes


Event = Request | Response | Body | End | WebSocketMessage


class StreamDecoder(Protocol):
    def feed(self, asking: bool, data: bytes) -> Iterator[Event]:
        """Take bytes from the side that spoke first, or from the other. Raises Undecodable."""


def headers_of(pairs: Iterable[tuple[bytes, bytes]]) -> dict[str, str]:
    values: dict[str, list[str]] = {}
    for name, value in pairs:
        values.setdefault(name.decode("latin-1").lower(), []).append(value.decode("latin-1"))
    return {name: ", ".join(parts) for name, parts in values.items()}
