"""The process that keeps one hosted run for a harness, which is its parent.

Being apart, it can fork and judge without holding up the harness, and cleans up if that dies.

    harness                 worker
    OpenRun             ->
                        <-  RunOpened
    TurnEnded           ->
                        <-  TurnEnded
    HarnessDone         ->
                        <-  VerdictReply
    hangs up            ->  ends the processes that are left

The verdict comes unasked if the run is ended from elsewhere.
"""

import contextlib
import os
import signal
import socket
import time
from pathlib import Path
from typing import Any

from onlooker.api.daemon_messages import VerdictReply
from onlooker.api.run_options import RunOptions
from onlooker.api.run_steps import record_and_judge
from onlooker.recorder.caller.session import Harness
from onlooker.recorder.channel import Channel, Failure, Fd, IpcMessage
from onlooker.recorder.kernel import cgroup
from onlooker.recorder.kernel.descriptors import pidfd_open, pidfd_send_signal
from onlooker.recorder.messages import HarnessContainer, HarnessMayStart

_CLEARING_TIME = 10.0


class OpenRun(IpcMessage, frozen=True):
    command: list[str]
    """It does nothing. Where it ran, the harness starts the run's programs."""
    options: dict[str, Any]
    """Those of `run`."""
    container: HarnessContainer | None = None


class RunOpened(IpcMessage, frozen=True):
    address: str
    """Of the socket at which `harness_gate` asks to be recorded."""


def main() -> None:
    harness = Channel.to_parent()
    if not (request := harness.receive(OpenRun)):
        return
    folders: list[Path] = []
    address = f"onlooker-harness-{os.urandom(16).hex()}"

    def on_open(opened: HarnessMayStart) -> None:
        folders.extend([Path(opened.cgroup)] if opened.cgroup else [])
        listener.close()  # so that it shuts if the recorder dies
        harness.send(RunOpened(address))

    try:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind("\0" + address)
            listener.listen(socket.SOMAXCONN)
            options = RunOptions(request.command, **request.options)
            host = Harness(harness, Fd(listener.fileno()), on_open, request.container)
            result = record_and_judge(options, host)
        harness.send(VerdictReply(result.verdict, result.to_json(), str(result.bundle)))
    except Exception as error:
        harness.send(Failure.of(error))
    with contextlib.suppress(ConnectionError):
        while harness.receive_piece(1 << 20):
            pass
    for folder in folders:
        _clear(folder)


def _clear(folder: Path) -> None:
    """End its processes. The recorder has left somebody to remove it once it is empty."""
    deadline = time.monotonic() + _CLEARING_TIME
    with contextlib.suppress(FileNotFoundError):
        while time.monotonic() < deadline:
            for pid in cgroup.Cgroup(folder).members():
                _kill(pid, folder)
            time.sleep(0.02)


def _kill(pid: int, folder: Path) -> None:
    with contextlib.suppress(OSError):
        pidfd = pidfd_open(pid)
        try:
            if cgroup.folder_of(pid).is_relative_to(folder):  # so the pid was not reused
                pidfd_send_signal(pidfd, signal.SIGKILL)
        finally:
            os.close(pidfd)
