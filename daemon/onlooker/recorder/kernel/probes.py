"""The loaded probes, and one run's share of them."""

import contextlib
import ctypes
import os
import platform
import signal
import struct
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from onlooker.bundle.layout import Flag
from onlooker.errors import HostError, UsageError
from onlooker.recorder.guardian import turns_in
from onlooker.recorder.kernel import bcc, libbpf, requirements, syscalls
from onlooker.recorder.kernel.bpf import Loaded
from onlooker.recorder.kernel.descriptors import pidfd_open, pidfd_send_signal
from onlooker.recorder.kernel.ring import Ring
from onlooker.recorder.tls import handshakes, uprobes

MAPS = ("calls", "runs", "cgroups", "prefixes", "processes", "threads", "turns", "rings")
TLS_MAPS = ("held", "handshakes")
TRACEPOINTS = {
    "on_enter": ("sys_enter",),
    "on_leave": ("sys_exit",),
    "on_fork": ("task_newtask",),
    "on_exec": ("sched_process_exec",),
    "on_exit": ("sched_process_exit",),
    "on_cgroup": ("cgroup_attach_task",),
    "on_uring": ("io_uring_submit_req", "io_uring_submit_sqe"),  # renamed in Linux 6.3
}
JOINING_MAPS = ("watcher", "tokens", "watched", "adopting", "spares", "patterns")
JOINING_TRACEPOINTS = {
    "on_arrival": ("sched_process_exec",),
    "on_adoption": ("cgroup_attach_task",),
    "on_mkdir": ("cgroup_mkdir",),
    "on_rmdir": ("cgroup_rmdir",),
}
LIBRARY_PROGRAMS = ("on_tls_enter", "on_tls_leave")
LANES = len(TRACEPOINTS) + 2
MAX_RUNS = 256
MAX_THREADS = 32768
PREFIX_SIZE = 248
CGROUP_PATH_SIZE = 512
ANYONE = 0xFFFFFFFF
GUESTS = 2
CALL_SIZE = 16
PROCESS = struct.Struct("6I")
_MOST_THREAD_SIZE = 1024


class RunState(ctypes.Structure):
    """`struct run` in bpf/state.h."""

    _fields_ = (
        ("high_water", ctypes.c_uint64),
        ("payload_limit", ctypes.c_uint64),
        ("lost_events", ctypes.c_uint64),
        ("lost_tasks", ctypes.c_uint64),
        ("processes", ctypes.c_uint64),
        ("root_dentry", ctypes.c_uint64),
        ("root_mount", ctypes.c_uint64),
        ("pid_level", ctypes.c_uint32),
        ("unprivileged", ctypes.c_uint32),
        ("threads", ctypes.c_uint64),
        ("thread_limit", ctypes.c_uint64),
        ("joins", ctypes.c_uint32),
        ("owner", ctypes.c_uint32),
        ("first_pid", ctypes.c_uint32),
        ("pattern", ctypes.c_uint32),
        ("paused", ctypes.c_uint64),
        ("cgroup", ctypes.c_uint64),
        ("cgroup_path", ctypes.c_char * CGROUP_PATH_SIZE),
    )


def _load(sizes: dict[str, int], btf: Path | None, joins: bool) -> Loaded:
    maps = (*MAPS, *TLS_MAPS, *(JOINING_MAPS if joins else ()))
    programs = dict.fromkeys([*TRACEPOINTS, *([*JOINING_TRACEPOINTS, "own_pid_level"] * joins)], 0)
    programs |= dict.fromkeys(LIBRARY_PROGRAMS, uprobes.attach_type())
    programs["on_packet"] = handshakes.EGRESS
    if btf is None and requirements.kernel_version() >= (6, 2):
        with contextlib.suppress(HostError):  # a kernel without a JIT allows no such loads
            return libbpf.load(libbpf.object_path(direct=True), maps, programs, sizes, None)
    return libbpf.load(libbpf.object_path(), maps, programs, sizes, btf)


class Probes:
    """Attached until this process exits. They ignore every task until a run enrols it."""

    def __init__(self, runs: int = 1, joins: bool = False) -> None:
        """With `joins`, they can also follow processes that others start."""
        possible = Path("/sys/devices/system/cpu/possible").read_text()
        lanes = (int(possible.replace(",", "-").rsplit("-", 1)[-1]) + 1) * LANES
        btf = None if requirements.has_btf() else bcc.kernel_btf()
        self.loader = "bcc" if btf else "libbpf"
        self.loaded = _load({"scratches": lanes, "turns": lanes, "runs": runs}, btf, joins)
        self.maps = maps = self.loaded.maps
        with maps["calls"].mapped(2 * syscalls.CALLS_PER_ABI * CALL_SIZE) as calls:
            for index, call in syscalls.table(platform.machine()):
                calls[index * CALL_SIZE : (index + 1) * CALL_SIZE] = call
        self.runs = maps["runs"].mapped(runs * ctypes.sizeof(RunState))
        self.free_slots = list(range(runs))
        self.turns = turns_in(maps["turns"].fd, lanes)
        self.pid_level = self.loaded.programs["own_pid_level"].run_once() if joins else 0
        self.handshakes = handshakes.Handshakes(self.loaded)
        # In this order, which is the one that they run in.
        for name, tracepoints in ((JOINING_TRACEPOINTS if joins else {}) | TRACEPOINTS).items():
            if name != "on_adoption":
                self._attach(name, tracepoints)
        if joins:  # last, or on_cgroup would take each adoption for a move
            self._attach("on_adoption", JOINING_TRACEPOINTS["on_adoption"])

    def _attach(self, name: str, tracepoints: Iterable[str]) -> None:
        for tracepoint in tracepoints:
            try:
                self.loaded.programs[name].attach(tracepoint)
                return
            except FileNotFoundError:
                continue
            except OSError as error:
                raise HostError(f"cannot attach to {tracepoint}: {error.strerror}") from None
        if name != "on_uring":  # a kernel without io_uring needs no probe for it
            raise HostError(f"this kernel has no tracepoint {' or '.join(tracepoints)}")

    def skipped_runs(self) -> int:
        return sum(program.skipped_runs() for program in self.loaded.programs.values())

    def processes(self) -> Iterator[tuple[bytes, int, int]]:
        """The kernel's key, the run's slot and the pid of each recorded process."""
        for key in self.maps["processes"].keys(8):
            if value := self.maps["processes"].get(key, PROCESS.size):
                slot, pid, *_ = PROCESS.unpack(value)
                yield key, slot, pid


