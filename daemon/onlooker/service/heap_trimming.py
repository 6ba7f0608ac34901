"""Keeping a long-lived process small. The C calls are glibc's; another library needs neither."""

import contextlib
import ctypes
import gc

_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def share_one_heap() -> None:
    """Call it before any thread starts. A thread's own heap would keep its peak for good."""
    with contextlib.suppress(AttributeError):
        _libc.mallopt(_ARENA_MAX, 1)


def settle() -> None:
    """What is alive now stays, so no collector, here or in a child, need touch its pages again."""
    give_back(collect=True)
    gc.freeze()


def give_back(collect: bool) -> None:
    if collect:
        gc.collect()
    with contextlib.suppress(AttributeError):
        _libc.malloc_trim(0)
