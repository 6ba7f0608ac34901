"""The command's process: forked by the caller, and held before its exec until it is enrolled."""

import contextlib
import errno
import fcntl
import os
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

from onlooker.errors import HostError, UsageError
from onlooker.inherited_process_state import restore_signals
from onlooker.recorder.agent_user import Identity, restore_dumpable
from onlooker.recorder.cage.namespaces import Cage, Enclosure, confine
from onlooker.recorder.kernel.descriptors import pidfd_open, pidfd_send_signal
from onlooker.text import printable


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    environment: Mapping[str, str]
    cwd: str
    identity: Identity | None
    streams: Sequence[int | None] = (None, None, None)
    """Descriptors for its standard streams; None leaves ours."""
    cage: Cage | None = None
    detached: bool = False
    """It gets a session of its own, and none of our blocked signals."""

    def executable(self) -> str:
        name = self.argv[0]
        path = os.path.join(self.cwd, name) if "/" in name else name
        found = shutil.which(path, path=self.environment.get("PATH", os.defpath))
        if found:
            return name if "/" in name else found
        if "/" in name and os.path.exists(path):
            raise UsageError(f"cannot run {printable(name)}: it is not an executable file")
        raise UsageError(f"command not found: {printable(name)}")


class HeldProcess:
    def __init__(self, command: Command) -> None:
        self._name = command.argv[0]
        executable = command.executable()
        self.enclosure: Enclosure | None = None
        self._released = False
        try:
            with contextlib.ExitStack() as undo, contextlib.ExitStack() as childs_ends:
                gate, self._gate = os.pipe()
                childs_ends.callback(os.close, gate)
                undo.callback(os.close, self._gate)
                self._failure, failure = os.pipe()
                childs_ends.callback(os.close, failure)
                undo.callback(os.close, self._failure)
                become = partial(_wait_then_exec, command, executable, gate, self._gate, failure)
                self.pid = self._fork(command, become)
                # It has a copy of each of our sockets, so their peers would wait for it for ever.
                undo.callback(self._reap)
                undo.callback(os.kill, self.pid, signal.SIGKILL)
                self.pidfd = pidfd_open(self.pid)
                undo.pop_all()
        except OSError as error:
            raise HostError(f"cannot start the command's process: {error.strerror}") from None

    def _fork(self, command: Command, become: Callable[[], NoReturn]) -> int:
        if not command.cage:
            return _forked(become)
        streams = [own if given is None else given for own, given in enumerate(command.streams)]
        self.enclosure = Enclosure(command.cage, command.identity, streams, become)
        return self.enclosure.pid

    def release(self) -> UsageError | None:
        """Let it exec. Returns the error if it could not."""
        self._released = True
        try:
            os.write(self._gate, b"!")
        except BrokenPipeError:
            return UsageError("the command's process was ended before it started")
        if report := os.read(self._failure, 16):
            return UsageError(f"cannot run {printable(self._name)}: {os.strerror(int(report))}")
        return None

    def send_signal(self, number: int) -> None:
        try:
            pidfd_send_signal(self.pidfd, number)
        except (ProcessLookupError, PermissionError):
            return

    def status(self) -> int | None:
        """Its exit code, or minus the signal that ended it."""
        try:
            ended = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG)
        except ChildProcessError:
            return None
        return ended and ended.si_status * (1 if ended.si_code == os.CLD_EXITED else -1)

    def close(self) -> None:
        """Reap it. One that was never released is ended first."""
        if not self._released:
            self.send_signal(signal.SIGKILL)
        try:
            self._reap()
        finally:
            for descriptor in (self._gate, self._failure, self.pidfd):
                os.close(descriptor)

    def _reap(self) -> None:
        try:
            os.waitpid(self.pid, 0)
        except ChildProcessError:
            pass  # our own parent left SIGCHLD ignored
        finally:
            if self.enclosure:
                self.enclosure.close()


def _forked(become: Callable[[], NoReturn]) -> int:
    """Returns once the child can be shown to the recorder."""
    waiting, ready = os.pipe()
    with open(waiting, "rb", 0) as reader, open(ready, "wb", 0) as writer:
        if not (pid := os.fork()):
            try:
                restore_dumpable()
                writer.write(b"!")
                become()
            finally:
                os._exit(127)
        writer.close()
        reader.read(1)
    return pid


def _wait_then_exec(
    command: Command, executable: str, gate: int, writing_end: int, failure: int
) -> NoReturn:
    try:
        os.close(writing_end)
        if os.read(gate, 1):
            # Through copies, so that one stream can be given another's descriptor.
            copies = [
                None if source is None else fcntl.fcntl(source, fcntl.F_DUPFD_CLOEXEC, 3)
                for source in command.streams
            ]
            for stream, source in enumerate(copies):
                if source is not None:
                    os.dup2(source, stream)
            os.chdir(command.cwd)
            if command.cage:
                confine(command.identity)
            elif command.identity:
                command.identity.assume()
            if command.detached:
                os.setsid()
                signal.pthread_sigmask(signal.SIG_SETMASK, ())
            restore_signals()
            _exec(executable, command)
    except (OSError, ValueError) as error:
        os.write(failure, b"%d" % (getattr(error, "errno", None) or errno.EINVAL))
    finally:
        os._exit(127)


def _exec(executable: str, command: Command) -> None:
    """As a shell does it: a text file with no `#!` line is a script."""
    try:
        os.execve(executable, list(command.argv), command.environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        with open(executable, "rb") as file:
            if b"\0" in file.readline(256):
                raise
        os.execve("/bin/sh", ["/bin/sh", executable, *command.argv[1:]], command.environment)
