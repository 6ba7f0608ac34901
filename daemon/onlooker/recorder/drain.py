"""From a run's ring into its bundle, with everything that is lost on the way counted."""

import time
from collections.abc import Callable

from onlooker.bundle.decode import Decoder, is_call
from onlooker.bundle.frames import FRAME_SIZE, FrameKind, Loss
from onlooker.bundle.writer import BundleWriter
from onlooker.recorder.freezer import Guardian
from onlooker.recorder.kernel.probes import Probes, Tap

_SKIPS_INTERVAL = 1_000_000_000
_RING_FULL = "the ring was full"
_UNTRACKED = "there were too many threads to follow"
_SKIPPED = "the kernel skipped a probe"


class Drain:
    def __init__(self, probes: Probes, tap: Tap, guardian: Guardian, writer: BundleWriter) -> None:
        self._probes, self._tap, self._guardian, self._writer = probes, tap, guardian, writer
        now = time.monotonic_ns()
        # For each kind of loss: its count, and when that count was last read.
        self._counts = {_RING_FULL: (0, now), _UNTRACKED: (0, now)}
        self._counts[_SKIPPED] = (probes.skipped_runs(), now)
        self._last_stored = now
        self._failure: str | None = None
        self._unstored = 0
        self._noted = 0

    def pump(self) -> int:
        """Store what the ring holds, and return its size."""
        now, size = time.monotonic_ns(), 0
        for records in self._guardian.take_records():
            size += len(records)
            if self._write(self._writer.append_events, records):
                self._last_stored = now
            else:
                self._unstored += _count_calls(records)
        self._note(_RING_FULL, self._tap.state.lost_events)
        self._note(_UNTRACKED, self._tap.state.lost_tasks)
        if now - self._counts[_SKIPPED][1] > _SKIPS_INTERVAL:
            self._note(_SKIPPED, self._probes.skipped_runs())
        return size

    def insert(self, records: bytes) -> None:
        """Store records that the recorder made up itself, after all that the ring holds."""
        self.pump()
        if records:
            self._write(self._writer.append_events, records)

    @property
    def lost(self) -> int:
        return self._noted + self._unstored

    def store(self, kind: FrameKind, body: bytes) -> None:
        """Store a frame of the caller's."""
        self._write(self._writer.append, kind, body)

    def finish(self) -> None:
        self.pump()
        self._note(_SKIPPED, self._probes.skipped_runs())

    @property
    def unstored(self) -> list[Loss]:
        """The loss to record at the end, if the bundle could not be written to."""
        if not self._failure:
            return []
        return [Loss(self._failure, self._unstored, self._last_stored, time.monotonic_ns())]

    def _note(self, reason: str, total: int) -> None:
        (before, since), now = self._counts[reason], time.monotonic_ns()
        self._counts[reason] = (total, now)
        if total == before:
            return
        if self._write(self._writer.append_loss, Loss(reason, total - before, since, now)):
            self._noted += total - before
        else:
            self._unstored += total - before

    def _write(self, append: Callable[..., None], *what: object) -> bool:
        """False if the bundle can no longer be written to."""
        try:
            if not self._failure:
                append(*what)
        except OSError as error:
            self._failure = f"the evidence could not be stored: {error.strerror}"
            self._tap.state.payload_limit = 0  # from here on events are only counted
        return not self._failure


def _count_calls(span: memoryview) -> int:
    decoder, count, carry = Decoder(), 0, b""
    for at in range(0, len(span), FRAME_SIZE):
        data = carry + span[at : at + FRAME_SIZE]
        events, left_over = decoder.decode(data, 0)
        count, carry = count + sum(map(is_call, events)), data[len(data) - left_over :]
    return count
