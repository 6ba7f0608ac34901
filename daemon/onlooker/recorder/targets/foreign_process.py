"""What is common to processes that others started, in a container or not.

No caller can see their files, so a disk reader does: a process that takes on the agent's root
folder and user.
"""

import contextlib
import dataclasses
import os
import signal
import time
from pathlib import Path
from typing import Any

from onlooker.recorder import peer_credentials
from onlooker.recorder.channel import Fd
from onlooker.recorder.kernel.descriptors import pidfd_open, pidfd_send_signal
from onlooker.recorder.kernel.probes import ANYONE, Tap
from onlooker.recorder.lifecycle import Target
from onlooker.recorder.messages import AgentView, Ended, ReadAs, RecordingSpec, Rights, SurveyBefore
from onlooker.recorder.recording import Recording, RunContext, RunEnd
from onlooker.text import lossless, spelled

NO_WORKSPACE = "/workspace"
"""For a program that starts in `/` and was given none."""
_READER_PATIENCE = 600.0


class ForeignProcess:
    """What /proc tells of a run's first process. One that has gone already tells nothing."""

    def __init__(self, pid: int, held: contextlib.ExitStack) -> None:
        def kept(descriptor: int) -> Fd:
            held.callback(os.close, descriptor)
            return Fd(descriptor)

        self.pidfd: int | None = None
        self.argv: list[str] = []
        self.cwd = "/"
        self.rights: Rights | None = None
        self.places: tuple[Fd, Fd, Fd] | None = None
        """Its root folder, and its mount and network namespaces."""
        with contextlib.suppress(OSError, IndexError):
            self.pidfd, top = kept(pidfd_open(pid)), Path(f"/proc/{pid}")
            self.argv = list(map(lossless, _strings(top / "cmdline")))
            self.cwd = _seen_from(os.readlink(top / "root"), os.readlink(top / "cwd"))
            self.environment = _strings(top / "environ")
            uids, gids, groups = (
                peer_credentials.numbers(pid, f) for f in ("Uid", "Gid", "Groups")
            )
            self.rights = Rights(uids[1], gids[1], groups)
            self.places = (
                kept(os.open(top / "root", os.O_PATH)),
                kept(os.open(top / "ns/mnt", os.O_RDONLY)),
                kept(os.open(top / "ns/net", os.O_RDONLY)),
            )


def _strings(path: Path) -> list[bytes]:
    data = path.read_bytes()
    return data.removesuffix(b"\0").split(b"\0") if data else []


def _seen_from(root: str, path: str) -> str:
    inside = Path("/", Path(path).relative_to(root)) if Path(path).is_relative_to(root) else path
    return spelled(inside)


def let_go_on(tap: Tap, pidfd: int | None = None) -> None:
    """Continue the process that the probes stopped at its exec, if they did."""
    with contextlib.suppress(OSError):
        if tap.state.paused and pidfd is not None:
            pidfd_send_signal(pidfd, signal.SIGCONT)
        elif tap.state.paused and tap.state.first_pid:
            os.kill(tap.state.first_pid, signal.SIGCONT)
    tap.state.paused = False


class ForeignTarget(Target):
    def __init__(self, context: RunContext, spec: RecordingSpec) -> None:
        super().__init__(context, spec)
        self.rights = context.requester.rights
        self.tap.state.owner = self.rights.uid if self.rights else ANYONE
        self.sockets: list[dict[str, Any]] = []
        self.process: ForeignProcess | None = None
        """The first."""
        self._can_read = False
        self.held.callback(let_go_on, self.tap)

    def start_reader(self) -> None:
        self._reader = self.held.enter_context(contextlib.closing(self.context.start_disk_reader()))
        self._reader.socket.settimeout(_READER_PATIENCE)

    def take_caught_process(self) -> None:
        """The one that the probes caught at its exec, if any."""
        self.tap.state.high_water = self.tap.ring.high_water
        if self.tap.state.first_pid:
            self.process = ForeignProcess(self.tap.state.first_pid, self.held)

    def settle(self, list_sockets: bool = False) -> None:
        """Add to the spec what only the agent's view can tell. No workspace means its folder."""
        spec, given, process = self.spec, self.spec.assignment, self.process
        if process and self.rights and (process.rights or [None])[0] != self.rights.uid:
            process = None  # it has run a setuid program since it was let in
        argv, cwd = (process.argv, process.cwd) if process else ([], "/")
        workspace, log = given.workspace or (cwd if cwd != "/" else NO_WORKSPACE), given.log
        if process and process.rights and process.places:
            root, mounts, network = process.places
            self._reader.send(
                ReadAs(
                    root,
                    mounts,
                    network if list_sockets else None,
                    self.rights or process.rights,
                    process.environment,
                    cwd,
                    workspace,
                    None if given.hosted else log,  # a harness hands its own over
                )
            )
            if view := self._reader.receive(AgentView):
                self._can_read, self.sockets = True, view.sockets
                workspace, log = view.workspace, view.log or log
                spec.keep, spec.hide = spec.keep + view.keep, view.hide
        spec.assignment = dataclasses.replace(
            given, argv=given.argv or argv, cwd=cwd, workspace=workspace, log=log
        )

    def survey_before(self, recording: Recording) -> None:
        began = time.time_ns() - self.tap.ring.waited()
        self.read_disk(recording, None if self.tap.state.paused else began)

    def read_disk(self, recording: Recording, began: int | None) -> None:
        if self._can_read:
            self._reader.send(SurveyBefore(began))
            self._can_read = recording.store_survey(self._reader) is not None

    def start(self, recording: Recording) -> None:
        let_go_on(self.tap, self.process.pidfd if self.process else None)

    def survey_after(self, recording: Recording) -> RunEnd:
        self._reader.send(Ended())
        return RunEnd(self._can_read and recording.store_survey(self._reader) is not None)
