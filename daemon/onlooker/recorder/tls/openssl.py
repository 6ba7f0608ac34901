"""Probes on OpenSSL's functions. The caller finds the files, and the recorder attaches to them."""

import contextlib
import ctypes
import glob
import os
import platform
import shutil
import struct
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from onlooker.errors import UsageError
from onlooker.recorder.kernel import bpf, requirements
from onlooker.recorder.tls import elf

MAX_FILES = 16
_MAX_PROBED = 256
_WRITES, _COUNTS_APART, _FREES = 1, 2, 4  # as in bpf/tls.h
_FUNCTIONS = {
    "SSL_read": 0,
    "SSL_read_ex": _COUNTS_APART,
    "SSL_write": _WRITES,
    "SSL_write_ex": _WRITES | _COUNTS_APART,
    "SSL_free": _FREES,
}
_RUNTIMES = ("node", "python3")
_SYSTEM = ("/usr/lib/*-linux-*", "/usr/lib64", "/usr/lib", "/usr/local/lib")
_SOURCE = Path("/sys/bus/event_source/devices/uprobe/type")
_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
_ON_RETURN, _CLOSE_ON_EXEC = 1, 8


def is_safe() -> bool:
    """In these kernels a return probe kills any process under seccomp that meets it."""
    version = requirements.kernel_version(3)
    broken = (6, 11) <= version < (6, 12, 14) or (6, 13) <= version < (6, 13, 3)
    return _SOURCE.exists() and not (broken and platform.machine() == "x86_64")


@contextlib.contextmanager
def opened(executable: str, search_path: str, named: Iterable[str]) -> Iterator[list[int]]:
    """Descriptors of the files with OpenSSL in them that the command is likely to use."""
    programs = [executable, *filter(None, (shutil.which(n, path=search_path) for n in _RUNTIMES))]
    programs = [os.path.realpath(program) for program in programs]
    # Conda and the like keep their own beside their programs.
    folders = [*_SYSTEM, *(glob.escape(str(Path(p).parent.parent / "lib")) for p in programs)]
    likely = [*programs, *(p for folder in folders for p in glob.glob(f"{folder}/libssl.so.*"))]
    files: dict[tuple[int, int], int] = {}
    with contextlib.ExitStack() as held:
        for path in [*(named := list(named)), *likely]:
            try:
                file = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                held.callback(os.close, file)
                problem = "" if _functions(file) else "it has no symbols for SSL_read and SSL_write"
            except OSError as error:
                problem = str(error.strerror)
            if not problem:
                files.setdefault((os.fstat(file).st_dev, os.fstat(file).st_ino), file)
            elif path in named:
                raise UsageError(f"cannot probe the TLS library {path}: {problem}")
        yield list(files.values())[:MAX_FILES]


def _functions(file: int) -> dict[str, int]:
    found = elf.function_offsets(file, _FUNCTIONS, platform.machine())
    return found if found.keys() >= {"SSL_read", "SSL_write", "SSL_free"} else {}


@dataclass
class _Probed:
    links: contextlib.ExitStack
    users: int = 0
    last_used: float = 0.0

    def is_unused(self, seconds: float) -> bool:
        return not self.users and time.monotonic() - self.last_used > seconds


class Libraries:
    """The files that are probed. Each is probed once, however many runs use it."""

    def __init__(self, enter: bpf.Program, leave: bpf.Program) -> None:
        self._enter, self._leave = enter, leave
        self._probed: dict[tuple[int, int], _Probed] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def watching(self, files: Sequence[int]) -> Iterator[None]:
        """A file that the kernel will not probe leaves its streams opaque."""
        used = []
        try:
            for file in files[:MAX_FILES] if is_safe() else ():
                status = os.fstat(file)
                with self._lock:
                    key = (status.st_dev, status.st_ino)
                    if key not in self._probed and len(self._probed) < _MAX_PROBED:
                        self._probed[key] = _Probed(self._links(file))
                    if probed := self._probed.get(key):
                        probed.users += 1
                        used.append(probed)
            yield
        finally:
            with self._lock:
                for probed in used:
                    probed.users, probed.last_used = probed.users - 1, time.monotonic()

    def any_unused(self, seconds: float) -> bool:
        return any(probed.is_unused(seconds) for probed in list(self._probed.values()))

    def release_unused(self, seconds: float) -> None:
        """A probe slows every process that calls the function, recorded or not."""
        with self._lock:
            for key, probed in list(self._probed.items()):
                if probed.is_unused(seconds):
                    self._probed.pop(key).links.close()

    def _links(self, file: int) -> contextlib.ExitStack:
        entries = {offset: _FUNCTIONS[name] for name, offset in _functions(file).items()}
        returns = {offset: how for offset, how in entries.items() if how != _FREES}
        path = b"/proc/self/fd/%d" % file
        with contextlib.suppress(OSError), contextlib.ExitStack() as attached:
            for program, cookies in (self._enter, entries), (self._leave, returns):
                for held in _attach(program, path, cookies, program is self._leave):
                    attached.callback(os.close, held)
            return attached.pop_all()  # all or none, or a stream would have holes that nobody sees
        return contextlib.ExitStack()


def attach_type() -> int:
    """What the programs must be loaded as. One link for many functions detaches far sooner."""
    return bpf.TO_FUNCTIONS if requirements.kernel_version() >= (6, 6) else 0


def _attach(
    program: bpf.Program, path: bytes, cookies: dict[int, int], on_return: bool
) -> Iterator[int]:
    if attach_type():
        yield program.attach_to_functions(path, cookies, on_return)
        return
    for offset, cookie in cookies.items():
        yield (event := _uprobe(path, offset, on_return))
        yield program.attach_to_event(event, cookie)


def _uprobe(name: bytes, offset: int, on_return: bool) -> int:
    path = ctypes.create_string_buffer(name)
    fields = (int(_SOURCE.read_text()), 128, _ON_RETURN * on_return, ctypes.addressof(path), offset)
    attributes = ctypes.create_string_buffer(struct.pack("IIQ40xQQ", *fields), 128)
    libc, number = ctypes.CDLL(None, use_errno=True), _PERF_EVENT_OPEN[platform.machine()]
    event: int = libc.syscall(ctypes.c_long(number), attributes, -1, 0, -1, _CLOSE_ON_EXEC)
    if event < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return event
