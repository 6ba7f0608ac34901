"""Calls that Python leaves out if it was built for an old C library, as conda's and uv's are."""

import ctypes
import os

_SEND_SIGNAL, _OPEN = 424, 434  # the same on every architecture
_CLOSE_ON_EXEC = 1
_libc = ctypes.CDLL(None, use_errno=True)


def pidfd_open(pid: int) -> int:
    return _checked(_libc.syscall(*map(ctypes.c_long, (_OPEN, pid, 0))))


def pidfd_send_signal(pidfd: int, number: int) -> None:
    _checked(_libc.syscall(*map(ctypes.c_long, (_SEND_SIGNAL, pidfd, number, 0, 0))))


def memfd_create(name: str) -> int:
    return _checked(_libc.memfd_create(name.encode(), _CLOSE_ON_EXEC))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
