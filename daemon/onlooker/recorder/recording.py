"""An open bundle and the ring that feeds it: drain, obey orders, end the processes, seal."""

import contextlib
import os
import platform
import re
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

import msgpack

from onlooker import __version__
from onlooker.bundle import host_key
from onlooker.bundle.cage_report import CageUsage
from onlooker.bundle.frames import MAX_FRAME, Ending, FrameKind, Loss, Stopper
from onlooker.bundle.layout import Flag
from onlooker.bundle.manifest import Manifest
from onlooker.bundle.phases_and_freezes import Mark, MarkKind
from onlooker.bundle.writer import BundleWriter
from onlooker.errors import UsageError
from onlooker.recorder import messages
from onlooker.recorder.channel import Channel, Fd, readable
from onlooker.recorder.drain import Drain
from onlooker.recorder.freezer import Guardian
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.recorder.kernel.probes import Probes, Tap
from onlooker.recorder.messages import Order, RecordingSpec, Rights, Stop, SurveyDone, SurveyFrame
from onlooker.recorder.order_queue import OrderQueue

_BUSY_POLL = 0.004
_SLOW_POLL = 0.025
_IDLE_POLL = 0.05
_BUSY_SPAN = 128 << 10
_BACKLOG = 2 << 20
_KILL_WAIT = 10.0
_MAX_PREFIXES = 256
_MAX_PHASES = 1000
_PHASE = re.compile(r"[\w./-]{1,100}")


class Requester(NamedTuple):
    """Who asked for a run. Its pid and uid are the kernel's word, and not its own."""

    pid: int
    uid: int
    owner: tuple[int, int]
    """Who gets the bundle."""
    through_sudo: bool = False
    rights: Rights | None = None
    """If set, nothing beyond them is recorded, read or frozen."""


@dataclass(frozen=True)
class RecordingHooks:
    """Each is called in the recording's thread."""

    share: Callable[[str, int], None] = lambda name, descriptor: None
    """Is shown what a `SharedFile` would carry."""
    on_open: Callable[["Recording"], None] = lambda recording: None
    on_start: Callable[[], None] = lambda: None
    """Called once the agent is being recorded."""
    on_hold: Callable[[bool], None] = lambda held: None
    on_seal: Callable[[int], None] = lambda folder: None
    """Is shown the sealed bundle, while that is still root's."""


@dataclass(frozen=True)
class RunContext:
    """What the daemon, or a recorder that serves one run, provides for any kind of target."""

    probes: Probes
    tap: Tap
    bundle: int
    """A descriptor of the empty folder."""
    requester: Requester
    hooks: RecordingHooks
    start_disk_reader: Callable[[], Channel]
    started: messages.Started = messages.Started()  # noqa: RUF009 (it is frozen)
    """What the caller is told once its command may go on."""


class PreparedTarget(NamedTuple):
    """What a target comes to, once it has been looked at."""

    spec: RecordingSpec
    cgroup: Cgroup | None
    owns_processes: bool = True
    """If not, `stop` ends the recording alone, and leaves the processes to their owner."""
    shares_cgroup: bool = False
    """With processes that are no part of the run."""


class RunEnd(NamedTuple):
    """What a target knows of its run's end."""

    surveyed: bool
    status: int | None = None
    usage: CageUsage | None = None


