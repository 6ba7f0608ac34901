"""HTTP/2, overheard: its frames and header tables, without the state that a peer would keep."""

from collections.abc import Iterator

import hpack
from hyperframe import frame as frames
from hyperframe.exceptions import HyperframeError

from onlooker.protocols.http.content_codings import Codings
from onlooker.protocols.http.events import Body, End, Event, Request, Response, headers_of
from onlooker.protocols.limits import MAX_HEADERS, MAX_OPEN, Budget, Undecodable

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_FRAME_HEADER = 9


class _Side:
    def __init__(self, asking: bool) -> None:
        self.asking = asking
        self.buffer = bytearray()
        self.skip = len(PREFACE) if asking else 0
        self.table = hpack.Decoder(MAX_HEADERS)
        self.table.max_allowed_table_size = MAX_HEADERS
        self.opening: frames.Frame | None = None
        self.block = bytearray()
        self.bodies: dict[int, Codings] = {}


class Http2:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._sides = {asking: _Side(asking) for asking in (True, False)}

    def feed(self, asking: bool, data: bytes) -> Iterator[Event]:
        side = self._sides[asking]
        side.buffer += data[side.skip :]
        side.skip = max(side.skip - len(data), 0)
        try:
            while len(side.buffer) >= _FRAME_HEADER:
                header = memoryview(bytes(side.buffer[:_FRAME_HEADER]))
                frame, size = frames.Frame.parse_frame_header(header)
                if len(side.buffer) < (end := _FRAME_HEADER + size):
                    return
                frame.parse_body(memoryview(bytes(side.buffer[_FRAME_HEADER:end])))
                del side.buffer[:end]
                yield from self._frame(side, frame)
        except (HyperframeError, hpack.HPACKError, ValueError) as error:
            raise Undecodable(f"it is not valid HTTP/2 ({str(error)[:60]})") from None

    def _frame(self, side: _Side, frame: frames.Frame) -> Iterator[Event]:
        stream = frame.stream_id
        if isinstance(frame, frames.DataFrame) and (codings := side.bodies.get(stream)):
            yield from (Body(stream, side.asking, piece) for piece in codings.undo(frame.data))
            yield from self._end(side, frame)
        elif isinstance(frame, frames.RstStreamFrame):
            for other in self._sides.values():
                other.bodies.pop(stream, None)
        elif isinstance(frame, frames.HeadersFrame | frames.PushPromiseFrame):
            side.opening, side.block = frame, bytearray(frame.data)
        elif isinstance(frame, frames.ContinuationFrame):
            side.block += frame.data
        if len(side.block) > MAX_HEADERS:
            raise Undecodable("its headers are too large")
        if side.opening and "END_HEADERS" in frame.flags:
            opening, side.opening = side.opening, None
            pairs = side.table.decode(bytes(side.block), raw=True)
            if isinstance(opening, frames.HeadersFrame):
                yield from self._head(side, opening.stream_id, list(pairs))
                yield from self._end(side, opening)

    def _head(self, side: _Side, stream: int, pairs: list[tuple[bytes, bytes]]) -> Iterator[Event]:
        headers, lines = headers_of(pairs), b"\n".join(map(b": ".join, pairs))
        if stream in side.bodies or headers.get(":status", "").startswith("1"):
            return  # trailers, or an interim reply
        if len(side.bodies) >= MAX_OPEN:
            raise Undecodable("too many streams are open")
        side.bodies[stream] = Codings(headers.get("content-encoding", ""), self._budget)
        if side.asking:
            headers.setdefault("host", headers.get(":authority", ""))
            method, target = headers.get(":method", ""), headers.get(":path", "")
            yield Request(stream, method, target, headers, lines)
        else:
            yield Response(stream, int(headers.get(":status", "")), headers, lines)

    @staticmethod
    def _end(side: _Side, frame: frames.Frame) -> Iterator[Event]:
        if "END_STREAM" in frame.flags and frame.stream_id in side.bodies:
            del side.bodies[frame.stream_id]
            yield End(frame.stream_id, side.asking)
