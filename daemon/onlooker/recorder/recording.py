"""One run, from the recorder's side: drain until all is quiet, obey orders meanwhile, seal."""

import contextlib
import os
import platform
import queue
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import asdict, dataclass, field

import msgpack

from onlooker import __version__
from onlooker.bundle import host_key
from onlooker.bundle.cage_report import CageUsage
from onlooker.bundle.frames import Ending, FrameKind, Loss, Stopper
from onlooker.bundle.layout import Flag
from onlooker.bundle.manifest import Assignment, Manifest
from onlooker.bundle.marks import Mark, MarkKind
from onlooker.bundle.writer import BundleWriter
from onlooker.errors import UsageError
from onlooker.recorder.channel import Channel, Limits, readable
from onlooker.recorder.drain import Drain
from onlooker.recorder.freezer import Guardian
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.recorder.kernel.probes import Probes, Tap
from onlooker.recorder.peer_credentials import Rights

ORDERS = ("phase", "freeze", "resume", "kill", "stop")
_BUSY_POLL = 0.004
_SLOW_POLL = 0.025
_IDLE_POLL = 0.1
_BUSY_SPAN = 128 << 10
_BACKLOG = 2 << 20
_KILL_WAIT = 10.0
_MAX_PREFIXES = 256
_MAX_PHASES = 1000
_PHASE = re.compile(r"[\w./-]{1,100}")


@dataclass(frozen=True)
class Terms:
    assignment: Assignment
    limits: Limits
    bundle: int
    """A descriptor of the empty folder, which is root's by now."""
    owner: tuple[int, int]
    caller: int
    through_sudo: bool
    keep: Sequence[bytes] = ()
    hide: Sequence[bytes] = ()
    fence: Sequence[Sequence[str | int]] | None = None
    rights: Rights | None = None
    """Those of a caller without privilege, beyond which nothing is read or frozen for it."""


@dataclass
class RecordingHooks:
    """Who follows a recording while it goes on."""

    lend: Callable[[str, int], None] = lambda name, descriptor: None
    """Is shown a `bell` that rings as the bundle grows, then each file, open for reading."""
    on_open: Callable[["Recording"], None] = lambda recording: None
    on_hold: Callable[[bool], None] = lambda held: None
    on_start: Callable[[], None] = lambda: None
    """Called once the agent is being recorded."""
    on_seal: Callable[[], None] = lambda: None
    """Called while the sealed bundle is still root's."""
    run: dict[str, str] = field(default_factory=dict)
    """What the caller is told of the run."""


