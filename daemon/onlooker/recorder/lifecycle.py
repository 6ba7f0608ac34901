"""The steps of every recording, and what a kind of target does at each."""

import contextlib
import os
from abc import ABC, abstractmethod

from onlooker.errors import UsageError
from onlooker.recorder import guardian
from onlooker.recorder.channel import Channel
from onlooker.recorder.messages import RecordingSpec
from onlooker.recorder.recording import PreparedTarget, Recording, RunContext, RunEnd


class CallerLeft(Exception):
    """Before its command started."""


class Target(ABC):
    """The processes that are to be recorded. `record` calls its methods in this order."""

    command: int | None = None
    """The pidfd of the process whose exit ends the run. Without one, the last exit does."""
    caller: Channel | None = None

    def __init__(self, context: RunContext, spec: RecordingSpec) -> None:
        self.context, self.spec, self.tap = context, spec, context.tap
        self.held = contextlib.ExitStack()
        """Closed after the recording is."""

    @abstractmethod
    def prepare(self) -> PreparedTarget:
        """Make or find the cgroup, and settle what the manifest is to say."""

    @abstractmethod
    def survey_before(self, recording: Recording) -> None: ...

    @abstractmethod
    def start(self, recording: Recording) -> None:
        """Put the processes under the probes, and let them go on."""

    def follow(self, recording: Recording) -> None:
        """Return when the run is over."""
        recording.follow(self.command, self.caller)

    @abstractmethod
    def survey_after(self, recording: Recording) -> RunEnd: ...


def record(target: Target) -> str | None:
    """Returns the head of the sealed hash chain, or None if the caller left before the start."""
    context, hooks = target.context, target.context.hooks
    _claim(context.bundle)
    with contextlib.suppress(CallerLeft), contextlib.ExitStack() as held:
        held.callback(guardian.hand_over, context.bundle, *context.requester.owner)
        held.enter_context(target.held)
        context.tap.state.unprivileged = context.requester.uid != 0
        recording = Recording(context, target.prepare(), held)
        hooks.on_open(recording)
        target.survey_before(recording)
        recording.guardian.await_ready()
        target.start(recording)
        hooks.on_start()
        target.follow(recording)
        with recording.finished(target.command):
            end = target.survey_after(recording)
        head = recording.seal(end)
        hooks.on_seal(context.bundle)
        return head
    return None


def _claim(folder: int) -> None:
    """Make it root's, for as long as the bundle is being written."""
    status = os.fstat(folder)
    if not os.listdir(folder):
        os.fchown(folder, 0, 0)
        os.fchmod(folder, 0o700)
        if not os.listdir(folder):
            return
        os.fchmod(folder, status.st_mode)
        os.fchown(folder, status.st_uid, status.st_gid)
    raise UsageError("the folder for the bundle is not empty")
