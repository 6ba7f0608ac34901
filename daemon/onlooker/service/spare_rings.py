"""Rings and a guardian made ahead of need, since a run should not wait for them."""

import contextlib
import threading

from onlooker.errors import OnlookerError
from onlooker.recorder import freezer
from onlooker.recorder.kernel.probes import MAX_THREADS, Probes, Tap

_READY = 2
RESTOCK_DELAY = 0.1
"""How long after a run's start more are made, so that the work does not slow that start."""
THREAD_LIMIT = MAX_THREADS // 4


class SpareRings:
    def __init__(self, probes: Probes) -> None:
        self._probes = probes
        self._ready: list[Tap] = []
        self._stocking = threading.Lock()

    def take(self, ring_size: int) -> Tap:
        for tap in list(self._ready):
            with contextlib.suppress(ValueError):  # another thread took it
                if tap.ring.size == ring_size:
                    self._ready.remove(tap)
                    return tap
        return self.make(ring_size)

    def make(self, ring_size: int) -> Tap:
        return Tap(self._probes, ring_size, THREAD_LIMIT)

    def restock(self, ring_size: int) -> None:
        with self._stocking, contextlib.suppress(OnlookerError, OSError):
            freezer.stand_by()
            for size in {tap.ring.size for tap in self._ready} - {ring_size}:
                self.take(size).close()
            while len(self._ready) < _READY:
                self._ready.append(self.make(ring_size))
