"""Reading a run while it is recorded, so that its verdict follows soon after its end."""

import contextlib
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path

from onlooker.api.verify import Judge
from onlooker.bundle import seal
from onlooker.bundle.folder_or_pack import segment_path
from onlooker.bundle.reader import BundleReader
from onlooker.bundle.unsealed_reader import GrowingBundleReader
from onlooker.errors import BundleError, OnlookerError
from onlooker.garbage_collection import collector_paused
from onlooker.judge.client.log_watch import LogWatch
from onlooker.observed.run import Run
from onlooker.progress import Progress
from onlooker.recorder.channel import Channel, Fd, readable
from onlooker.recorder.messages import GROWTH, SharedFile
from onlooker.redaction.discovery import SecretFinder
from onlooker.redaction.masked_verdict import masked_verdict
from onlooker.verdict import Verification

_SHORT_RUN, _STEP = 1.0, 0.04


class ReadAhead:
    def __init__(self, judge: Judge) -> None:
        self._judge, self._has_failed = judge, False
        self._recorder, self._far_end = Channel.pair()
        self.socket = Fd(self._far_end.fileno())
        """For the recorder to share the bundle's files on. Without them, all is read at the end."""
        self._files: dict[str, int] = {}
        self._bundle: GrowingBundleReader | None = None
        self._reading: tuple[Run, LogWatch, SecretFinder] | None = None
        self._not_before: float | None = None
        self._followed: bytes | None = None

    def step(self) -> None:
        """Read for a moment, if that takes a CPU from nobody."""
        now = time.monotonic()
        self._not_before = self._not_before or now + _SHORT_RUN
        self._take_files()
        if self._has_failed or now < self._not_before or not _has_idle_cpu():
            return
        with self._dropped_on_fault():
            if self._read(now + _STEP) and self._reading:
                # Last, since a verdict that quotes nothing does without.
                self._reading[2].read_events(until=now + _STEP)

    def digest_of(self, path: bytes) -> bytes | None:
        """Once the run has ended, the SHA-256 of a file that was written from start to end."""
        if not self._has_failed:
            with self._dropped_on_fault():
                self._read(math.inf)
        node = self._reading[0].files.names.get(path) if self._reading else None
        return node.digest.digest() if node and node.digest else None

    @contextlib.contextmanager
    def _dropped_on_fault(self) -> Iterator[None]:
        """The reading at the end meets the same fault, and reports it."""
        is_whole = False
        try:
            with contextlib.suppress(Exception), collector_paused():
                yield
                is_whole = True
        finally:  # also after Ctrl-C, which may have come in the middle of a batch
            if not is_whole:
                self._has_failed, self._bundle, self._reading = True, None, None

    def verdicts(
        self, path: Path, head: str | None, progress: Progress
    ) -> tuple[Verification, Verification]:
        """Unmasked and masked. `head` is that of the hash chain, as the recorder sealed it."""
        bundle = self._caught_up(path) or BundleReader(path, progress)
        if head and not (bundle.seal and bundle.seal.head == head):
            raise BundleError(f"the evidence was altered: {path} is not what the recorder sealed")
        if bundle is not self._bundle or not self._reading:
            result, run, *_ = self._judge.examine(bundle, None, progress)
            return result, masked_verdict(result, run, progress)
        run, watch, finder = self._reading
        self._judge.trust.check(bundle)
        with collector_paused():
            result = self._judge.conclude(run.read(progress).close(), watch).result
            return result, masked_verdict(result, run, progress, finder)

    def stop(self) -> None:
        """Follow the hash chain to where the recorder left it, and let go of the files."""
        with contextlib.suppress(OnlookerError, OSError):
            self._followed = self._grown().head if self._reading else None
        while self._files:
            os.close(self._files.popitem()[1])
        self._recorder.close()
        self._far_end.close()

    def _read(self, until: float) -> bool:
        """Returns whether it got through."""
        self._take_files()
        if segment_path(0) not in self._files:
            return True
        bundle = self._grown()
        if not self._reading:
            if not bundle.has_events:
                return True
            run, watch = self._judge.begin(bundle)
            run.batches.listeners.append(run.batches.keep_small)
            self._reading = run, watch, SecretFinder(bundle)
        run = self._reading[0]
        for item in run.batches.fresh(joins=True):
            run.feed(item)
            if time.monotonic() > until:
                return False
        return True

    def _take_files(self) -> None:
        recorder = self._recorder
        while readable([recorder.fileno()], 0) and (shared := recorder.receive(SharedFile)):
            if shared.name not in (GROWTH, seal.FILE_NAME):
                self._files[shared.name] = recorder.descriptors.pop()

    def _grown(self) -> GrowingBundleReader:
        self._take_files()
        self._bundle = self._bundle or GrowingBundleReader(Path(), self._files)
        self._bundle.grow()
        return self._bundle

    def _caught_up(self, path: Path) -> BundleReader | None:
        """The sealed bundle, if what was read so far is a true beginning of its reading."""
        if not (self._followed and (bundle := self._bundle)):
            return None
        bundle.reopen(path)
        # A key log is stored last, and opens traffic that has already gone by.
        return bundle if bundle.head == self._followed and not bundle.key_log() else None


def _has_idle_cpu() -> bool:
    """Whether there is a CPU for each running task, this one included."""
    running = Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[0]
    return int(running) <= len(os.sched_getaffinity(0))
