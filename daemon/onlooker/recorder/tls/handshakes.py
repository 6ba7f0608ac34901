"""Putting probes in each recorded process that begins a TLS handshake.

The kernel holds the hello back and reports it (bpf/handshakes.h). The files that the process has
loaded by then are probed, and the hello is let go. So it does not matter how a program was
started, or where its TLS library is, and a run that uses no TLS pays nothing.
"""

import contextlib
import ctypes
import mmap
import os
import queue
import re
import select
import socket
import stat
import struct
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from onlooker.recorder.kernel import bpf
from onlooker.recorder.kernel.descriptors import pidfd_open
from onlooker.recorder.tls import uprobes
from onlooker.recorder.tls.function_cache import FunctionCache
from onlooker.recorder.tls.uprobes import Functions

EGRESS = 1  # in `enum bpf_attach_type`
WHOLE_RUN = 0
"""In place of a pid."""
HANDSHAKE = struct.Struct("=Q8sIIi4x")
_RING_SIZE, _PREAMBLE, _BUSY = 1 << 16, 8, 1 << 31
_CODE = re.compile(rb"^(\w+)-(\w+) ..xp \w+ (\w+:\w+ [1-9]\d*) ", re.MULTILINE)
_PIDFD_GETFD, _SO_COOKIE = 438, 57
_FILES_AT_ONCE, _MAX_DESCRIPTORS, _MAX_REASONS = 128, 640, 512
_TIDYING = 2.0
_UNKNOWN = "its program has no TLS library that Onlooker knows"
_libc = ctypes.CDLL(None)


class _Handshake(NamedTuple):
    socket: int
    process: bytes
    run: int
    pid: int
    fd: int


@dataclass
class _Process:
    pidfd: int
    files: set[bytes] = field(default_factory=set)
    """The device and inode of each that has been looked at."""
    links: list[int] = field(default_factory=list)
    problem: str = ""

    @property
    def has_ended(self) -> bool:
        ending = select.poll()
        ending.register(self.pidfd)
        return bool(ending.poll(0))


class Handshakes:
    """Hands each held hello to its run's thread, so that no run can keep another waiting."""

    def __init__(self, loaded: bpf.Loaded) -> None:
        self.loaded, self.cache = loaded, FunctionCache()
        self._runs: dict[int, _Prober] = {}
        threading.Thread(target=self._listen, name="handshakes", daemon=True).start()

    @contextlib.contextmanager
    def opening(
        self, slot: int, cgroup: Path, pid_of: Callable[[bytes], int]
    ) -> Iterator[dict[int, str]]:
        """Open the TLS of the run in that slot. Gives the reason for each process that could not
        be probed, by its pid. `pid_of` tells from the kernel's key whether one is still the run's.
        """
        self._runs[slot] = prober = _Prober(self, pid_of)
        with contextlib.ExitStack() as held:
            held.callback(prober.waiting.put, None)
            held.callback(self._runs.pop, slot)
            try:
                held.callback(os.close, folder := os.open(cgroup, os.O_RDONLY | os.O_DIRECTORY))
                program = self.loaded.programs["on_packet"]
                held.callback(os.close, program.attach_to_cgroup(folder, EGRESS))
            except OSError as error:
                prober.reasons[WHOLE_RUN] = f"handshakes cannot be watched ({error.strerror})"
            yield prober.reasons

    def let_go(self, handshake: _Handshake) -> None:
        self.loaded.maps["held"].put(struct.pack("Q", handshake.socket), bytes(8))

    def _listen(self) -> None:
        ring, page = self.loaded.maps["handshakes"].fd, mmap.PAGESIZE
        taken = memoryview(mmap.mmap(ring, page)).cast("Q")
        shared = mmap.mmap(ring, page + 2 * _RING_SIZE, prot=mmap.PROT_READ, offset=page)
        arrivals = select.poll()
        arrivals.register(ring, select.POLLIN)
        while arrivals.poll():
            at = page + taken[0] % _RING_SIZE
            if struct.unpack_from("I", shared, at)[0] & _BUSY:
                continue
            handshake = _Handshake(*HANDSHAKE.unpack_from(shared, at + _PREAMBLE))
            taken[0] += _PREAMBLE + HANDSHAKE.size
            with contextlib.suppress(OSError, RuntimeError):  # the hold then runs out by itself
                if prober := self._runs.get(handshake.run):
                    prober.take(handshake)
                else:
                    self.let_go(handshake)


