"""Draining a BPF ring buffer in spans, without looking at single records."""

import mmap
import os

from onlooker.errors import UsageError
from onlooker.recorder.kernel import bpf

DEFAULT_SIZE = 64 << 20
MIN_SIZE = 1 << 18
MAX_SIZE = 1 << 30
_TIME = 32  # where a record has it, after the ring's own eight bytes


def checked_size(size: int | None) -> int:
    if size is not None and (size & (size - 1) or not MIN_SIZE <= size <= MAX_SIZE):
        raise UsageError("--ring-size must be a power of two from 256K to 1G")
    return size or DEFAULT_SIZE


class Ring:
    def __init__(self, size: int, turns: memoryview) -> None:
        self.size = size
        self.high_water = size // 4
        """Past this fill the run is frozen."""
        self.payload_limit = size - size // 16
        self.fd = bpf.create_ring(size)
        self._turns = turns
        page = mmap.PAGESIZE
        self._consumer = memoryview(mmap.mmap(self.fd, page)).cast("Q")
        # The kernel maps the data twice in a row, so a span that wraps is still one slice.
        shared = memoryview(mmap.mmap(self.fd, page + 2 * size, prot=mmap.PROT_READ, offset=page))
        self._producer = shared[:8].cast("Q")
        self._data = shared[page:]

    def span(self) -> memoryview:
        """All records reserved so far, once those still being written are finished."""
        start, end = self._consumer[0], self._producer[0]
        if start != end:
            for lane, turn in enumerate(self._turns.tolist()):
                while turn & 1 and self._turns[lane] == turn:
                    os.sched_yield()
        offset = start % self.size
        return self._data[offset : offset + end - start]

    @property
    def fill(self) -> int:
        return self._producer[0] - self._consumer[0]

    def first_time(self) -> int:
        """When the oldest record in the ring was made."""
        return int.from_bytes(self.span()[_TIME : _TIME + 8], "little")

    def close(self) -> None:
        """The mappings go with the last view of them."""
        for view in (self._consumer, self._producer, self._data):
            view.release()
        os.close(self.fd)

    def release(self, size: int) -> None:
        self._consumer[0] += size
