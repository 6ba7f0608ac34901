"""Speaking to the daemon, and giving orders to a run that is going on."""

import contextlib
import os
import socket as sockets
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onlooker.api import daemon_messages
from onlooker.errors import HostError, UsageError
from onlooker.recorder.agent_user import invoker
from onlooker.recorder.channel import Channel, Done, IpcMessage, M
from onlooker.recorder.messages import Action, Order, RunRules, order_address
from onlooker.text import StrPath
from onlooker.user_folders import state_folder

if TYPE_CHECKING:
    from onlooker.verdict import Verification


DEFAULT_SOCKET = "/run/onlooker/onlooker.sock"


class Daemon:
    """The daemon at `socket`, or else at $ONLOOKER_SOCKET, or else at its usual place.

    A user sees their own runs, and root sees all. Each method raises `UsageError` if the daemon
    refuses, and `HostError` if it cannot be reached.
    """

    def __init__(self, socket: StrPath | None = None) -> None:
        self.socket = os.path.abspath(socket or os.environ.get("ONLOOKER_SOCKET") or DEFAULT_SOCKET)
        self._recording: Channel | None = None

    @classmethod
    def for_recording(cls, socket: StrPath | None) -> "Daemon | None":
        """The one that was named. If none was, an ordinary user gets the one that is listening."""
        is_named = socket is not None or bool(os.environ.get("ONLOOKER_SOCKET"))
        if not is_named and os.geteuid() == 0:
            return None
        daemon = cls(socket)
        try:
            daemon._open().close()
        except HostError:
            if is_named:
                raise
            return None
        return daemon

    def runs(self, ended: bool = True) -> list[dict[str, Any]]:
        """As `onlooker ps --json` lists them, the oldest first."""
        return list(self._ask(daemon_messages.ListRuns(bool(ended)), Done).result)

    def attach(
        self,
        kind: str,
        target: str | int,
        *,
        run_id: str | None = None,
        workspace: str | None = None,
        client: str | None = None,
        log: str | None = None,
        rules: Iterable[StrPath] = (),
        nonces: Mapping[str, str] | None = None,
        fail_on: str | None = None,
    ) -> str:
        """Record a `pid`, `cgroup`, `unit` or `container` from now on. Returns the run's id.

        `workspace` and `log` are paths as its processes see them.
        """
        own_rules = []
        if rules:
            from onlooker.api.rules_for_the_daemon import carried

            own_rules = carried(rules)
        options = daemon_messages.AttachOptions(
            run_id, workspace, client, log, dict(nonces or {}), RunRules(own_rules, fail_on)
        )
        return str(self._ask(daemon_messages.Attach(kind, str(target), options), Done).result)

    def wait(self, run: str, timeout: float | None = None) -> "Verification":
        """The verdict on a run, once it has one."""
        from onlooker.bundle.stores import located
        from onlooker.verdict import Verification

        reply = self._ask(daemon_messages.Wait(run, timeout), daemon_messages.VerdictReply)
        return Verification.from_json(reply.text, located(reply.bundle))

    def tail(self, run: str | None = None, follow: bool = True) -> Iterator[dict[str, Any]]:
        """The log lines of a run, from its start to its verdict; or those of all, from now on."""
        with contextlib.closing(self._open()) as daemon:
            daemon.send(daemon_messages.Tail(run, bool(follow)))
            while isinstance(
                line := daemon.expect(daemon_messages.LogLine, Done), daemon_messages.LogLine
            ):
                yield line.fields

    def hold(self, run: str, held: bool = True) -> None:
        """Keep a run, whatever its age and the spool's size, or release it again."""
        self._ask(daemon_messages.Hold(run, bool(held)), Done)

    def order(self, run: str, verb: Action, value: str = "") -> None:
        self._ask(Order(verb, value, run), Done)

    def connect(self) -> Channel:
        self._recording = self._open()
        return self._recording

    def close(self) -> None:
        if self._recording:
            self._recording.close()

    def _ask(self, request: IpcMessage, answer: type[M]) -> M:
        with contextlib.closing(self._open()) as daemon:
            daemon.send(request)
            return daemon.expect(answer)

    def _open(self) -> Channel:
        try:
            return _connected(self.socket)
        except OSError as error:
            cause = error.strerror or str(error)
            raise HostError(f"no daemon answers at {self.socket} ({cause})") from None


def phase(run: StrPath, name: str, *, socket: StrPath | None = None) -> None:
    """Mark where a phase of a run begins, such as `grading`. `run` is its id or its bundle."""
    _order(run, "phase", name, socket)


def freeze(run: StrPath, *, socket: StrPath | None = None) -> None:
    """Hold a run's processes still, until `resume` or `stop`."""
    _order(run, "freeze", "", socket)


def resume(run: StrPath, *, socket: StrPath | None = None) -> None:
    """Let a frozen run go on."""
    _order(run, "resume", "", socket)


def stop(run: StrPath, *, kill: bool = False, socket: StrPath | None = None) -> None:
    """End a run. Processes that the daemon only joined live on, unless `kill` is given."""
    _order(run, "kill" if kill else "stop", "", socket)


def _order(run: StrPath, verb: Action, value: str, socket: StrPath | None) -> None:
    name = os.fspath(run)
    for folder in (Path(name), state_folder(invoker()) / "runs" / name):
        with contextlib.suppress(OSError, ValueError):
            recorder = _connected(order_address(folder.stat()))
            with contextlib.closing(recorder):
                recorder.send(Order(verb, value))
                recorder.expect(Done)
            return
    daemon = Daemon(socket)
    if socket is None and not os.path.exists(daemon.socket):
        raise UsageError(f"no run {name} is going on, and there is no daemon at {daemon.socket}")
    daemon.order(os.path.realpath(name) if os.sep in name else name, verb, value)


def _connected(address: str) -> Channel:
    connection = sockets.socket(sockets.AF_UNIX)
    try:
        connection.connect(address)
        channel = Channel(connection)
        if channel.peer.uid != 0:
            raise OSError("what listens there is not root's")
    except OSError:
        connection.close()
        raise
    return channel
