"""The limits within which a stream is decoded. Past one, that stream is undecoded."""

MAX_MESSAGE = 256 << 20
MAX_HEADERS = 1 << 20
MAX_OPEN = 4096
"""Requests on one connection that wait for their replies."""
MAX_DEPTH = 200
MAX_VALUES = 8_000_000

_FREE_INFLATION = 512 << 20
_RATIO = 64


class Undecodable(Exception):
    """The message says what is wrong with the stream."""


class Budget:
    """What decompression may yield in a whole run, so that many small bombs fail like one."""

    def __init__(self) -> None:
        self._left = _FREE_INFLATION

    def earn(self, packed: int) -> None:
        self._left += packed * _RATIO

    def spend(self, plain: int) -> None:
        if plain > self._left:
            raise Undecodable("it inflates past the limit")
        self._left -= plain


def check_size(size: int) -> None:
    if size > MAX_MESSAGE:
        raise Undecodable(f"a message is larger than {MAX_MESSAGE >> 20} MiB")
