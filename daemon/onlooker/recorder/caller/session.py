"""One run, from the caller's side: it forks the command, reads the disk and relays signals."""

import contextlib
import dataclasses
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from onlooker.bundle.manifest import Assignment
from onlooker.recorder.caller.descendants import Descendants
from onlooker.recorder.caller.disk_survey import Part, Surveyor
from onlooker.recorder.caller.held_command import Command, HeldProcess
from onlooker.recorder.channel import Channel, Limits, Message, readable
from onlooker.recorder.identity import Identity, acting_as, undebuggable
from onlooker.text import raw

_RELAYED = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_FROM_TERMINAL = 0x80  # SI_KERNEL: the command, in our process group, got it too


class Harness(NamedTuple):
    """Who starts the programs of a hosted run. `targets.harness` has the messages."""

    channel: Channel
    door: int
    """A listening socket, at which its programs ask to be recorded."""
    on_open: Callable[[str | None], None]
    """Is given the folder of the run's cgroup, unless that is a container's."""


@dataclass
class SessionPlan:
    command: Command
    assignment: Assignment
    limits: Limits
    owner: Identity | None
    """Who gets the bundle, if not we."""
    bundle: int | None = None
    """A descriptor of the empty folder. Without one the daemon makes it, in its spool."""
    keep: Sequence[bytes] = ()
    """Prefixes of the paths whose reads keep their bytes."""
    hide: Sequence[bytes] = ()
    """Prefixes of the paths whose bytes stay out of the record."""
    landmarks: Sequence[bytes] = ()
    key_log: bytes | None = None
    egress: Sequence[tuple[str, int]] | None = None
    """The only ranges and ports that the run may reach."""
    extracts: Callable[[set[str]], Iterable[tuple[bytes, bytes]]] = lambda programs: ()
    """Given the programs that ran, names and contents to seal with the run once it has ended."""
    judge: int | None = None
    """A socket to the live judge, if the run has one of its own."""
    token: str | None = None
    """The variable by which the command's container is known. The command is then not recorded."""
    for_daemon: Mapping[str, object] = dataclasses.field(default_factory=dict)
    """What the daemon's judge needs: the run's id, its own rules and its `fail_on`."""
    harness: Harness | None = None

    def change_command(self, **fields: Any) -> None:
        self.command = dataclasses.replace(self.command, **fields)

    def change_assignment(self, **fields: Any) -> None:
        self.assignment = dataclasses.replace(self.assignment, **fields)


class Sealed(NamedTuple):
    head: str | None
    """Of the chain, or None if the recorder died."""
    run: dict[str, str]
    """From the daemon: the run's `id` and `bundle`."""


def record(connect: Callable[[], Channel], plan: SessionPlan) -> Sealed:
    """Run the command. An error means that it never started."""
    with contextlib.closing(HeldProcess(plan.command)) as process, undebuggable():
        channel = connect()
        owner = plan.owner
        folder = [] if plan.bundle is None else [plan.bundle]
        judge = [] if plan.judge is None else [plan.judge]
        request = {
            "assignment": dataclasses.asdict(plan.assignment),
            "limits": dataclasses.asdict(plan.limits),
            "owner": (owner.uid, owner.gid) if owner else (0, 0),
            "keep": plan.keep,
            "hide": plan.hide,
            "fence": plan.egress,
            "token": plan.token,
            "has_folder": bool(folder),
            "has_judge": bool(judge),
            **plan.for_daemon,
        }
        door = [plan.harness.door] if plan.harness else []
        channel.send("begin", request, [*folder, *judge, process.pidfd, *door])
        skipped = os.fstat(folder[0]) if folder else None
        root = process.enclosure.root if process.enclosure else None
        surveyor = Surveyor(raw(plan.assignment.workspace), skipped, plan.hide, root)
        with acting_as(plan.command.identity):
            # Gathered whole, so that the look does not wait for the probes to load.
            send_frames(channel, [] if plan.token else list(surveyor.before(plan.landmarks)))
        channel.send("enrol")
        run = channel.receive().expected("recording")
        if plan.harness:
            if failure := process.release():
                raise failure
            return Sealed(_host(channel, plan, plan.harness, surveyor), run)

        with _signals_held():
            failure = process.release()
            began, below = time.monotonic(), Descendants(process.pid)
            if _wait(channel, process, below).verb != "ended":
                _outlive_recorder(process, plan.limits, began)
                return Sealed(None, run)
            if not plan.token:
                with acting_as(plan.command.identity):
                    send_frames(channel, _last_look(surveyor, plan, not failure, below.programs))
            channel.send("seal", process.status())
            verb, head = channel.receive()
            # It may still run: it only launched a container, or the daemon is leaving.
            _outlive_recorder(process, plan.limits, began)
        if failure:
            raise failure
        return Sealed(str(head) if verb == "sealed" else None, run)


