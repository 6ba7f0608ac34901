"""The workers of a Dask cluster. Its scheduler gives a lost worker's jobs to the others."""

import contextlib
import logging
import pkgutil
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future

from onlooker import __version__
from onlooker.bundle.stores import shown
from onlooker.errors import HostError, OnlookerError, UsageError
from onlooker.fleet.worker import BundleResult, ScanSettings, judge_all
from onlooker.text import printable

_CONNECTING = 10.0
_RECOUNT = 1.0
_RELEASE = (pkgutil.resolve_name, "onlooker:__version__")
_QUEUED = 2
"""Jobs for each thread, so that none waits for its next."""


class DaskPool:
    def __init__(self, settings: ScanSettings, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs the `dask` extra: pip install '.[dask]'") from None
        # What matters of its log comes to us as an exception.
        for name in list(logging.root.manager.loggerDict):
            if name.partition(".")[0] in ("distributed", "tornado", "asyncio"):
                logging.getLogger(name).disabled = True
        self._settings, self._address = settings, printable(shown(address))
        self._killed = distributed.KilledWorker
        self._threads: dict[str, int] = {}
        self._counted = -_RECOUNT
        with self._as_host_error("cannot reach"):
            self._client = distributed.Client(address, timeout=_CONNECTING, set_as_default=False)
        try:
            with self._as_host_error("cannot use"):
                self._check({address: self._client.run_on_scheduler(*_RELEASE)})
        except HostError:
            self.close()
            raise

    @property
    def size(self) -> int:
        """Workers come and go."""
        if time.monotonic() - self._counted >= _RECOUNT:
            with self._as_host_error("cannot use"):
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

    def submit(self, places: list[str]) -> Future[list[BundleResult]]:
        with self._as_host_error("lost"):
            executor: Executor = self._client.get_executor(pure=False)
            return executor.submit(judge_all, self._settings, places)

    def result(self, finished: Future[list[BundleResult]]) -> list[BundleResult]:
        with self._as_host_error("the work failed on"):
            return [] if isinstance(finished.exception(), self._killed) else finished.result()

    def close(self) -> None:
        with contextlib.suppress(Exception):
            self._client.close(timeout=2)

    @contextlib.contextmanager
    def _as_host_error(self, words: str) -> Iterator[None]:
        try:
            yield
        except OnlookerError:
            raise
        except Exception as error:
            cause = printable(" ".join(str(error).split()) or type(error).__name__, 300)
            if isinstance(error, ImportError):
                cause += "; its scheduler and its workers need Onlooker installed"
            raise HostError(f"{words} the cluster at {self._address}: {cause}") from None
