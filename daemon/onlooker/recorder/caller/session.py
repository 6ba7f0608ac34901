"""One run, from the caller's side: it forks the command, reads the disk and relays signals."""

import contextlib
import dataclasses
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from onlooker.recorder import messages
from onlooker.recorder.agent_user import Identity, acting_as, undebuggable
from onlooker.recorder.caller.descendants import Descendants
from onlooker.recorder.caller.disk_survey import Surveyor, send_survey
from onlooker.recorder.caller.held_command import Command, HeldProcess
from onlooker.recorder.channel import Channel, Fd, readable
from onlooker.recorder.messages import Ended, HarnessDone, Started, Stop, SurveyFrame, TurnEnded
from onlooker.text import raw

_RELAYED = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT}
_FROM_TERMINAL = 0x80  # SI_KERNEL: the command, in our process group, got it too
_MAX_LOG = 1 << 31
_TICK, _CLIENTS_START = 0.05, 5.0
_FROM_HARNESS: tuple[type[HarnessDone | TurnEnded], ...] = (HarnessDone, TurnEnded)


Check = Callable[[dict[str, int], Callable[[], bool]], Iterable[tuple[bytes, bytes]]]
"""Given the bundle's files and a test for an interruption, names and contents to seal with it."""


class Harness(NamedTuple):
    """Who starts the programs of a hosted run."""

    channel: Channel
    socket: Fd
    on_open: Callable[[messages.HarnessMayStart], None]
    container: messages.HarnessContainer | None = None


@dataclass
class SessionPlan:
    """`Begin` explains the fields that go into it."""

    command: Command
    spec: messages.RecordingSpec
    owner: Identity | None
    """Who gets the bundle, if not we."""
    bundle: Fd | None = None
    token: str | None = None
    engine_proxy: Fd | None = None
    judge: Fd | None = None
    reader: Fd | None = None
    for_daemon: messages.ForDaemon = field(default_factory=messages.ForDaemon)
    harness: Harness | None = None
    known_paths: Sequence[bytes] = ()
    key_log: bytes | None = None
    note_programs: Callable[[set[str]], None] = lambda programs: None
    """Is told again and again which programs have run, and at last just before `extracts`."""
    extracts: Callable[[], Iterable[tuple[bytes, bytes]]] = tuple
    """Names and contents to seal with the run once it has ended."""
    recorded_digest: Callable[[bytes], bytes | None] = lambda path: None
    """The SHA-256 of a file at the end, if the record holds all of it."""
    check: Check | None = None
    on_turn_end: Callable[[], None] = lambda: None
    """In a hosted run, is called between the agent and the grader."""
    meanwhile: Callable[[], None] = lambda: None
    """Brief work, which is called again and again while the command runs."""

    def change_command(self, **fields: Any) -> None:
        self.command = dataclasses.replace(self.command, **fields)

    def change_assignment(self, **fields: Any) -> None:
        self.spec.assignment = dataclasses.replace(self.spec.assignment, **fields)


def record(connect: Callable[[], Channel], plan: SessionPlan) -> tuple[Started, str | None]:
    """Run the command. An error means that it never started.

    Returns what the run is called, and the head of its hash chain unless the recorder died.
    """
    with contextlib.closing(HeldProcess(plan.command)) as process, undebuggable():
        channel = connect()
        channel.send(_request(plan, process))
        skipped = None if plan.bundle is None else os.fstat(plan.bundle)
        root = process.enclosure.root if process.enclosure else None
        surveyor = Surveyor(raw(plan.spec.assignment.workspace), skipped, plan.spec.hide, root)
        with acting_as(plan.command.identity):
            # Gathered whole, so that the look does not wait for the probes to load.
            send_survey(channel, [] if plan.token else list(surveyor.before(plan.known_paths)))
        started = channel.expect(Started)
        if plan.harness:
            if failure := process.release():
                raise failure
            return started, _host(channel, plan, plan.harness, surveyor)

        with _signals_held():
            failure, head = process.release(), None
            began, below = time.monotonic(), Descendants(process.pid)
            chores = below.look, partial(_note_programs, plan, below, began), plan.meanwhile
            if ended := _wait(channel, process, *chores):
                if plan.token:  # the disk reader has stored the container's files
                    surveyor.blob_size = ended.blob_size
                last_look = _last_look(surveyor, plan, not (failure or plan.token), below.programs)
                checked = () if failure else _checked(surveyor, plan, ended, _has_signal)
                frames = (
                    () if plan.token and plan.engine_proxy is None else chain(last_look, checked)
                )
                send_survey(channel, frames, process.status)
                head = _head(channel)
            # It may still run: it only launched a container, or the recorder has left.
            _outlive_recorder(process, plan.spec.timeout, began)
        if failure:
            raise failure
        return started, head