def _host(channel: Channel, plan: SessionPlan, harness: Harness, surveyor: Surveyor) -> str | None:
    harness.on_open(channel.receive().expected("open"))
    log = []
    while channel.fileno() not in readable([channel.fileno(), harness.channel.fileno()], None):
        verb, piece = harness.channel.receive()
        if verb != "log":
            channel.send("finish" if verb == "finish" else "stop")
            break
        log.append(piece)
    else:
        log.clear()  # the run has been ended from elsewhere
    if channel.receive().verb != "ended":
        return None
    if not plan.token:
        send_frames(channel, surveyor.after())
        channel.send("seal")
    for piece in log:
        channel.send("log", piece)
    channel.send("logged")
    verb, head = channel.receive()
    return str(head) if verb == "sealed" else None


def _last_look(
    surveyor: Surveyor, plan: SessionPlan, started: bool, programs: set[str]
) -> Iterator[Part]:
    if started:
        yield from surveyor.after()
    if plan.assignment.log:
        log, cage = raw(plan.assignment.log), plan.command.cage
        private = cage is not None and cage.view.access(os.fsdecode(log)) == "private"
        yield from surveyor.file("log", log, private)
    for path, data in plan.extracts(programs):
        yield from surveyor.extract(path, data)
    if plan.key_log:
        yield from surveyor.file("keys", plan.key_log)


def send_frames(channel: Channel, frames: Iterable[Part]) -> None:
    for kind, body in frames:
        channel.send("frame", (kind.value, body))


def _relay_signal(process: HeldProcess) -> bool:
    received = signal.sigtimedwait(_RELAYED - _ignored(), 0)
    if received and received.si_code != _FROM_TERMINAL:
        process.send_signal(received.si_signo)
    return received is not None


def _wait(channel: Channel, process: HeldProcess, below: Descendants) -> Message:
    while True:
        try:
            below.look()
            ready = readable([channel.fileno()], 0.05)
            stop = _relay_signal(process)
        except KeyboardInterrupt:  # another of the caller's threads took the signal
            ready, stop = [], True
        if stop:
            channel.send("stop")
        if ready:
            return channel.receive()


def _outlive_recorder(process: HeldProcess, limits: Limits, began: float) -> None:
    """The command goes on unrecorded, but its time limit and the user's signals still hold."""
    while not readable([process.pidfd], 0.05):
        _relay_signal(process)
        if limits.timeout is not None and time.monotonic() - began > limits.timeout:
            process.send_signal(signal.SIGKILL)


def _ignored() -> set[signal.Signals]:
    return {number for number in _RELAYED if signal.getsignal(number) == signal.SIG_IGN}


@contextlib.contextmanager
def _signals_held() -> Iterator[None]:
    held = _RELAYED - _ignored()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, held)
    try:
        yield
    finally:
        while signal.sigtimedwait(held, 0):
            pass  # the run is over, which is all that they asked for
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