class Recording:
    """All of it is for one thread, but for `order` and the figures."""

    def __init__(
        self, probes: Probes, tap: Tap, cgroup: Cgroup | None, terms: Terms, hooks: RecordingHooks
    ) -> None:
        self._probes, self._terms, self._hooks = probes, terms, hooks
        self.tap, self.cgroup = tap, cgroup
        self.assignment, self.owner = terms.assignment, terms.owner
        self.bundle = terms.bundle
        self.only_watches = False
        """Whether `stop` ends the recording alone, and leaves the processes to their owner."""
        self.shares_cgroup = False
        """With processes that are no part of the run."""
        self.missed: list[Loss] = []
        """What never reached the probes."""
        self.usage: CageUsage | None = None
        self.drained = 0
        self.blob_size = 0
        """Of the files that have been kept whole."""
        self.grown_at = self._last_grown_at = 0.0
        """When the bundle first grew since it was last judged."""
        self._orders: queue.SimpleQueue[tuple[str, str, Future[None]]] = queue.SimpleQueue()
        self._phases = 0
        self._taking_orders = threading.Lock()
        self._is_over = False
        self._stopped_by: Stopper | None = None
        self._abandoned: str | None = None
        self._killed: list[int] = []
        self._ended = 0
        self._unprobed = {} if terms.limits.opens_tls else {0: "--tls off was given"}
        self._cleanup = contextlib.ExitStack()

    def __enter__(self) -> "Recording":
        terms, tap = self._terms, self.tap
        with contextlib.ExitStack() as cleanup:
            self._key = host_key.signing_key()
            if len(terms.keep) + len(terms.hide) > _MAX_PREFIXES:
                raise UsageError(f"a run can watch or withhold only {_MAX_PREFIXES} paths")
            for policy, prefixes in (Flag.KEPT, terms.keep), (Flag.WITHHELD, terms.hide):
                for prefix in prefixes:
                    tap.set_policy(prefix, policy)
            if self.cgroup and terms.limits.opens_tls:
                self._unprobed = cleanup.enter_context(tap.opening_tls(self.cgroup.path))
            self.guard = Guardian(self._probes, tap.ring, self.cgroup, terms.bundle, terms.owner)
            cleanup.callback(self.guard.dismiss)
            self._knock, self._bell = (
                os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC) for _ in "12"
            )
            cleanup.callback(os.close, self._knock)
            cleanup.callback(os.close, self._bell)
            cleanup.callback(self._refuse_orders)
            self._hooks.lend("bell", self._bell)
            self._writer = BundleWriter(
                terms.bundle, self._manifest(), terms.limits.quota, self._lend
            )
            cleanup.callback(self._writer.close)
            self.drain = Drain(self._probes, tap, self.guard, self._writer)
            self._hooks.on_open(self)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *details: object) -> None:
        self._cleanup.close()

    @property
    def size(self) -> int:
        return self._writer.size

    @property
    def lost(self) -> int:
        return self.drain.lost + len(self.missed)

    def judged_until(self, moment: float) -> None:
        self.grown_at = moment if self._last_grown_at > moment else 0.0

    def order(self, verb: str, value: str = "") -> "Future[None]":
        """One of `ORDERS`, or `abandon` with the reason to stop recording a run that goes on."""
        if not isinstance(value, str) or (verb == "phase" and not _PHASE.fullmatch(value)):
            raise UsageError("a phase's name has at most 100 letters, digits, dots and dashes")
        done: Future[None] = Future()
        with self._taking_orders:
            self._phases += verb == "phase"
            if self._is_over:
                raise UsageError("the run has ended")
            if verb == "phase" and self._phases > _MAX_PHASES:
                raise UsageError(f"a run has at most {_MAX_PHASES} phases")
            self._orders.put((verb, value, done))
            os.eventfd_write(self._knock, 1)
        return done

    def note_signal(self) -> None:
        self._stopped_by = self._stopped_by or "signal"

    def mark(self, kind: MarkKind, value: str = "") -> None:
        now = time.monotonic_ns()
        self.drain.pump()
        self.drain.store(FrameKind.MARK, msgpack.packb(Mark(kind, value[:200], now)))
        self._ring_bell()

    def watch(self, command: int | None, caller: Channel | None = None) -> None:
        """Drain until every process has gone. With the `command`'s pidfd, end those it leaves."""
        self._hooks.on_start()
        limits, self._caller = self._terms.limits, caller
        if not self._drain_until(limits.timeout, command, or_stopped=True):
            self._stopped_by = "timeout"
            self._terminate()
        if self.tap.state.joins:  # a program that starts there from now on begins another run
            self.tap.uncover()
            if command is None and not (self._stopped_by or self._abandoned):
                self._drain_until(None, or_stopped=True)
        self._refuse_orders()
        leaves = self._abandoned or (self.only_watches and self._stopped_by == "request")
        if leaves and not self._abandoned and self.guard.is_holding:
            self._hold(False)
        if not leaves:
            self._end_the_rest(command)
        self.drain.finish()
        self._ended = time.monotonic_ns()
        self.guard.dismiss()

    def attend(self, event: int) -> bool:
        """Drain until that descriptor is readable. False if an order ended the run first."""
        self._caller = None
        self._drain_until(None, event, or_stopped=True)
        return not (self._stopped_by or self._abandoned)

    @contextlib.contextmanager
    def concluded(self) -> Iterator[None]:
        """End the record of processes that live on. They are held still while the disk is read."""
        self.tap.uncover()
        self._refuse_orders()
        if not self._abandoned and (self.guard.is_holding or not self.only_watches):
            self._stopped_by = self._stopped_by or "request"
            self._kill_now()
            self._end_the_rest(None)
        with contextlib.ExitStack() as held:
            if self.cgroup and not self.guard.is_holding:
                self.cgroup.freeze()
                held.callback(self.cgroup.thaw)
                with contextlib.suppress(OSError):  # its container has gone
                    self.cgroup.await_frozen(_KILL_WAIT)
            self.drain.finish()
            self._ended = time.monotonic_ns()
            yield

    def seal(self, surveyed: bool, status: int | None) -> str:
        """Returns the head of the chain."""
        if self._abandoned:
            self.missed.append(Loss(self._abandoned, 1, self._ended, time.monotonic_ns()))
        losses = self.drain.unstored + self.missed
        surveyed = surveyed and not losses
        freezes, frozen = self.guard.freezes
        usage = asdict(self.usage) if self.usage else None
        ending = Ending(
            self._ended, self._stopped_by, self._killed, surveyed, freezes, frozen, status, usage
        )
        ending.unprobed.extend(list(self._unprobed.items()))
        head = self._writer.seal(losses, ending, self._key)
        self._hooks.on_seal()
        return head

    def _manifest(self) -> Manifest:
        probes, system = self._probes, platform.uname()
        # Processes that others started are in the ring before their recording opens.
        waited = self.tap.ring.waited()
        return Manifest(
            assignment=self.assignment,
            host={"name": system.node, "kernel": system.release, "machine": system.machine},
            recorder={
                "version": __version__,
                "loader": probes.loader,
                "probes": probes.loaded.sha256,
            },
            through_sudo=self._terms.through_sudo,
            recorder_pids=[os.getpid(), self.guard.pid, self._terms.caller],
            started=time.monotonic_ns() - waited - 1_000_000 * bool(waited),
            started_unix=time.time_ns() - waited - 1_000_000 * bool(waited),
            run_nonce=self.cgroup.nonce if self.cgroup else "",
        )

    def _lend(self, name: str) -> None:
        file = os.open(name, os.O_RDONLY, dir_fd=self._terms.bundle)
        try:
            self._hooks.lend(name, file)
        finally:
            os.close(file)

    def _ring_bell(self) -> None:
        self._last_grown_at = time.monotonic()
        self.grown_at = self.grown_at or self._last_grown_at
        with contextlib.suppress(BlockingIOError):
            os.eventfd_write(self._bell, 1)

    def _hold(self, held: bool) -> None:
        self.guard.hold(held)
        if self.cgroup is None:
            self.tap.send_signal(signal.SIGSTOP if held else signal.SIGCONT)
        self._hooks.on_hold(held)

    def _terminate(self) -> None:
        self.tap.send_signal(signal.SIGTERM)

    def _obey(self) -> None:
        os.eventfd_read(self._knock)
        while not self._orders.empty():
            verb, value, done = self._orders.get()
            if verb == "phase":
                self.mark("phase", value)
            elif verb in ("freeze", "resume") and self.guard.is_holding != (verb == "freeze"):
                self._hold(verb == "freeze")
                self.mark("freeze" if verb == "freeze" else "resume", value)
            elif verb == "kill":
                self._kill_now()
                self._stopped_by = self._stopped_by or ("rule" if value else "request")
                self.only_watches = False
                self.mark("kill", value)
            elif verb == "stop":
                self._stopped_by = self._stopped_by or "request"
                if self.guard.is_holding:  # it must not get to act again
                    self.only_watches = False
                    self._kill_now()
                elif not self.only_watches:
                    self._terminate()
            elif verb == "abandon":
                self._abandoned = value
            done.set_result(None)

    def _refuse_orders(self) -> None:
        with self._taking_orders:
            self._is_over = True
        while not self._orders.empty():
            self._orders.get()[2].set_exception(UsageError("the run has ended"))

    def _end_the_rest(self, command: int | None) -> None:
        grace, killed = self._terms.limits.grace, set()
        outlived = command is not None and bool(readable([command], 0)) and not self._stopped_by
        if not self._drain_until(grace) and outlived:
            killed.update(self.tap.send_signal(signal.SIGTERM))
            self._drain_until(min(grace, 0.5))
        deadline = time.monotonic() + _KILL_WAIT
        while not self._is_quiet() and time.monotonic() < deadline:
            killed.update(self._kill_now())
            self._drain_until(0.05)
        self._killed = sorted(killed)
        if self.guard.is_holding:
            self._hold(False)

    def _kill_now(self) -> list[int]:
        killed = self.tap.send_signal(signal.SIGKILL)
        if self.cgroup and not self.shares_cgroup:
            self.cgroup.kill()
        return killed

    def _is_quiet(self) -> bool:
        if self.tap.state.processes:
            return False
        return self.shares_cgroup or not (self.cgroup and self.cgroup.is_populated())

    def _drain_until(
        self, seconds: float | None, command: int | None = None, or_stopped: bool = False
    ) -> bool:
        """Until the `command` has exited, or else until all have. False if the time ran out."""
        deadline = time.monotonic() + seconds if seconds is not None else float("inf")
        while True:
            if size := self.drain.pump():
                self.drained += size
                self._ring_bell()
            self.guard.check()
            if command is None and self._is_quiet():
                return True
            if time.monotonic() >= deadline:
                return False
            caller = self._caller.fileno() if self._caller else None
            # An empty ring is readable only once it runs high.
            ring = None if size else self.tap.ring.fd
            pause = _SLOW_POLL if size or command is None else _IDLE_POLL
            if size > _BUSY_SPAN or not or_stopped:
                pause = 0 if size > _BACKLOG else _BUSY_POLL
            sources = (self._knock, command, caller, ring)
            ready = readable((source for source in sources if source is not None), pause)
            if self._knock in ready:
                self._obey()
            if self._caller and caller in ready:
                if self._caller.receive(1024).verb == "stop":
                    self.note_signal()
                else:
                    self._caller = None
            if command in ready or (or_stopped and (self._stopped_by or self._abandoned)):
                return True
