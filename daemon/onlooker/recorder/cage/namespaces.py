"""The cage's namespaces, and the fork that puts the command in them.

A builder makes the namespaces, starts two processes in them as the caller's children, and exits.
One is their init, pid 1: it arranges the mounts, and then only reaps orphans. The other becomes
the command, which therefore has the signals, the terminal and the exit status of any child.
"""

import contextlib
import os
import signal
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NoReturn

from onlooker.bundle.cage_report import Network
from onlooker.errors import HostError, OnlookerError
from onlooker.recorder.agent_user import Identity
from onlooker.recorder.cage import syscalls
from onlooker.recorder.cage.mounts import View, arrange

_REPORT_SIZE = 1 << 16


@dataclass(frozen=True)
class Cage:
    view: View
    network: Network
    prepare: Callable[[], None] = lambda: None
    """Is called inside, once the mounts are in place."""


class Enclosure:
    """A built cage. All in it dies when it is closed, or when the caller dies."""

    def __init__(
        self,
        cage: Cage,
        identity: Identity | None,
        streams: Sequence[int],
        command: Callable[[], NoReturn],
    ) -> None:
        """`command` goes on in the cage, and must call `confine` before its exec."""
        terminal = next((os.ttyname(each) for each in streams if _has_name(each)), None)
        for_root = (identity.uid if identity else os.geteuid()) == 0
        if cage.network == "loopback":
            import pyroute2  # noqa: F401  (the child of a threaded caller must not import)
        self._line, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._init = self.pid = 0
        self.root = -1
        """A descriptor of `/` as the command sees it."""

        def mount() -> None:
            arrange(cage.view, terminal, for_root)
            cage.prepare()

        if not (builder := os.fork()):
            self._line.close()
            _build(cage, theirs, mount, command)
        theirs.close()
        try:
            self._await_parts()
        except BaseException:
            if self.pid:
                os.kill(self.pid, signal.SIGKILL)
                _reap(self.pid)
            self.close()
            raise
        finally:
            _reap(builder)

    def _await_parts(self) -> None:
        failure = ""
        while not (self.pid and (self.root >= 0 or failure)):
            report, passed, _, _ = socket.recv_fds(self._line, _REPORT_SIZE, 1)
            verb, _, body = report.decode().partition(" ")
            if verb == "init":
                self._init = int(body)
            elif verb == "command":
                self.pid = int(body)
            elif verb == "root":
                self.root = passed[0]
                os.set_inheritable(self.root, False)
            elif verb == "failed":
                failure = failure or body
            else:
                raise HostError(failure or "the cage could not be built")
        if failure:
            raise HostError(failure)

    def close(self) -> None:
        """Reap the command first: init cannot end before that."""
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_RDWR)  # other forks of the caller may hold a copy
        self._line.close()
        if self.root >= 0:
            os.close(self.root)
        if self._init:
            _reap(self._init)


def confine(identity: Identity | None) -> None:
    """Become the agent's user, with no capability and no way to gain one."""
    syscalls.empty_bounding_set()
    if identity:
        identity.assume()
    syscalls.drop_privileges()
    syscalls.forbid_typing()
    syscalls.close_from(3, at_exec=True)


def _has_name(stream: int) -> bool:
    try:
        return bool(os.ttyname(stream))
    except OSError:
        return False


def _reap(pid: int) -> None:
    with contextlib.suppress(ChildProcessError):
        os.waitpid(pid, 0)


def _build(
    cage: Cage, line: socket.socket, mount: Callable[[], None], command: Callable[[], NoReturn]
) -> NoReturn:
    try:
        _unshare(cage.network)
        if not (init := syscalls.fork_sibling()):
            _keep(line, mount)
        line.send(b"init %d" % init)
        if not (pid := syscalls.fork_sibling()):
            line.close()
            command()
        line.send(b"command %d" % pid)
    except BaseException as error:
        _complain(line, error)
        line.send(b"over")
    finally:
        os._exit(0)


def _complain(line: socket.socket, error: BaseException) -> None:
    known = isinstance(error, OnlookerError)
    line.send(f"failed {'' if known else 'the cage could not be built: '}{error}".encode())


def _unshare(network: Network) -> None:
    flags = syscalls.NEW_MOUNTS | syscalls.NEW_IPC | syscalls.NEW_NETWORK * (network != "host")
    uid, gid = os.geteuid(), os.getegid()
    try:
        if uid:
            syscalls.set_dumpable(True)  # or its own files in /proc would be root's
            syscalls.unshare(syscalls.NEW_USERS)
            maps = {"setgroups": "deny", "uid_map": f"{uid} {uid} 1", "gid_map": f"{gid} {gid} 1"}
            for name, text in maps.items():
                with open(f"/proc/self/{name}", "wb", buffering=0) as file:
                    file.write(text.encode())
        syscalls.unshare(flags)
    except OSError as error:
        remedy = "user namespaces, or sudo before onlooker" if uid else "CAP_SYS_ADMIN"
        raise HostError(
            f"the cage cannot have namespaces ({error.strerror}): it needs {remedy}"
        ) from None
    if network == "loopback":
        from pyroute2 import IPRoute

        with IPRoute() as links:
            links.link("set", index=1, state="up")
    syscalls.unshare(syscalls.NEW_PIDS)  # last, since no thread can be started afterwards


def _keep(line: socket.socket, mount: Callable[[], None]) -> NoReturn:
    """It is outside the record and the limits, so nothing in the cage may get hold of it."""
    try:
        syscalls.set_dumpable(False)
        os.setsid()
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_IGN)  # for SIGCHLD, this reaps
        mount()
        os.chdir("/")
        socket.send_fds(line, [b"root"], [os.open("/", os.O_PATH)])
        os.dup2(line.fileno(), 0)
        syscalls.close_from(1)
        os.read(0, 1)
    except BaseException as error:
        _complain(line, error)
    finally:
        os._exit(0)
