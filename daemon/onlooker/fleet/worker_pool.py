"""Those who do the judging. A crew takes batches, and gives each back, judged or lost."""

import contextlib
import gc
import multiprocessing
import os
import signal
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import NamedTuple, Protocol

from onlooker.bundle.memory_cap import capped
from onlooker.errors import OnlookerError
from onlooker.fleet.worker import Order, Outcome, judge_all
from onlooker.import_path import import_paths


class Batch(NamedTuple):
    names: list[str]
    places: list[str]
    losses: int = 0
    """How many workers have died with it."""


Returned = tuple[Batch, list[Outcome] | None]
"""Without outcomes, if its worker died."""


class Crew(Protocol):
    @property
    def size(self) -> int:
        """How many batches keep it busy. It is zero while there is no worker."""

    def give(self, batch: Batch) -> None: ...

    def collect(self, seconds: float) -> list[Returned]: ...

    def close(self) -> None: ...


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class LocalCrew:
    """Not a `ProcessPoolExecutor`, in which one death ends all work and names no culprit."""

    def __init__(self, order: Order, size: int, memory: int) -> None:
        self.size = size
        # Ours, so that a worker that is killed leaves no copy of a bundle behind.
        self._scratch = tempfile.TemporaryDirectory(prefix="onlooker-scan-")
        self._terms = (order, memory, self._scratch.name)
        self._workers: dict[Connection, BaseProcess] = {}
        self._busy: dict[Connection, Batch] = {}

    def give(self, batch: Batch) -> None:
        line = next((line for line in self._workers if line not in self._busy), None)
        self._busy[line := line or self._hire()] = batch
        with contextlib.suppress(ConnectionError):  # `collect` finds it dead
            line.send(batch.places)

    def collect(self, seconds: float) -> list[Returned]:
        ready, returned = wait(list(self._busy), seconds), []
        for line in [line for line in self._busy if line in ready]:
            try:
                answer = line.recv()
            except (EOFError, OSError):
                answer = None
                self._dismiss(line)
            if isinstance(answer, OnlookerError):
                raise answer
            returned.append((self._busy.pop(line), answer))
        return returned

    def close(self) -> None:
        for line in list(self._workers):
            self._dismiss(line)
        self._scratch.cleanup()

    def _hire(self) -> Connection:
        # Not a fork: a store's library has threads by now.
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        worker = context.Process(target=_work, args=(theirs,), daemon=True)
        # Ctrl-C reaches it too, and would make it print a traceback while it starts.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            with _without_foreign_paths():
                worker.start()
        finally:
            signal.signal(signal.SIGINT, handler)
        theirs.close()
        self._workers[ours] = worker
        with contextlib.suppress(ConnectionError):
            ours.send(self._terms)
        return ours

    def _dismiss(self, line: Connection) -> None:
        worker = self._workers.pop(line)
        worker.kill()
        worker.join()
        line.close()


@contextlib.contextmanager
def _without_foreign_paths() -> Iterator[None]:
    """A worker imports modules before it is handed our `sys.path`."""
    before = dict(os.environ)
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(import_paths()))
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _work(scan: Connection) -> None:
    with contextlib.suppress(EOFError, ConnectionError):  # the scan has ended, or was killed
        order, memory, tempfile.tempdir = scan.recv()
        gc.freeze()  # so that the collector does not go through all our code for each bundle
        with capped(memory):
            while True:
                places = scan.recv()
                try:
                    scan.send(judge_all(order, places))
                except OnlookerError as error:
                    scan.send(error)
