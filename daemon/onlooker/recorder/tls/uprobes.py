"""Probes on the TLS functions of one process. No other process that uses the file gets them."""

import contextlib
import ctypes
import os
import platform
import struct
from collections.abc import Iterator, Mapping
from enum import IntEnum
from pathlib import Path

from onlooker.recorder.kernel import bpf, requirements

_SOURCE = Path("/sys/bus/event_source/devices/uprobe/type")
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_ON_RETURN, _CLOSE_ON_EXEC = 1, 8


class Function(IntEnum):
    """What a probed function does, as in bpf/tls.h."""

    READ = 0
    READ_EX = 1
    WRITE = 2
    WRITE_EX = 3
    FREE = 4
    LOG_SECRET = 5
    GO_LOG_SECRET = 6
    DERIVE_SECRET = 7


_LOGGERS = (Function.LOG_SECRET, Function.GO_LOG_SECRET)
Functions = Mapping[int, Function]
"""By their offsets in a file."""


def attach_type() -> int:
    """What the programs must be loaded as. One link for many functions detaches far sooner, but
    before Linux 6.10 it followed only a process's first thread.
    """
    return bpf.TO_FUNCTIONS if requirements.kernel_version() >= (6, 10) else 0


def usable(functions: Functions) -> Functions:
    """In some kernels a return probe kills any process under seccomp that meets it."""
    version = requirements.kernel_version(3)
    broken = (6, 11) <= version < (6, 12, 14) or (6, 13) <= version < (6, 13, 3)
    if not broken or platform.machine() != "x86_64":
        return functions
    return {offset: function for offset, function in functions.items() if function in _LOGGERS}


def attach(
    enter: bpf.BpfProgram, leave: bpf.BpfProgram, pid: int, file: int, functions: Functions
) -> list[int]:
    """Returns the descriptors that keep the probes in place."""
    unwatched = (Function.FREE, *_LOGGERS)
    returns = {at: function for at, function in functions.items() if function not in unwatched}
    path, links = b"/proc/self/fd/%d" % file, []
    with contextlib.ExitStack() as attached:
        for program, cookies in (enter, functions), (leave, returns):
            for link in _links(program, pid, path, cookies, program is leave) if cookies else ():
                attached.callback(os.close, link)
                links.append(link)
        attached.pop_all()  # all or none, or a stream would have holes that nobody sees
    return links


def _links(
    program: bpf.BpfProgram, pid: int, path: bytes, cookies: Functions, on_return: bool
) -> Iterator[int]:
    if attach_type():
        yield program.attach_to_functions(pid, path, cookies, on_return)
        return
    for offset, cookie in cookies.items():
        yield (event := _uprobe(pid, path, offset, on_return))
        yield program.attach_to_event(event, cookie)


def _uprobe(pid: int, name: bytes, offset: int, on_return: bool) -> int:
    path = ctypes.create_string_buffer(name)
    fields = (int(_SOURCE.read_text()), 128, _ON_RETURN * on_return, ctypes.addressof(path), offset)
    attributes = ctypes.create_string_buffer(struct.pack("IIQ40xQQ", *fields), 128)
    libc, number = ctypes.CDLL(None, use_errno=True), _PERF_EVENT_OPEN[platform.machine()]
    event: int = libc.syscall(ctypes.c_long(number), attributes, pid, -1, -1, _CLOSE_ON_EXEC)
    if event < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return event
