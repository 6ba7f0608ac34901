"""How a frame's body is stored: as a zstd frame of its own, or as a part of a zstd stream.

Events go into streams, where what repeats an earlier frame takes almost no room. Each request to
a model repeats the conversation, for one. A stream is short, so that any part is quick to reach.
"""

import struct

import zstandard

from onlooker.bundle.frames import FRAME_SIZE, FrameKind

STREAM_SIZE, STREAM_PARTS, PART_SIZE = 16 << 20, 256, 2 << 20
_WINDOW_LOG = 22
_PART_HEAD = struct.Struct("<I")
_LARGE, _SAMPLE, _SAMPLES = FRAME_SIZE // 4, 2048, 8
_ZSTD_HEAD, _ZSTD_BLOCK = struct.Struct("<IBI"), 128 << 10

Pieces = list[bytes | memoryview]


class Compressor:
    def __init__(self) -> None:
        self._whole = zstandard.ZstdCompressor(level=1).compress
        self._in_haste = zstandard.ZstdCompressor(level=-7).compress
        # The usual table of this level would forget a long request before the next one came.
        far = zstandard.ZstdCompressionParameters.from_level(1, window_log=_WINDOW_LOG, hash_log=17)
        self._streams = zstandard.ZstdCompressor(compression_params=far)
        self.begin_stream()

    def begin_stream(self) -> None:
        """Call this if a body that was compressed has not been stored."""
        self._stream, self._size, self._parts = self._streams.compressobj(), 0, 0

    def packed(self, kind: FrameKind, body: bytes | memoryview, in_haste: bool = False) -> Pieces:
        if len(body) >= _LARGE and not self._would_shrink(body):
            return _uncompressed(memoryview(body))
        if in_haste:
            return [self._in_haste(body)]
        if kind != FrameKind.EVENTS or not 0 < len(body) <= PART_SIZE:
            return [self._whole(body)]
        if self._size + len(body) > STREAM_SIZE or self._parts == STREAM_PARTS:
            self.begin_stream()
        self._size, self._parts = self._size + len(body), self._parts + 1
        start = self._stream.compress(body)
        rest = self._stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        return [_PART_HEAD.pack(len(body)), start, rest]

    def _would_shrink(self, body: bytes | memoryview) -> bool:
        places = range(0, len(body), len(body) // _SAMPLES)
        sample = b"".join(body[at : at + _SAMPLE] for at in places)
        return len(self._whole(sample)) <= 0.97 * len(sample)


def _uncompressed(body: memoryview) -> Pieces:
    """A zstd frame of one segment that states its size, and has only raw blocks (RFC 8878)."""
    pieces: Pieces = [_ZSTD_HEAD.pack(zstandard.MAGIC_NUMBER, 0b10100000, len(body))]
    for at in range(0, len(body), _ZSTD_BLOCK):
        block, is_last = body[at : at + _ZSTD_BLOCK], at + _ZSTD_BLOCK >= len(body)
        pieces += (len(block) << 3 | is_last).to_bytes(3, "little"), block
    return pieces


def is_part(packed: bytes) -> bool:
    return not packed.startswith(zstandard.FRAME_HEADER)


def begins_stream(part: bytes) -> bool:
    return part.startswith(zstandard.FRAME_HEADER, _PART_HEAD.size)


def stated_size(packed: bytes) -> int:
    if is_part(packed):
        return int.from_bytes(packed[: _PART_HEAD.size], "little")
    return zstandard.frame_content_size(packed)


class StreamInflater:
    """Takes the parts of one stream in order, and keeps their bodies. Raises ZstdError."""

    def __init__(self) -> None:
        self.bodies: list[bytes] = []
        self._output = _Output()
        decompressor = zstandard.ZstdDecompressor(max_window_size=1 << _WINDOW_LOG)
        self._input = decompressor.stream_writer(self._output, PART_SIZE + 1)  # type: ignore[arg-type]

    def add(self, part: bytes) -> None:
        self._output.room = stated_size(part)
        self._input.write(memoryview(part)[_PART_HEAD.size :])
        if self._output.room:
            raise zstandard.ZstdError("a part is shorter than it states")
        self.bodies.append(b"".join(self._output.pieces))
        self._output.pieces.clear()


class _Output:
    """It stops a part that goes on beyond its stated size, before that fills the memory."""

    def __init__(self) -> None:
        self.room = 0
        self.pieces: list[bytes] = []

    def write(self, piece: bytes) -> None:
        self.room -= len(piece)
        if self.room < 0:
            raise zstandard.ZstdError("a part is longer than it states")
        self.pieces.append(piece)
