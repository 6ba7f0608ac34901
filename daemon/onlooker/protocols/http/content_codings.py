"""HTTP's content codings, undone a bounded piece at a time."""

import zlib
from collections.abc import Callable, Iterable, Iterator

import brotli
import zstandard

from onlooker.protocols.limits import Budget, Undecodable

Step = Callable[[bytes], Iterator[bytes]]

_PIECE = 1 << 20
_ZSTD_SLICE = 1024  # it has no limit on its output, and this much yields at most 32 MiB
_MAX_CODINGS = 4


def _zlib() -> Step:
    inflater = zlib.decompressobj(wbits=47)  # with a gzip or a zlib header

    def step(data: bytes) -> Iterator[bytes]:
        nonlocal inflater
        while True:
            if inflater.eof and data:
                inflater = zlib.decompressobj(wbits=47)
            yield (plain := inflater.decompress(data, _PIECE))
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            if not data and (inflater.eof or len(plain) < _PIECE):
                return

    return step


def _brotli() -> Step:
    inflater = brotli.Decompressor()

    def step(data: bytes) -> Iterator[bytes]:
        while plain := inflater.process(data, output_buffer_limit=_PIECE):
            yield plain
            data = b""

    return step


def _zstd() -> Step:
    inflater = zstandard.ZstdDecompressor().decompressobj(read_across_frames=True)

    def step(data: bytes) -> Iterator[bytes]:
        for at in range(0, len(data), _ZSTD_SLICE):
            yield inflater.decompress(data[at : at + _ZSTD_SLICE])

    return step


_CODINGS = {"gzip": _zlib, "x-gzip": _zlib, "deflate": _zlib, "br": _brotli, "zstd": _zstd}


class Codings:
    def __init__(self, header: str, budget: Budget) -> None:
        names = [name for name in header.lower().replace(",", " ").split() if name != "identity"]
        if len(names) > _MAX_CODINGS or not _CODINGS.keys() >= set(names):
            raise Undecodable(f"its content coding is unknown: {header[:40]}")
        self._steps = [_CODINGS[name]() for name in reversed(names)]
        self._budget = budget

    def undo(self, data: bytes) -> Iterable[bytes]:
        if self._steps:
            return self._inflated(data)
        return [data] if data else []

    def _inflated(self, data: bytes) -> Iterator[bytes]:
        self._budget.earn(len(data))
        try:
            yield from self._from(0, data)
        except (zlib.error, brotli.error, zstandard.ZstdError):
            raise Undecodable("a compressed body is damaged") from None

    def _from(self, index: int, data: bytes) -> Iterator[bytes]:
        if data and index == len(self._steps):
            yield data
        elif data:
            for piece in self._steps[index](data):
                self._budget.spend(len(piece))
                yield from self._from(index + 1, piece)
