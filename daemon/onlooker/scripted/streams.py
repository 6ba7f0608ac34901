"""The body of a reply: one document, or a stream of them in one of two framings."""

import json
import struct
import zlib
from collections.abc import Iterable

from onlooker.protocols.json_documents import Document

Body = tuple[str, bytes]
"""With its content type first."""
_STRING = 7


def json_body(document: Document) -> Body:
    return "application/json", json.dumps(document).encode()


def server_events(events: Iterable[Document]) -> Body:
    lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return "text/event-stream", "".join(lines).encode()


def amazon_events(events: Iterable[tuple[str, Document]]) -> Body:
    return "application/vnd.amazon.eventstream", b"".join(_frame(*event) for event in events)


def _frame(kind: str, event: Document) -> bytes:
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", _STRING, len(text)) + text.encode()
        for name, text in fields.items()
    )
    rest = headers + json.dumps(event).encode()
    return _with_checksum(_with_checksum(struct.pack(">II", len(rest) + 16, len(headers))) + rest)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
