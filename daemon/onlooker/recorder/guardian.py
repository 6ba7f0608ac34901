"""The guardian: a small process that freezes the run while its ring is high.

It is apart from the recorder so that a stalled recorder loses nothing, and a dead one leaves
nobody frozen. It runs as a script and imports only the standard library, to start fast.

A freeze waits for as long as any process on the host is being moved between cgroups, and a ring
can fill sooner. So until the freeze is through, the guardian moves the ring's records to the
overflow, a file in memory, where each byte lies at its position in the ring's stream.
"""

import _socket
import _thread
import contextlib
import mmap
import os
import select
import sys
import time

_POLL_WHILE_FROZEN, _POLL_WHILE_FREEZING = 0.001, 0.0001
TURN_SIZE = 64
_OVERFLOW_RINGS, _MAX_OVERFLOW = 16, 256 << 20
HELD, FREEZES, FROZEN, TAKEN, MOVED = range(5)
"""The words that it shares with the recorder: whether a freeze was ordered, the number and the
nanoseconds of its own, and the positions up to which the recorder has taken records and the
guardian has moved them."""
SHARED_SIZE = 40
"""The overflow follows them, in the same file."""


class RingView:
    """A BPF ring buffer, read in spans and without looking at single records."""

    def __init__(self, fd: int, size: int, turns: memoryview) -> None:
        self.fd, self.size, self._turns, page = fd, size, turns, mmap.PAGESIZE
        self.high_water = size // 4
        """Past this fill the run is frozen."""
        self.consumer = memoryview(mmap.mmap(fd, page)).cast("Q")
        # The kernel maps the data twice in a row, so a span that wraps is still one slice.
        shared = memoryview(mmap.mmap(fd, page + 2 * size, prot=mmap.PROT_READ, offset=page))
        self.producer, self._data = shared[:8].cast("Q"), shared[page:]

    @property
    def fill(self) -> int:
        return self.producer[0] - self.consumer[0]

    def end(self) -> int:
        """The position after all records so far, once those still being written are finished."""
        if (end := self.producer[0]) != self.consumer[0]:
            for lane, turn in enumerate(self._turns.tolist()):
                while turn & 1 and self._turns[lane] == turn:
                    time.sleep(1e-6)  # a yield of the guardian's would not let the writer run
        return end

    def span(self, start: int, end: int) -> memoryview:
        return self._data[start % self.size :][: end - start]

    def release(self, end: int) -> None:
        self.consumer[0] = max(self.consumer[0], end)


