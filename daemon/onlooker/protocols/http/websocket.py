"""WebSocket messages, unmasked and inflated."""

from collections.abc import Iterator

from wsproto.extensions import Extension, PerMessageDeflate
from wsproto.frame_protocol import FrameProtocol, Opcode, ParseFailed

from onlooker.protocols.http.events import Event, Response, WebSocketMessage
from onlooker.protocols.limits import Budget, Undecodable, check_size

_SLICE = 1 << 14  # wsproto inflates with no limit, and this much yields at most 17 MiB


class WebSocket:
    def __init__(self, upgrade: Response, budget: Budget) -> None:
        self._stream, self._budget = upgrade.stream, budget
        agreed = upgrade.headers.get("sec-websocket-extensions", "")
        self._readers = {
            asking: FrameProtocol(client=not asking, extensions=_extensions(agreed))
            for asking in (True, False)
        }
        self._partial = {True: bytearray(), False: bytearray()}

    def feed(self, asking: bool, data: bytes) -> Iterator[Event]:
        reader, partial = self._readers[asking], self._partial[asking]
        self._budget.earn(len(data))
        try:
            for at in range(0, len(data), _SLICE):
                reader.receive_bytes(data[at : at + _SLICE])
                for frame in reader.received_frames():
                    if frame.opcode not in (Opcode.TEXT, Opcode.BINARY):
                        continue
                    payload = frame.payload
                    assert not isinstance(payload, tuple)
                    self._budget.spend(len(payload))
                    partial += payload.encode() if isinstance(payload, str) else payload
                    check_size(len(partial))
                    if frame.message_finished:
                        yield WebSocketMessage(self._stream, asking, bytes(partial))
                        partial.clear()
        except ParseFailed as error:
            raise Undecodable(f"it is not valid WebSocket ({str(error)[:60]})") from None


def _extensions(agreed: str) -> list[Extension]:
    if not agreed:
        return []
    deflate = PerMessageDeflate()
    try:
        if agreed.split(";")[0].strip() != deflate.name:
            raise ValueError
        deflate.finalize(agreed)
    except (ValueError, IndexError):
        raise Undecodable(f"its WebSocket extension is unknown: {agreed[:40]}") from None
    return [deflate]
