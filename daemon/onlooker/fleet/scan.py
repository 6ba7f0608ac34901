"""A scan from start to end: list the archive, judge what is not yet judged, write the results."""

import contextlib
import itertools
import json
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from pathlib import Path
from typing import Any, NamedTuple

from onlooker.bundle.pack import new_file
from onlooker.errors import HostError, UsageError
from onlooker.fleet.find_bundles import Archive, ArchiveEntry
from onlooker.fleet.rows import ScanRow
from onlooker.fleet.scan_state import ScanState
from onlooker.fleet.summary import summarise
from onlooker.fleet.tables import writer_for
from onlooker.fleet.worker import BundleResult, ScanSettings
from onlooker.fleet.worker_pool import Pool
from onlooker.progress import Progress, silent

LISTING, JUDGING, WAITING = "listing", "judging", "waiting for a worker"
_MOST_BUNDLES, _MOST_BYTES = 32, 16 << 20
"""Of a job, which is also the most work that one crash undoes."""
_MOST_LOSSES = 3
_MOST_OUT_OF_REACH = 20
_TICK = 0.25


class _Job(NamedTuple):
    names: list[str]
    losses: int = 0
    """How many workers have died with it."""


def summary_file(table: Path) -> Path:
    return Path(f"{table}.summary.json")


def scan(
    source: str,
    table: Path,
    settings: ScanSettings,
    start_pool: Callable[[ScanSettings], Pool],
    fresh: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Returns the summary. If it raises, the same call goes on from where this one stopped."""
    archive, write = Archive(source), writer_for(table)
    if table.is_dir():
        raise UsageError(f"--out must be a file, and {table} is a folder")
    with contextlib.ExitStack() as held:
        state = ScanState(Path(f"{table}.state"), table, str(archive), settings.digest, fresh)
        held.callback(state.close)
        with contextlib.closing(start_pool(settings)) as pool:
            state.update_listing(_listed(archive, progress))
            if fresh:
                for stale in (table, summary_file(table)):
                    stale.unlink(missing_ok=True)
            _Dispatcher(archive, state, pool).run(progress)
        with new_file(table, replace=True) as draft:
            write(state.rows(), draft)
        summary = summarise(str(archive), state.rows(), archive.other_files)
        with new_file(summary_file(table), replace=True) as draft:
            draft.write_text(json.dumps(summary, indent=2) + "\n")
    return summary


def _listed(archive: Archive, progress: Progress) -> Iterator[ArchiveEntry]:
    count = 0
    for count, found in enumerate(archive.bundles(), 1):
        progress(LISTING, count, 0)
        yield found
    if not count:  # a mistyped name must not pass for a clean archive
        raise UsageError(f"{archive} holds no bundle's folder, and no file named *.onlooker")


class _Dispatcher:
    def __init__(self, archive: Archive, state: ScanState, pool: Pool) -> None:
        self._archive, self._state, self._pool = archive, state, pool
        self._done, self._total = state.counts()
        self._unjudged, self._left = state.unjudged(), self._total - self._done
        self._again: deque[_Job] = deque()
        self._out_of_reach = 0
        """How many in a row."""

    def run(self, progress: Progress) -> None:
        progress(JUDGING, self._done, self._total)
        running: dict[Future[list[BundleResult]], _Job] = {}
        while self._done < self._total:
            size = self._pool.size
            while len(running) < size and (self._again or self._left):
                job = self._again.popleft() if self._again else self._next_job(size)
                running[self._pool.submit(list(map(self._archive.place_of, job.names)))] = job
            if not running:
                time.sleep(_TICK)
            for finished in wait(running, _TICK, FIRST_COMPLETED).done:
                job, outcomes = running.pop(finished), self._pool.result(finished)
                self._record(job, outcomes) if outcomes else self._lost(job)
            progress(JUDGING if size else WAITING, self._done, self._total)

    def _next_job(self, workers: int) -> _Job:
        """They shrink towards the end, so that all workers finish together."""
        most, names, size = min(self._left // (4 * workers), _MOST_BUNDLES), [], 0
        for found in self._unjudged:
            names.append(found.name)
            if len(names) >= most or (size := size + found.size) >= _MOST_BYTES:
                break
        self._left -= len(names)
        return _Job(names)

    def _lost(self, job: _Job) -> None:
        """Each is tried again alone, so that one that kills its workers takes no other with it."""
        if (losses := job.losses + 1) < _MOST_LOSSES:
            self._again.extend(_Job([name], losses) for name in job.names)
        else:
            cause = "each worker that tried to judge it died, perhaps for want of memory"
            row = ScanRow.failed(self._archive.place_of(job.names[0]), cause)
            self._record(job, [BundleResult(row, is_out_of_reach=True)])

    def _record(self, job: _Job, outcomes: list[BundleResult]) -> None:
        # Those that failed before come together when a scan resumes, and must not stop it again.
        is_new = [not self._state.has_failed(name) for name in job.names]
        self._state.record(zip(job.names, (each.row for each in outcomes), strict=True))
        self._done += len(outcomes)
        for row, is_out_of_reach in itertools.compress(outcomes, is_new):
            self._out_of_reach = self._out_of_reach + 1 if is_out_of_reach else 0
            if self._out_of_reach >= _MOST_OUT_OF_REACH:
                raise HostError(
                    f"the scan stops, since {_MOST_OUT_OF_REACH} bundles in a row were out of"
                    f" reach. The same command resumes it. The last: {row.error}"
                )
