"""A run's BPF ring buffer."""

import os
import time

from onlooker.errors import UsageError
from onlooker.recorder.guardian import RingView
from onlooker.recorder.kernel import bpf

DEFAULT_SIZE = 64 << 20
MIN_SIZE = 1 << 18
MAX_SIZE = 1 << 30
_TIME = 32  # where a record has it, after the ring's own eight bytes


def checked_size(size: int | None) -> int:
    if size is not None and (size & (size - 1) or not MIN_SIZE <= size <= MAX_SIZE):
        raise UsageError("--ring-size must be a power of two from 256K to 1G")
    return size or DEFAULT_SIZE


class Ring(RingView):
    def __init__(self, size: int, turns: memoryview) -> None:
        super().__init__(bpf.create_ring(size), size, turns)
        self.payload_limit = size - size // 16

    def waited(self) -> int:
        """For how many nanoseconds its oldest record has been in it."""
        made = self.span(self.consumer[0], self.end())[_TIME : _TIME + 8]
        return time.monotonic_ns() - int.from_bytes(made, "little") if made else 0

    def close(self) -> None:
        """The mappings go with the last view of them."""
        for view in (self.consumer, self.producer, self._data):
            view.release()
        os.close(self.fd)
