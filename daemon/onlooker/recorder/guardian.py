"""The guardian: a small process that freezes the run while its ring is high.

It is apart from the recorder so that a stalled recorder loses nothing, and a dead one leaves
nobody frozen. It runs as a script and imports only the standard library, to start fast.
"""

import _socket
import contextlib
import mmap
import os
import select
import sys
import time

_POLL_WHILE_FROZEN = 0.001
HELD, FREEZES, FROZEN, SHARED_SIZE = 0, 1, 2, 24
"""The words that it shares with the recorder: whether a freeze was ordered, and the number and
the nanoseconds of its own."""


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


def guard(ring: int, high_water: int, switch: int, shared: memoryview) -> None:
    """Until the recorder closes our input."""
    page = mmap.PAGESIZE
    consumer = memoryview(mmap.mmap(ring, page, prot=mmap.PROT_READ)).cast("Q")
    producer = memoryview(mmap.mmap(ring, page, prot=mmap.PROT_READ, offset=page)).cast("Q")
    wakeups = select.epoll()
    wakeups.register(ring, select.EPOLLIN | select.EPOLLET)
    wakeups.register(0, select.EPOLLIN)
    os.write(0, b"!")
    while all(fd != 0 for fd, _ in wakeups.poll()):
        if producer[0] - consumer[0] <= high_water:
            continue
        began = time.monotonic_ns()
        try:
            with contextlib.suppress(OSError):
                os.write(switch, b"1")
            while producer[0] - consumer[0] > high_water // 2:
                if select.select([0], [], [], _POLL_WHILE_FROZEN)[0]:
                    break
        finally:
            thaw(switch, shared)
        shared[FREEZES] += 1
        shared[FROZEN] += time.monotonic_ns() - began


def serve() -> None:
    """Its input is a socket, on which its task comes, so that it can be started ahead of need."""
    line = _socket.socket(fileno=0)
    task, extras, _, _ = line.recvmsg(1 << 16, _socket.CMSG_SPACE(16))
    if not extras:
        return
    ring, switch, memory, bundle = memoryview(extras[0][2]).cast("i")
    *numbers, own_cgroup = task.split(b" ", 3)  # which is empty if the cgroup is another's
    high_water, uid, gid = map(int, numbers)
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    except OSError:
        with contextlib.suppress(OSError):
            os.nice(-20)
    shared = memoryview(mmap.mmap(memory, SHARED_SIZE)).cast("Q")
    with contextlib.suppress(ConnectionError):
        guard(ring, high_water, switch, shared)
        if os.read(0, 1):
            os._exit(0)
    # The recorder died, so its last duties are ours.
    os.close(ring)
    thaw(switch, shared)
    hand_over(bundle, uid, gid)
    os.close(bundle)
    if own_cgroup:
        remove_cgroup(os.fsdecode(own_cgroup))


if __name__ == "__main__":
    if sys.argv[1:]:
        remove_cgroup(sys.argv[1])
    else:
        serve()