class Tap:
    """One run's ring, counters and path policy."""

    def __init__(self, probes: Probes, ring_size: int, thread_limit: int = MAX_THREADS) -> None:
        self._probes, self._maps = probes, probes.maps
        try:
            self.slot = probes.free_slots.pop(0)
        except IndexError:
            raise UsageError(f"the probes can follow only {MAX_RUNS} runs at once") from None
        self.key = struct.pack("I", self.slot)
        self._prefixes: set[bytes] = set()
        self._closing = threading.Lock()
        self.is_open = True
        self.state = RunState.from_buffer(probes.runs, self.slot * ctypes.sizeof(RunState))
        ctypes.memset(ctypes.addressof(self.state), 0, ctypes.sizeof(RunState))
        try:
            self.ring = Ring(ring_size, probes.turns)
        except OSError as error:
            probes.free_slots.append(self.slot)
            raise HostError(
                f"cannot make a ring of {ring_size:,} bytes: {error.strerror}"
            ) from None
        self.state.high_water = self.ring.high_water
        self.state.payload_limit = self.ring.payload_limit
        self.state.thread_limit, self.state.pid_level = thread_limit, probes.pid_level
        self._maps["rings"].put(self.key, struct.pack("I", self.ring.fd))

    def cover(self, cgroup_id: int) -> None:
        """Record whoever comes into that cgroup."""
        self.state.cgroup = cgroup_id
        self._maps["cgroups"].put(struct.pack("Q", cgroup_id), self.key)

    def uncover(self) -> None:
        key = struct.pack("Q", self.state.cgroup)
        if self._maps["cgroups"].get(key, len(self.key)) == self.key:
            self._maps["cgroups"].delete(key)

    def set_policy(self, prefix: bytes, policy: Flag) -> None:
        """Keep reads under a prefix, or withhold all bytes there."""
        if len(prefix) > PREFIX_SIZE and policy == Flag.WITHHELD:
            return  # a shortened prefix would hide more than was asked
        prefix = prefix[:PREFIX_SIZE]
        key = struct.pack(f"II{PREFIX_SIZE}s", 8 * (4 + len(prefix)), self.slot, prefix)
        self._maps["prefixes"].put(key, struct.pack("I", policy))
        self._prefixes.add(key)

    def opening_tls(self, cgroup: Path) -> contextlib.AbstractContextManager[dict[int, str]]:
        return self._probes.handshakes.opening(self.slot, cgroup, self._pid)

    def fill(self) -> float:
        """The part of the ring that is in use. Any thread may ask."""
        with self._closing:
            return self.ring.fill / self.ring.size if self.is_open else 0.0

    def processes(self) -> dict[bytes, int]:
        """The pids of the run's live processes, in its cgroup or not, by their kernel keys."""
        return {key: pid for key, slot, pid in self._probes.processes() if slot == self.slot}

    def send_signal(self, number: signal.Signals) -> list[int]:
        """Signal each live process of the run, and return their pids."""
        signalled = []
        for key, pid in self.processes().items():
            with contextlib.suppress(ProcessLookupError):
                pidfd = pidfd_open(pid)
                try:
                    if self._pid(key) == pid:  # so the pid was not reused before we pinned it
                        pidfd_send_signal(pidfd, number)
                        signalled.append(pid)
                finally:
                    os.close(pidfd)
        return signalled

    def close(self) -> None:
        """Forget the run, and whichever of its processes still live. Its slot is free again."""
        self.uncover()
        self._maps["rings"].delete(self.key)  # which waits for the probes that are using it
        for name in ("threads", "processes") if self.state.threads or self.state.processes else ():
            table = self._maps[name]
            for key in list(table.keys(8)):
                if (table.get(key, _MOST_THREAD_SIZE) or b"").startswith(self.key):
                    table.delete(key)
        for key in self._prefixes:
            self._maps["prefixes"].delete(key)
        with self._closing:
            self.is_open = False
            self.ring.close()
        self._probes.free_slots.append(self.slot)

    def _pid(self, key: bytes) -> int:
        value = self._maps["processes"].get(key, PROCESS.size)
        slot, pid, *_ = PROCESS.unpack(value) if value else (None, 0, 0)
        return pid if slot == self.slot else 0