class Recording:
    """All of it is for one thread, but for `order`, `abandon` and the figures."""

    def __init__(
        self, context: RunContext, target: PreparedTarget, held: contextlib.ExitStack
    ) -> None:
        """It is open until `held` is closed."""
        self._context, self._hooks = context, context.hooks
        self.spec, self.cgroup = target.spec, target.cgroup
        self._owns_processes, self._shares_cgroup = target.owns_processes, target.shares_cgroup
        self.tap, self.bundle, self.owner = context.tap, context.bundle, context.requester.owner
        self.drained = self.blob_size = 0
        self.grown_at = self._last_grown_at = 0.0
        """When the bundle first grew since it was last judged."""
        self._missed: dict[str, Loss] = {}
        self._phases = self._ended = 0
        self._caller: Channel | None = None
        self._stopped_by: Stopper | None = None
        self._abandoned: str | None = None
        self._killed: list[int] = []
        self._key = host_key.signing_key()
        if len(self.spec.keep) + len(self.spec.hide) > _MAX_PREFIXES:
            raise UsageError(f"a run can watch or withhold only {_MAX_PREFIXES} paths")
        for policy, prefixes in (Flag.KEPT, self.spec.keep), (Flag.WITHHELD, self.spec.hide):
            for prefix in prefixes:
                self.tap.set_policy(prefix, policy)
        self._unprobed = {} if self.spec.opens_tls else {0: "--tls off was given"}
        if self.cgroup and self.spec.opens_tls:
            self._unprobed = held.enter_context(self.tap.opening_tls(self.cgroup.path))
        self.guardian = Guardian(
            context.probes, self.tap.ring, self.cgroup, self.bundle, self.owner
        )
        held.callback(self.guardian.dismiss)
        self._orders = held.enter_context(contextlib.closing(OrderQueue()))
        self._growth = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
        held.callback(os.close, self._growth)
        self._hooks.share(messages.GROWTH, self._growth)
        self._writer = BundleWriter(self.bundle, self._manifest(), self.spec.quota, self._share)
        held.callback(self._writer.close)
        self.drain = Drain(context.probes, self.tap, self.guardian, self._writer)

    @property
    def size(self) -> int:
        return self._writer.size

    @property
    def lost(self) -> int:
        return self.drain.lost + len(self._missed)

    def judged_until(self, moment: float) -> None:
        self.grown_at = moment if self._last_grown_at > moment else 0.0

    def order(self, order: Order) -> "Future[None]":
        if order.action == "phase":
            if not _PHASE.fullmatch(order.value):
                raise UsageError("a phase's name has at most 100 letters, digits, dots and dashes")
            self._phases += 1
            if self._phases > _MAX_PHASES:
                raise UsageError(f"a run has at most {_MAX_PHASES} phases")
        return self._orders.put(partial(self._obey, order))

    def in_its_thread(self, work: Callable[[], None]) -> "Future[None]":
        return self._orders.put(work)

    def abandon(self, reason: str) -> None:
        """Stop recording, with a gap, and let the processes go on."""
        with contextlib.suppress(UsageError):  # it has ended
            self._orders.put(partial(setattr, self, "_abandoned", reason))

    def note_missed(self, reason: str, since: int) -> None:
        """Something that never reached the probes. One loss stands for all with that reason."""
        known = self._missed.get(reason, Loss(reason, 0, since, since))
        self._missed[reason] = Loss(reason, known.count + 1, known.since, time.monotonic_ns())

    def note_stop(self, stopper: Stopper) -> None:
        self._stopped_by = self._stopped_by or stopper

    def mark(self, kind: MarkKind, value: str = "") -> None:
        now = time.monotonic_ns()
        self.drain.pump()
        self.drain.store(FrameKind.MARK, msgpack.packb(Mark(kind, value[:200], now)))
        self._signal_growth()

    def kill(self, stopper: Stopper) -> None:
        """Even processes that are another's."""
        self.note_stop(stopper)
        self._owns_processes = True
        self._kill_now()

    def store_survey(self, surveyor: Channel) -> SurveyDone | None:
        """Take in a look at the disk. None if it broke off."""
        while True:
            match surveyor.receive(SurveyFrame, SurveyDone, Stop, messages.HarnessDone):
                case SurveyFrame(kind, body) if kind in (FrameKind.BLOB, FrameKind.SURVEY):
                    if len(body) <= MAX_FRAME:
                        self.drain.store(kind, body)
                        self.blob_size += len(body) * (kind == FrameKind.BLOB)
                case Stop():  # a Ctrl-C can end the command before word of it comes
                    self.note_stop("signal")
                case messages.HarnessDone():  # an order has ended the run already
                    pass
                case last:
                    return last if isinstance(last, SurveyDone) else None

    def follow(self, command: int | None, caller: Channel | None) -> None:
        """Drain until the pidfd `command` has exited, or with none until all processes have."""
        self._caller = caller
        if not self._drain_until(self.spec.timeout, command, or_stopped=True):
            self._stopped_by = "timeout"
            self.tap.send_signal(signal.SIGTERM)
        if command is None and self.tap.state.joins and not self._is_stopped:
            self.tap.uncover()  # one more may have come in meanwhile
            self._drain_until(None, or_stopped=True)

    def wait_for(self, descriptor: int) -> bool:
        """Drain until it is readable. False if an order ended the run first."""
        self._drain_until(None, descriptor, or_stopped=True)
        return not self._is_stopped

    @contextlib.contextmanager
    def finished(self, command: int | None) -> Iterator[None]:
        """End the record. Whatever lives on in a hosted run is frozen until the block is left."""
        if self.tap.state.joins:  # a program that starts there from now on begins another run
            self.tap.uncover()
        self._orders.refuse()
        if not self._abandoned:
            if self.guardian.is_holding and not (self._owns_processes or self._is_quiet()):
                self.kill("request")  # what was frozen must not get to act again
            if self._owns_processes:
                self._end_the_rest(command)
            if self.guardian.is_holding:
                self._hold(False)
        paused = (
            self.cgroup if self.spec.assignment.hosted and not self.guardian.is_holding else None
        )
        with paused.frozen(_KILL_WAIT) if paused else contextlib.nullcontext():
            self.drain.finish()
            self._ended = time.monotonic_ns()
            if not paused:  # otherwise it must thaw them, should we die
                self.guardian.dismiss()
            yield
        self.guardian.dismiss()

    def tell_ended(self, caller: Channel) -> None:
        with contextlib.ExitStack() as opened:
            files = {}
            for name in self._writer.names if self.spec.assignment.check else ():
                files[name] = Fd(os.open(name, os.O_RDONLY, dir_fd=self.bundle))
                opened.callback(os.close, files[name])
            is_cancelled = self._stopped_by in ("signal", "request")
            caller.send(messages.Ended(self.blob_size, files, is_cancelled))

    def seal(self, end: RunEnd) -> str:
        """Returns the head of the hash chain."""
        if self._abandoned:
            self.note_missed(self._abandoned, self._ended)
        losses = [*self.drain.unstored, *self._missed.values()]
        ending = Ending(
            self._ended,
            self._stopped_by,
            self._killed,
            end.surveyed and not losses,
            *self.guardian.freezes,
            end.status,
            asdict(end.usage) if end.usage else None,
        )
        ending.unprobed.extend(list(self._unprobed.items()))
        return self._writer.seal(losses, ending, self._key)

    @property
    def _is_stopped(self) -> bool:
        return bool(self._stopped_by or self._abandoned)

    def _manifest(self) -> Manifest:
        probes, requester, system = self._context.probes, self._context.requester, platform.uname()
        # Processes that others started are in the ring before their recording opens.
        waited = self.tap.ring.waited()
        return Manifest(
            assignment=self.spec.assignment,
            host={"name": system.node, "kernel": system.release, "machine": system.machine},
            recorder={
                "version": __version__,
                "loader": probes.loader,
                "probes": probes.loaded.sha256,
            },
            through_sudo=requester.through_sudo,
            recorder_pids=[os.getpid(), self.guardian.pid, requester.pid],
            started=time.monotonic_ns() - waited - 1_000_000 * bool(waited),
            started_unix=time.time_ns() - waited - 1_000_000 * bool(waited),
            run_nonce=self.cgroup.nonce if self.cgroup else "",
        )

    def _share(self, name: str) -> None:
        file = os.open(name, os.O_RDONLY, dir_fd=self.bundle)
        try:
            self._hooks.share(name, file)
        finally:
            os.close(file)

    def _signal_growth(self) -> None:
        self._last_grown_at = time.monotonic()
        self.grown_at = self.grown_at or self._last_grown_at
        with contextlib.suppress(BlockingIOError):
            os.eventfd_write(self._growth, 1)

    def _hold(self, held: bool) -> None:
        self.guardian.hold(held)
        if self.cgroup is None:
            self.tap.send_signal(signal.SIGSTOP if held else signal.SIGCONT)
        self._hooks.on_hold(held)

    def _obey(self, order: Order) -> None:
        match order.action:
            case "phase":
                self.mark("phase", order.value)
            case "freeze" | "resume" if self.guardian.is_holding != (order.action == "freeze"):
                self._hold(order.action == "freeze")
                self.mark(order.action, order.value)
            case "kill":
                self.kill("rule" if order.value else "request")
                self.mark("kill", order.value)
            case "stop" if self.guardian.is_holding:  # it must not get to act again
                self.kill("request")
            case "stop":
                self.note_stop("request")
                if self._owns_processes:
                    self.tap.send_signal(signal.SIGTERM)

    def _end_the_rest(self, command: int | None) -> None:
        grace, killed = self.spec.grace, set()
        outlived = command is not None and bool(readable([command], 0)) and not self._stopped_by
        if not self._drain_until(grace) and outlived:
            killed.update(self.tap.send_signal(signal.SIGTERM))
            self._drain_until(min(grace, 0.5))
        deadline = time.monotonic() + _KILL_WAIT
        while not self._is_quiet() and time.monotonic() < deadline:
            killed.update(self._kill_now())
            self._drain_until(0.05)
        self._killed = sorted(killed)

    def _kill_now(self) -> list[int]:
        killed = self.tap.send_signal(signal.SIGKILL)
        if self.cgroup and not self._shares_cgroup:
            self.cgroup.kill()
        return killed

    def _is_quiet(self) -> bool:
        if self.tap.state.processes:
            return False
        return self._shares_cgroup or not (self.cgroup and self.cgroup.is_populated())

    def _drain_until(
        self, seconds: float | None, event: int | None = None, or_stopped: bool = False
    ) -> bool:
        """Until `event` is readable, or with none until all is quiet. False if the time ran out."""
        deadline = time.monotonic() + seconds if seconds is not None else float("inf")
        while True:
            if size := self.drain.pump():
                self.drained += size
                self._signal_growth()
            self.guardian.check()
            if event is None and self._is_quiet():
                return True
            if time.monotonic() >= deadline:
                return False
            caller = self._caller.fileno() if self._caller else None
            # An empty ring is readable only once it runs high.
            ring = None if size else self.tap.ring.fd
            pause = _SLOW_POLL if size or event is None else _IDLE_POLL
            if size > _BUSY_SPAN or not or_stopped:
                pause = 0 if size > _BACKLOG else _BUSY_POLL
            sources = (self._orders.event, event, caller, ring)
            ready = readable((source for source in sources if source is not None), pause)
            if self._orders.event in ready:
                self._orders.run_all()
            if self._caller and caller in ready:
                if self._caller.receive(Stop, limit=1024):
                    self.note_stop("signal")
                else:
                    self._caller = None
            if event in ready or (or_stopped and self._is_stopped):
                return True