def turns_in(table: int, lanes: int) -> memoryview:
    """The counter of each `struct turn` in bpf/state.h."""
    return memoryview(mmap.mmap(table, TURN_SIZE * lanes)).cast("Q")[:: TURN_SIZE // 8]


def hand_over(bundle: int, uid: int, gid: int) -> None:
    """Give the bundle to its owner, the top folder last, since that lets them in."""
    for _, folders, files, folder in os.fwalk(dir_fd=bundle, topdown=False):
        for name in folders + files:
            os.chown(name, uid, gid, dir_fd=folder, follow_symlinks=False)
    os.fchown(bundle, uid, gid)


def remove_cgroup(path: str) -> None:
    """Remove it, and any that the run nested in it, once its last process has gone."""
    with contextlib.suppress(OSError), open(f"{path}/cgroup.events", "rb", buffering=0) as events:
        changes = select.poll()
        changes.register(events, select.POLLPRI)
        while b"populated 1" in os.pread(events.fileno(), 256, 0):
            changes.poll(1000)
        for folder, _, _ in os.walk(path, topdown=False):
            os.rmdir(folder)


def thaw(switch: int, shared: memoryview) -> None:
    """Unless a freeze was ordered, which may also happen meanwhile."""
    with contextlib.suppress(OSError):  # the cgroup is gone
        if not shared[HELD]:
            os.write(switch, b"0")
        if shared[HELD]:
            os.write(switch, b"1")


def guard(ring: RingView, switch: int, memory: int, shared: memoryview) -> None:
    """Until the recorder closes our input."""
    asked, moving, acting = (_thread.allocate_lock() for _ in range(3))
    is_freezing = False
    most = min(_OVERFLOW_RINGS * ring.size, _MAX_OVERFLOW)

    def move_records() -> None:
        while asked.acquire():
            # Most freezes are through before the ring has gained this much, and need no moving.
            while is_freezing and ring.fill < ring.high_water + ring.size // 32:
                time.sleep(_POLL_WHILE_FREEZING)
            with moving, contextlib.suppress(OSError):  # without memory, the loss is counted
                while is_freezing and shared[MOVED] - shared[TAKEN] < most:
                    start, end = max(shared[TAKEN], shared[MOVED]), ring.end()
                    if end - start < ring.high_water // 2:
                        time.sleep(_POLL_WHILE_FREEZING)
                    elif (
                        os.pwrite(memory, ring.span(start, end), SHARED_SIZE + start) < end - start
                    ):
                        break
                    else:
                        shared[MOVED] = end  # first, so the recorder knows that its copy is stale
                        ring.release(end)

    def freeze_until_drained() -> None:
        nonlocal is_freezing
        began, is_freezing = time.monotonic_ns(), True
        try:
            with contextlib.suppress(RuntimeError):  # it has not yet woken from the last time
                asked.release()
            with contextlib.suppress(OSError):
                os.write(switch, b"1")
            is_freezing = False
            with moving:
                while shared[TAKEN] < max(shared[MOVED], ring.producer[0] - ring.high_water // 2):
                    if select.select([0], [], [], _POLL_WHILE_FROZEN)[0]:
                        break
                else:
                    os.ftruncate(memory, SHARED_SIZE)
        finally:
            thaw(switch, shared)
        shared[FREEZES] += 1
        shared[FROZEN] += time.monotonic_ns() - began

    def watch(cpus: list[int]) -> None:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cpus)
        wakeups = select.epoll()
        wakeups.register(ring.fd, select.EPOLLIN | select.EPOLLET)
        wakeups.register(0, select.EPOLLIN)
        while all(fd != 0 for fd, _ in wakeups.poll()):
            with acting:
                if ring.producer[0] - shared[TAKEN] > ring.high_water:
                    freeze_until_drained()

    asked.acquire()
    _thread.start_new_thread(move_records, ())  # now, since a new thread waits as a freeze does
    # A hypervisor can stall one CPU for longer than the ring lasts, while the agent writes on
    # another. So each half of the CPUs has a thread that watches.
    cpus = sorted(os.sched_getaffinity(0))
    _thread.start_new_thread(watch, (cpus[1::2] or cpus,))
    os.write(0, b"!")
    watch(cpus[::2])
    acting.acquire()  # so that the other thread leaves nobody frozen


def serve() -> None:
    """Its input is a socket, on which its task comes, so that it can be started ahead of need."""
    line = _socket.socket(fileno=0)
    task, extras, _, _ = line.recvmsg(1 << 16, _socket.CMSG_SPACE(20))
    if not extras:
        return
    ring, turns, switch, memory, bundle = memoryview(extras[0][2]).cast("i")
    *numbers, own_cgroup = task.split(b" ", 4)  # which is empty if the cgroup is another's
    ring_size, lanes, uid, gid = map(int, numbers)
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    except OSError:
        with contextlib.suppress(OSError):
            os.nice(-20)
    shared = memoryview(mmap.mmap(memory, SHARED_SIZE)).cast("Q")
    with contextlib.suppress(ConnectionError):
        guard(RingView(ring, ring_size, turns_in(turns, lanes)), switch, memory, shared)
        if os.read(0, 1):
            os._exit(0)
    # The recorder died, so its last duties are ours.
    thaw(switch, shared)
    hand_over(bundle, uid, gid)
    os.closerange(3, 64)
    if own_cgroup:  # in a fresh process, so that the ring's memory is freed during the wait
        os.execv(sys.executable, [*sys.orig_argv, os.fsdecode(own_cgroup)])


if __name__ == "__main__":
    if sys.argv[1:]:
        remove_cgroup(sys.argv[1])
    else:
        serve()
