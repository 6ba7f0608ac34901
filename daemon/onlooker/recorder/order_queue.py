"""Work that other threads hand to a recording's own."""

import os
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future

from onlooker.errors import UsageError


class OrderQueue:
    def __init__(self) -> None:
        self.event = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        """It is readable while work waits."""
        self._waiting: deque[tuple[Callable[[], None], Future[None]]] = deque()
        self._lock, self._is_open = threading.Lock(), True

    def put(self, work: Callable[[], None]) -> "Future[None]":
        done: Future[None] = Future()
        with self._lock:
            if not self._is_open:
                raise UsageError("the run has ended")
            self._waiting.append((work, done))
            os.eventfd_write(self.event, 1)
        return done

    def run_all(self) -> None:
        os.eventfd_read(self.event)
        while self._waiting:
            work, done = self._waiting.popleft()
            work()
            done.set_result(None)

    def refuse(self) -> None:
        """What waits now, and all that comes."""
        with self._lock:
            self._is_open = False
        while self._waiting:
            self._waiting.popleft()[1].set_exception(UsageError("the run has ended"))

    def close(self) -> None:
        self.refuse()
        os.close(self.event)
