"""A crew of Dask's workers. Its scheduler gives a lost worker's batches to the others."""

import contextlib
import logging
import pkgutil
import queue
import time
from collections.abc import Iterator
from typing import Any

from onlooker import __version__
from onlooker.bundle.stores import shown
from onlooker.errors import HostError, OnlookerError, UsageError
from onlooker.fleet.worker import Order, judge_all
from onlooker.fleet.worker_pool import Batch, Returned
from onlooker.text import printable

_CONNECTING = 10.0
_RECOUNT = 1.0
_RELEASE = (pkgutil.resolve_name, "onlooker:__version__")
_QUEUED = 2
"""Batches for each thread, so that none waits for its next."""


class DaskCrew:
    def __init__(self, order: Order, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs the `dask` extra: pip install '.[dask]'") from None
        # What matters of its log comes to us as an exception.
        for name in list(logging.root.manager.loggerDict):
            if name.partition(".")[0] in ("distributed", "tornado", "asyncio"):
                logging.getLogger(name).disabled = True
        self._order, self._address = order, printable(shown(address))
        self._killed = distributed.KilledWorker
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._busy: dict[Any, Batch] = {}
        self._threads: dict[str, int] = {}
        self._counted = -_RECOUNT
        with self._blamed("cannot reach"):
            self._client = distributed.Client(address, timeout=_CONNECTING, set_as_default=False)
        try:
            with self._blamed("cannot use"):
                self._check({address: self._client.run_on_scheduler(*_RELEASE)})
        except HostError:
            self.close()
            raise

    @property
    def size(self) -> int:
        """Workers come and go."""
        if time.monotonic() - self._counted >= _RECOUNT:
            with self._blamed("cannot use"):
                threads = self._client.nthreads()
                if new := list(threads.keys() - self._threads.keys()):
                    self._check(self._client.run(*_RELEASE, workers=new, on_error="return"))
            self._threads, self._counted = threads, time.monotonic()
        return _QUEUED * sum(self._threads.values())

    def _check(self, releases: dict[str, object]) -> None:
        """Dask would wait for ever for a worker that cannot load its task."""
        for address, release in releases.items():
            if release != __version__ and isinstance(release, str | ImportError):
                found = release if isinstance(release, str) else "none"
                raise HostError(
                    f"each worker and the scheduler need Onlooker {__version__},"
                    f" and {printable(shown(address))} has {printable(found, 40)}"
                )

    def give(self, batch: Batch) -> None:
        with self._blamed("lost"):
            future = self._client.submit(judge_all, self._order, batch.places, pure=False)
        self._busy[future] = batch
        future.add_done_callback(self._done.put)

    def collect(self, seconds: float) -> list[Returned]:
        try:
            future = self._done.get(timeout=seconds)
        except queue.Empty:
            return []
        batch = self._busy.pop(future)
        with self._blamed("the work failed on"):
            try:
                return [(batch, future.result(timeout=_CONNECTING))]
            except (self._killed, TimeoutError):  # or it died with the result, and none is left
                return [(batch, None)]
            finally:
                future.release()

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._client.close(timeout=2)

    @contextlib.contextmanager
    def _blamed(self, words: str) -> Iterator[None]:
        try:
            yield
        except OnlookerError:
            raise
        except Exception as error:
            cause = printable(" ".join(str(error).split()) or type(error).__name__, 300)
            if isinstance(error, ImportError):
                cause += "; its scheduler and its workers need Onlooker installed"
            raise HostError(f"{words} the cluster at {self._address}: {cause}") from None
