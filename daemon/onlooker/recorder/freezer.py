"""The recorder's side of the guardian, and the freezes that are ordered."""

import contextlib
import mmap
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator

from onlooker.errors import HostError
from onlooker.recorder import guardian
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.recorder.kernel.descriptors import memfd_create
from onlooker.recorder.kernel.probes import Probes
from onlooker.recorder.kernel.ring import Ring
from onlooker.recorder.orphaned_runs import ThawNote, thaw_orphans

_SCRIPT = [sys.executable, "-I", "-S", "-B", guardian.__file__]
_Guardian = tuple[subprocess.Popen[bytes], socket.socket]
_standing_by: list[_Guardian] = []


def stand_by() -> None:
    """Start the next run's guardian now, so that the run need not wait for it."""
    if not _standing_by:
        _standing_by.append(_started())


def _started() -> _Guardian:
    ours, theirs = socket.socketpair()
    with theirs:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            _SCRIPT, stdin=theirs.fileno(), stdout=quiet, env={}, start_new_session=True
        )
    return process, ours


def _taken() -> _Guardian:
    with contextlib.suppress(IndexError):
        process, line = _standing_by.pop()
        if process.poll() is None:
            return process, line
        line.close()
    return _started()


class Guardian:
    def __init__(
        self, probes: Probes, ring: Ring, cgroup: Cgroup | None, bundle: int, owner: tuple[int, int]
    ) -> None:
        """There is no cgroup if the processes had ended before it could be learned."""
        self._ring, self._cgroup = ring, cgroup
        self._copy = mmap.mmap(-1, ring.size, mmap.MAP_PRIVATE)
        try:
            switch = os.open(cgroup.path / "cgroup.freeze" if cgroup else os.devnull, os.O_WRONLY)
        except FileNotFoundError:
            switch = os.open(os.devnull, os.O_WRONLY)
        self._memory = open(memfd_create("onlooker-guardian"), "r+b", 0)  # noqa: SIM115
        try:
            memory = self._memory.fileno()
            os.ftruncate(memory, guardian.SHARED_SIZE)
            self._shared = memoryview(mmap.mmap(memory, guardian.SHARED_SIZE)).cast("Q")
            self._process, self._socket = _taken()
            own = os.fsencode(cgroup.path) if cgroup and cgroup.nonce else b""
            task = b"%d %d %d %d %b" % (ring.size, len(probes.turns), *owner, own)
            passed = (ring.fd, probes.maps["turns"].fd, switch, memory, bundle)
            socket.send_fds(self._socket, [task], passed)
        finally:
            os.close(switch)
        self.pid = self._process.pid
        thaw_orphans()
        self._note = ThawNote(cgroup)
        self._note.set(True)

    @property
    def freezes(self) -> tuple[int, float]:
        """How often the ring ran high, and for how many seconds in all."""
        return self._shared[guardian.FREEZES], self._shared[guardian.FROZEN] / 1e9

    @property
    def is_holding(self) -> bool:
        return bool(self._shared[guardian.HELD])

    def take_records(self) -> Iterator[memoryview]:
        """Copies of all records so far, so that storing them holds no room in the ring. Each is
        overwritten by the next, since fresh memory would cost more than the copying does.
        """
        ring, shared = self._ring, self._shared
        end = ring.end()
        if shared[guardian.TAKEN] >= end:
            self._copy.madvise(mmap.MADV_DONTNEED)
        while (start := shared[guardian.TAKEN]) < end:
            if shared[guardian.MOVED] <= start:
                records = memoryview(self._copy)[: end - start]
                records[:] = ring.span(start, end)
            if (moved := shared[guardian.MOVED]) > start:  # perhaps while we were copying
                at = guardian.SHARED_SIZE + start
                records = memoryview(os.pread(self._memory.fileno(), moved - start, at))
            shared[guardian.TAKEN] = start + len(records)
            ring.release(start + len(records))
            yield records

    def await_ready(self) -> None:
        with contextlib.suppress(ConnectionError):
            if self._socket.recv(1):
                return
        raise HostError("the guardian did not start")

    def hold(self, held: bool) -> None:
        """Freeze the run so that the guardian never thaws it, or let it go on."""
        self._shared[guardian.HELD] = held
        self._note.set(not held)  # a freeze that was ordered outlasts us
        if self._cgroup:
            (self._cgroup.freeze if held else self._cgroup.thaw)()

    def check(self) -> None:
        """A guardian that was killed may have left the run frozen."""
        if self._process.returncode is None and self._process.poll() is not None:
            self.hold(self.is_holding)

    def dismiss(self) -> None:
        self._process.send_signal(signal.SIGCONT)
        with contextlib.closing(self._memory), self._socket:
            with contextlib.suppress(OSError):  # it has gone already
                self._socket.send(b"done", socket.MSG_NOSIGNAL)
            self._process.wait()
        self._note.set(False)
        self._copy.madvise(mmap.MADV_DONTNEED)
        # The mapping holds a descriptor, which would otherwise wait for the collector.
        self._shared = memoryview(bytearray(self._shared.tobytes())).cast("Q")


def remove_cgroup(cgroup: Cgroup) -> None:
    if not cgroup.is_populated():
        guardian.remove_cgroup(str(cgroup.path))
    else:  # something lives on in it, so wait elsewhere
        quiet = subprocess.DEVNULL
        command = [*_SCRIPT, str(cgroup.path)]
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
