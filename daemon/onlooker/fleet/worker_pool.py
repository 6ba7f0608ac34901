"""The processes that judge a scan's bundles on this machine. Each runs this module."""

import contextlib
import gc
import os
import pickle
import sys
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from subprocess import PIPE, Popen
from typing import Protocol

from onlooker.bundle.memory_cap import capped
from onlooker.errors import OnlookerError
from onlooker.fleet.worker import BundleResult, ScanSettings, judge_all
from onlooker.import_path import helper_command


class Pool(Protocol):
    @property
    def size(self) -> int:
        """How many jobs keep it busy. It is zero while there is no worker."""

    def submit(self, places: list[str]) -> Future[list[BundleResult]]: ...

    def result(self, finished: Future[list[BundleResult]]) -> list[BundleResult]:
        """Empty if the job's worker died."""

    def close(self) -> None: ...


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


class LocalPool:
    """Not a `ProcessPoolExecutor`, in which one death ends all work and names no culprit."""

    def __init__(self, settings: ScanSettings, size: int, memory: int) -> None:
        self.size, self._settings, self._memory = size, settings, memory
        # Ours, so that a worker that is killed leaves no copy of a bundle behind.
        self._scratch = tempfile.TemporaryDirectory(prefix="onlooker-scan-")
        self._threads = ThreadPoolExecutor(size)
        self._workers: set[Popen[bytes]] = set()
        self._idle: list[Popen[bytes]] = []

    def submit(self, places: list[str]) -> Future[list[BundleResult]]:
        worker = self._idle.pop() if self._idle else self._start()
        return self._threads.submit(self._ask, worker, places)

    def result(self, finished: Future[list[BundleResult]]) -> list[BundleResult]:
        return finished.result()

    def close(self) -> None:
        for worker in list(self._workers):
            worker.kill()
        self._threads.shutdown()
        for worker in self._workers:
            worker.communicate()
        self._scratch.cleanup()

    def _start(self) -> Popen[bytes]:
        command = [*helper_command(__name__, ()), str(self._memory), self._scratch.name]
        # In a session of its own, Ctrl-C does not make it print a traceback.
        worker = Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True)
        self._workers.add(worker)
        return worker

    def _ask(self, worker: Popen[bytes], places: list[str]) -> list[BundleResult]:
        assert worker.stdin and worker.stdout
        try:
            pickle.dump((self._settings, places), worker.stdin)
            worker.stdin.flush()
            answer: list[BundleResult] | OnlookerError = pickle.load(worker.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._workers.remove(worker)
            worker.kill()
            worker.communicate()
            return []
        self._idle.append(worker)
        if isinstance(answer, OnlookerError):
            raise answer
        return answer


def main() -> None:
    memory, tempfile.tempdir = sys.argv[1:]
    gc.freeze()  # so that the collector does not go through all our code for each bundle
    scan_is_over = contextlib.suppress(EOFError, BrokenPipeError)
    with scan_is_over, open(os.dup(1), "wb") as answers, capped(int(memory)):
        os.dup2(2, 1)  # an adapter of another package may print
        while True:
            try:
                pickle.dump(judge_all(*pickle.load(sys.stdin.buffer)), answers)
            except OnlookerError as error:
                pickle.dump(error, answers)
            answers.flush()