class _Prober:
    """One run's probed processes."""

    def __init__(self, host: Handshakes, pid_of: Callable[[bytes], int]) -> None:
        self._host, self._pid_of = host, pid_of
        self.waiting: queue.SimpleQueue[_Handshake | None] = queue.SimpleQueue()
        self.reasons: dict[int, str] = {}
        self._processes: dict[int, _Process] = {}
        self._thread = threading.Thread(target=self._work, name="tls probes", daemon=True)

    def take(self, handshake: _Handshake) -> None:
        self.waiting.put(handshake)
        if self._thread.ident is None:
            self._thread.start()

    def _work(self) -> None:
        for handshake in iter(self._next, None):
            with contextlib.suppress(OSError):  # the hold then runs out by itself
                self._serve(handshake)
        self._forget(list(self._processes))

    def _next(self) -> _Handshake | None:
        while True:
            try:
                return self.waiting.get(timeout=_TIDYING)
            except queue.Empty:
                continue
            finally:
                self._forget([pid for pid, known in self._processes.items() if known.has_ended])

    def _serve(self, handshake: _Handshake) -> None:
        pid = handshake.pid
        try:
            process = self._process(handshake)
            self._probe(pid, process)
            reason = process.problem or ("" if process.links else _UNKNOWN)
        except OSError as error:
            reason = f"its process could not be probed ({error.strerror})"
        self.reasons.pop(pid, None)
        if reason and len(self.reasons) < _MAX_REASONS:
            self.reasons[pid] = reason
        self._host.let_go(handshake)
        if pid in self._processes:
            _send_now(self._processes[pid].pidfd, handshake)

    def _process(self, handshake: _Handshake) -> _Process:
        if handshake.pid not in self._processes:
            if sum(1 + len(known.links) for known in self._processes.values()) > _MAX_DESCRIPTORS:
                raise OSError(0, "too many of the run's processes use TLS at once")
            pidfd = pidfd_open(handshake.pid)
            if self._pid_of(handshake.process) != handshake.pid:  # the pid may be another's by now
                os.close(pidfd)
                raise OSError(0, "it had ended")
            self._processes[handshake.pid] = _Process(pidfd)
        return self._processes[handshake.pid]

    def _probe(self, pid: int, process: _Process) -> None:
        top = Path(f"/proc/{pid}")
        mapped = {file: ends for *ends, file in _CODE.findall((top / "maps").read_bytes())}
        new = [file for file in mapped if file not in process.files]
        for batch in (new[at : at + _FILES_AT_ONCE] for at in range(0, len(new), _FILES_AT_ONCE)):
            with contextlib.ExitStack() as held:
                files = []
                for low, high in map(mapped.__getitem__, batch):
                    link = top / f"map_files/{int(low, 16):x}-{int(high, 16):x}"
                    try:
                        if stat.S_ISREG(link.stat().st_mode):
                            files.append(os.open(link, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY))
                            held.callback(os.close, files[-1])
                    except OSError as error:
                        process.problem = f"a file of its program is unreadable ({error.strerror})"
                found = self._host.cache.functions(files, top.stat().st_uid)
                for file, functions in zip(files, found, strict=True):
                    process.problem = self._attach(pid, process, file, functions) or process.problem
            process.files.update(batch)

    def _attach(self, pid: int, process: _Process, file: int, functions: Functions | None) -> str:
        """Returns what went wrong."""
        if functions is None:
            return "the search of its program for TLS functions failed"
        if functions and not (functions := uprobes.usable(functions)):
            return "this kernel's return probes are unsafe"
        enter, leave = (self._host.loaded.programs[f"on_tls_{n}"] for n in ("enter", "leave"))
        try:
            if functions and not process.has_ended:  # or the pid may be another's
                process.links += uprobes.attach(enter, leave, pid, file, functions)
        except OSError as error:
            return f"the kernel refused the probes ({error.strerror})"
        return ""

    def _forget(self, pids: list[int]) -> None:
        """In another thread, since the kernel takes a while over each probe."""
        gone = [self._processes.pop(pid) for pid in pids]
        if descriptors := [each for process in gone for each in (process.pidfd, *process.links)]:
            threading.Thread(target=lambda: list(map(os.close, descriptors)), daemon=True).start()


def _send_now(pidfd: int, handshake: _Handshake) -> None:
    """TCP would try again in 0.2 s. Uncorking a socket makes it try at once."""
    if (copy := _libc.syscall(ctypes.c_long(_PIDFD_GETFD), pidfd, handshake.fd, 0)) < 0:
        return
    try:
        cookie, size, off = ctypes.c_uint64(), ctypes.c_int(8), ctypes.c_int(0)
        # Through the C library, since Python's sockets may change a descriptor's flags.
        _libc.getsockopt(copy, socket.SOL_SOCKET, _SO_COOKIE, *map(ctypes.byref, (cookie, size)))
        if cookie.value == handshake.socket:
            _libc.setsockopt(copy, socket.IPPROTO_TCP, socket.TCP_CORK, ctypes.byref(off), 4)
    finally:
        os.close(copy)
