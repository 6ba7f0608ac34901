"""Recording processes that others started, in a container or not.

No caller can see their files, so a steward does (`api.disk_reader`): a process that takes on
the agent's root and user, and speaks much as a caller would.

    recorder                            steward
    visit (the task, and its root)  ->
                                    <-  terms (the workspace, what to keep and to hide)
    survey                          ->
                                    <-  frame ..., enrol
    ended                           ->
                                    <-  frame ..., seal
"""

import contextlib
import dataclasses
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onlooker.recorder import peer_credentials
from onlooker.recorder.channel import Channel
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.recorder.kernel.probes import Probes, Tap
from onlooker.recorder.recording import Recording, RecordingHooks, Terms
from onlooker.recorder.targets.child import store_frames_until
from onlooker.text import lossless, spelled

NO_WORKSPACE = "/workspace"
"""For a program that starts in `/` and was given none."""
_STEWARD_PATIENCE = 600.0


class Visitor:
    """What /proc tells of a run's first process. One that has gone already tells nothing."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.pidfd: int | None = None
        self.places: list[int] = []
        """Its root; its mount namespace, which keeps the mounts after it has gone; its network."""
        self.argv: list[str] = []
        self.cwd = "/"
        self.details: dict[str, object] = {}
        with contextlib.suppress(OSError, IndexError):
            self.pidfd = os.pidfd_open(pid)
            top = Path(f"/proc/{pid}")
            self.argv = list(map(lossless, _strings(top / "cmdline")))
            self.cwd = _seen_from(os.readlink(top / "root"), os.readlink(top / "cwd"))
            self.details = {
                "environment": _strings(top / "environ"),
                "uid": peer_credentials.numbers(pid, "Uid")[1],
                "gid": peer_credentials.numbers(pid, "Gid")[1],
                "groups": peer_credentials.numbers(pid, "Groups"),
            }
            for name in ("root", "ns/mnt", "ns/net"):
                self.places.append(
                    os.open(top / name, os.O_PATH if name == "root" else os.O_RDONLY)
                )

    @property
    def is_known(self) -> bool:
        return len(self.places) == 3

    def go_on(self) -> None:
        with contextlib.suppress(OSError):
            if self.pidfd is not None:
                signal.pidfd_send_signal(self.pidfd, signal.SIGCONT)

    def close(self) -> None:
        for descriptor in (*self.places, *([] if self.pidfd is None else [self.pidfd])):
            os.close(descriptor)
        self.places, self.pidfd = [], None


def _strings(path: Path) -> list[bytes]:
    data = path.read_bytes()
    return data.removesuffix(b"\0").split(b"\0") if data else []


def _seen_from(root: str, path: str) -> str:
    inside = Path("/", Path(path).relative_to(root)) if Path(path).is_relative_to(root) else path
    return spelled(inside)


class Visit:
    def __init__(self, visitor: Visitor | None, steward: Channel) -> None:
        self._visitor, self._steward = visitor, steward
        self._is_attended = False
        self.sockets: list[dict[str, Any]] = []
        steward.socket.settimeout(_STEWARD_PATIENCE)

    def settled(self, terms: Terms, list_sockets: bool = False) -> Terms:
        """With what only the agent's own view can tell. An empty workspace means its folder."""
        visitor, given, rights = self._visitor, terms.assignment, terms.rights
        if visitor and rights and visitor.details.get("uid") != rights.uid:
            visitor = None  # it has run a setuid program since it was let in
        cwd = visitor.cwd if visitor else "/"
        given = dataclasses.replace(
            given,
            argv=given.argv or (visitor.argv if visitor else []),
            cwd=cwd,
            workspace=given.workspace or (cwd if cwd != "/" else NO_WORKSPACE),
        )
        if visitor and visitor.is_known:
            log = None if given.hosted else given.log  # a harness hands its own over
            task = {"workspace": given.workspace, "cwd": cwd, "log": log}
            details = visitor.details | task | {"list_sockets": list_sockets}
            details |= rights._asdict() if rights else {}
            self._steward.send("visit", details, visitor.places)
            verb, found = self._steward.receive()
            if verb == "terms":
                self._is_attended, self.sockets = True, found["sockets"]
                log = found["log"] or given.log
                given = dataclasses.replace(given, workspace=found["workspace"], log=log)
                terms = dataclasses.replace(
                    terms, keep=[*terms.keep, *found["keep"]], hide=found["hide"]
                )
        return dataclasses.replace(terms, assignment=given)

    def look_before(self, recording: Recording, began: int | None) -> None:
        """`began` is the run's start, if its processes have been running since."""
        if self._is_attended:
            self._steward.send("survey", began)
            self._is_attended = store_frames_until("enrol", self._steward, recording) is not None

    def look_after(self, recording: Recording) -> bool:
        self._steward.send("ended")
        return self._is_attended and bool(store_frames_until("seal", self._steward, recording))


@contextlib.contextmanager
def arrival(tap: Tap) -> Iterator[Visitor | None]:
    """The process that the probes caught at its exec. Whatever happens, it is not left stopped."""
    tap.state.high_water = tap.ring.high_water
    visitor = Visitor(tap.state.first_pid) if tap.state.first_pid else None
    try:
        yield visitor
    finally:
        if visitor:
            if tap.state.paused:
                visitor.go_on()
            visitor.close()


@contextlib.contextmanager
def recording_of_arrival(
    probes: Probes,
    tap: Tap,
    cgroup: Cgroup | None,
    terms: Terms,
    hooks: RecordingHooks,
    visit: Visit,
    visitor: Visitor | None,
) -> Iterator[Recording]:
    """Open, with the workspace surveyed and the process on its way."""
    with Recording(probes, tap, cgroup, visit.settled(terms), hooks) as recording:
        waited = tap.ring.waited()
        visit.look_before(recording, None if tap.state.paused else time.time_ns() - waited)
        recording.guard.await_ready()
        if visitor and tap.state.paused:
            visitor.go_on()
            tap.state.paused = False
        yield recording
