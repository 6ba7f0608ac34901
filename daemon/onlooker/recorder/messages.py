"""What the recorder and those around it tell each other.

caller                          recorder                        disk reader
Begin, SurveyFrame..., SurveyDone  ->
                            <-  Started
                                ReadAs                      ->
                                                            <-  AgentView
                                SurveyBefore                ->
                                                            <-  SurveyFrame..., SurveyDone
                            <-  HarnessMayStart
HarnessDone, or Stop        ->
                            <-  Ended                       ->
SurveyFrame..., SurveyDone  ->                              <-  SurveyFrame..., SurveyDone
                            <-  Sealed

Only a run whose processes others start has a disk reader, and only a hosted run has a harness.
"""

import os
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from onlooker.bundle.frames import FrameKind
from onlooker.bundle.manifest import Assignment
from onlooker.recorder.channel import Fd, IpcMessage

Action = Literal["phase", "freeze", "resume", "kill", "stop"]
EngineAct = Literal["started", "ending", "copied", "other"]
GROWTH = "growth"
"""The name under which the recorder shares an eventfd that it signals as the bundle grows."""


class RecordingSpec(Struct):
    assignment: Assignment
    timeout: float | None = None
    grace: float = 2.0
    ring_size: int | None = None
    quota: int | None = None
    opens_tls: bool = True
    keep: list[bytes] = []
    """Prefixes of the paths whose reads keep their bytes."""
    hide: list[bytes] = []
    """Prefixes of the paths whose bytes stay out of the record."""
    egress: list[tuple[str, int]] | None = None
    """The only ranges and ports that the run may reach."""


class RunRules(Struct, frozen=True):
    """What a run adds to the daemon's rules."""

    rules: list[list[str]] = []
    """The name and the text of each file."""
    fail_on: str | None = None


class ForDaemon(Struct, frozen=True):
    run_id: str | None = None
    command: str = ""
    """As `ps` shows it, with its secrets masked."""
    rules: RunRules = RunRules()


class Begin(IpcMessage, frozen=True):
    spec: RecordingSpec
    command: Fd
    """The pidfd of the caller's child, which waits before its exec."""
    bundle: Fd | None = None
    """An empty folder. Without one the daemon makes it, in its spool."""
    owner: tuple[int, int] = (0, 0)
    """Who gets the bundle. Only root is believed."""
    token: str | None = None
    """The variable by which the command's container is known. The command is then not recorded,
    unless there is an `engine_proxy`."""
    engine_proxy: Fd | None = None
    """A socket to the process that passes the command's requests on to Docker."""
    harness_socket: Fd | None = None
    """A listening socket, at which the programs of a hosted run ask to be recorded."""
    judge: Fd | None = None
    """A socket to the live judge, if the run has one of its own."""
    reader: Fd | None = None
    """A socket on which the caller is given the bundle's files, which it may not open itself."""
    for_daemon: ForDaemon = ForDaemon()


class SurveyFrame(IpcMessage, frozen=True):
    kind: FrameKind
    body: bytes


class SurveyDone(IpcMessage, frozen=True):
    status: int | None = None
    """The command's exit code, or minus the signal that ended it."""


class Started(IpcMessage, frozen=True):
    """Only the daemon fills it in."""

    run_id: str = ""
    bundle: str = ""


class HarnessMayStart(IpcMessage, frozen=True):
    cgroup: str | None
    """The folder of the run's, unless that is a container's."""


class HarnessContainer(Struct, frozen=True):
    """The Docker container of a hosted run, of which a check makes copies."""

    name: str
    folder: str | None
    """Where the agent works, if that is not the container's own working folder."""
    tests: list[tuple[str, str]]
    """Folders of the host that each copy gets, and where."""


class TurnEnded(IpcMessage, frozen=True):
    """From the harness to the caller, who says it back once the grader may change the files."""


class HarnessDone(IpcMessage, frozen=True):
    log: bytes = b""
    """From the harness to the caller, who stores it with its survey."""
    was_cut_short: bool = False
    """The harness stopped its agent, whose log may then lack the last calls."""


class ContainerNews(IpcMessage, frozen=True):
    """From the engine's proxy, which holds the request or its answer until it is told `Done`."""

    act: EngineAct


class Stop(IpcMessage, frozen=True):
    """The caller got a signal, or its harness has gone."""


class Ended(IpcMessage, frozen=True):
    blob_size: int = 0
    """Of the files that the bundle holds whole. The next one's content follows them."""
    files: dict[str, Fd] = {}  # noqa: RUF012 (msgspec copies it)
    """For a run with a check: the bundle so far, open for reading."""
    is_cancelled: bool = False
    """Whether a person ended the run."""


class Sealed(IpcMessage, frozen=True):
    head: str | None
    """Of the hash chain. None if the caller left before the start."""


class Rights(NamedTuple):
    uid: int
    gid: int
    groups: list[int]


class ReadAs(IpcMessage, frozen=True):
    """An agent's view of the disk. The paths are as it would give them."""

    root: Fd
    mounts: Fd
    """Its mount namespace, which keeps the mounts after the agent has gone."""
    network: Fd | None
    """Its network namespace, if the sockets there are wanted."""
    rights: Rights
    environment: list[bytes]
    cwd: str
    workspace: str
    log: str | None


class AgentView(IpcMessage, frozen=True):
    workspace: str
    log: str | None
    keep: list[bytes]
    hide: list[bytes]
    sockets: list[dict[str, Any]]


class SurveyBefore(IpcMessage, frozen=True):
    began: int | None
    """The run's start, if its processes have been running since."""


class Order(IpcMessage, frozen=True):
    """From a person, a harness or a live judge."""

    action: Action
    value: str = ""
    """A phase's name, or the rule that asks for a freeze or a kill."""
    run: str = ""
    """For the daemon: the run's id or its bundle."""


class SharedFile(IpcMessage, frozen=True):
    """For a live judge or a reader: a file of the bundle, open for reading, or else `GROWTH`."""

    name: str
    descriptor: Fd


def order_address(bundle: os.stat_result) -> str:
    """Where a run without the daemon takes orders."""
    return f"\0onlooker-run-{bundle.st_dev}-{bundle.st_ino}"