def _request(plan: SessionPlan, process: HeldProcess) -> messages.Begin:
    return messages.Begin(
        spec=plan.spec,
        command=Fd(process.pidfd),
        bundle=plan.bundle,
        owner=(plan.owner.uid, plan.owner.gid) if plan.owner else (0, 0),
        token=plan.token,
        engine_proxy=plan.engine_proxy,
        harness_socket=plan.harness.socket if plan.harness else None,
        judge=plan.judge,
        reader=plan.reader,
        for_daemon=plan.for_daemon,
    )


def _head(channel: Channel) -> str | None:
    sealed = channel.receive(messages.Sealed)
    return sealed.head if sealed else None


def _host(channel: Channel, plan: SessionPlan, harness: Harness, surveyor: Surveyor) -> str | None:
    harness.on_open(channel.expect(messages.HarnessMayStart))
    done = _await_harness(channel, plan, harness.channel)
    if not (ended := channel.receive(Ended)):
        return None

    def last_look() -> Iterator[SurveyFrame]:
        surveyor.blob_size = ended.blob_size  # in a container, the disk reader has stored those
        yield from () if plan.token else surveyor.after(plan.recorded_digest)
        if done and done.log:
            yield from surveyor.given("log", raw(plan.spec.assignment.log or ""), done.log)

    def has_left() -> bool:
        return bool(readable([harness.channel.fileno()], 0))

    send_survey(channel, chain(last_look(), _checked(surveyor, plan, ended, has_left)))
    return _head(channel)


def _await_harness(recorder: Channel, plan: SessionPlan, harness: Channel) -> HarnessDone | None:
    """The recorder speaks first if the run is ended elsewhere."""
    while recorder.fileno() not in (
        ready := readable([recorder.fileno(), harness.fileno()], _TICK)
    ):
        if not ready:
            plan.meanwhile()
        elif isinstance(said := harness.receive(*_FROM_HARNESS, limit=_MAX_LOG), TurnEnded):
            plan.on_turn_end()
            harness.send(said)
        else:
            recorder.send(HarnessDone() if said and not said.was_cut_short else Stop())
            return said
    return None


def _note_programs(plan: SessionPlan, below: Descendants, began: float) -> None:
    """Not at once, since the client's start needs the CPU."""
    if time.monotonic() - began > _CLIENTS_START:
        with acting_as(plan.command.identity):
            plan.note_programs(below.programs)


def _last_look(
    surveyor: Surveyor, plan: SessionPlan, started: bool, programs: set[str]
) -> Iterator[SurveyFrame]:
    with acting_as(plan.command.identity):
        if started:
            yield from surveyor.after(plan.recorded_digest)
        if plan.spec.assignment.log:
            log, cage = raw(plan.spec.assignment.log), plan.command.cage
            private = cage is not None and cage.view.access(os.fsdecode(log)) == "private"
            yield from surveyor.file("log", log, private)
        plan.note_programs(programs)
        for path, data in plan.extracts():
            yield from surveyor.given("store", path, data)
        if plan.key_log:
            yield from surveyor.file("keys", plan.key_log)


def _checked(
    surveyor: Surveyor, plan: SessionPlan, ended: Ended, is_stopped: Callable[[], bool]
) -> Iterator[SurveyFrame]:
    def is_interrupted() -> bool:
        return ended.is_cancelled or is_stopped()

    for name, data in plan.check(dict(ended.files), is_interrupted) if plan.check else ():
        if not name.startswith(tuple(plan.spec.hide)):
            yield from surveyor.given("check", name, data)


def _has_signal() -> bool:
    return signal.sigtimedwait(_RELAYED - _ignored(), 0) is not None


def _relay_signal(process: HeldProcess) -> bool:
    received = signal.sigtimedwait(_RELAYED - _ignored(), 0)
    if received and received.si_code != _FROM_TERMINAL:
        process.send_signal(received.si_signo)
    return received is not None


def _wait(channel: Channel, process: HeldProcess, *chores: Callable[[], None]) -> Ended | None:
    while True:
        try:
            for chore in chores:
                chore()
            ready = readable([channel.fileno()], _TICK)
            stop = _relay_signal(process)
        except KeyboardInterrupt:  # another of the caller's threads took the signal
            ready, stop = [], True
        if stop:
            channel.send(Stop())
        if ready:
            return channel.receive(Ended)


def _outlive_recorder(process: HeldProcess, timeout: float | None, began: float) -> None:
    """The command goes on unrecorded, but its time limit and the user's signals still hold."""
    while not readable([process.pidfd], _TICK):
        _relay_signal(process)
        if timeout is not None and time.monotonic() - began > timeout:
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
