"""The process that keeps one hosted run for a harness, which is its parent.

Being apart, it can fork and judge without holding up the harness, and cleans up if that dies.

    harness                                     keeper
    begin (the opener, the options of `run`) ->
                                            <-  open (the door's name)
    log ..., finish                         ->
                                            <-  verdict (as JSON, and the bundle)
    hangs up                                ->  ends the processes that are left

The verdict comes unasked if the run is ended from elsewhere. `refused` or `failed` may take the
place of either answer.
"""

import contextlib
import os
import signal
import socket
import sys
import time
from pathlib import Path

from onlooker.api.run_options import RunOptions
from onlooker.api.run_steps import record_and_judge
from onlooker.import_path import import_paths
from onlooker.recorder.caller.session import Harness
from onlooker.recorder.channel import Channel, complaint
from onlooker.recorder.kernel import cgroup

_BOOT = (
    "import sys; sys.path[:] = sys.argv[1:]; from onlooker.api.harness_worker import keep; keep()"
)
_CLEARING_TIME = 10.0


def keeper_command() -> list[str]:
    """Its standard input must be a socket to the harness."""
    return [sys.executable, "-I", "-S", "-B", "-c", _BOOT, *import_paths()]


def keep() -> None:
    harness = Channel.at(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    verb, request = harness.receive()
    if verb != "begin":
        return
    own: list[Path] = []
    name = f"onlooker-door-{os.urandom(16).hex()}"

    def on_open(folder: str | None) -> None:
        own.extend([Path(folder)] if folder else [])
        door.close()  # so that it shuts if the recorder dies
        harness.send("open", name)

    try:
        with socket.socket(socket.AF_UNIX) as door:
            door.bind("\0" + name)
            door.listen(socket.SOMAXCONN)
            options = RunOptions(request["opener"], **request["options"])
            result = record_and_judge(options, Harness(harness, door.fileno(), on_open))
        harness.send("verdict", (result.to_json(), str(result.bundle)))
    except Exception as error:
        harness.send(*complaint(error))
    while harness.receive().verb != "gone":
        pass
    for folder in own:
        _clear(folder)


def _clear(folder: Path) -> None:
    """End its processes. The recorder has left somebody to remove it once it is empty."""
    deadline = time.monotonic() + _CLEARING_TIME
    while folder.exists() and time.monotonic() < deadline:
        for members in (Path(below, "cgroup.procs") for below, _, _ in os.walk(folder)):
            with contextlib.suppress(OSError):
                for pid in map(int, members.read_text().split()):
                    _kill(pid, folder)
        time.sleep(0.02)


def _kill(pid: int, folder: Path) -> None:
    with contextlib.suppress(OSError):
        pidfd = os.pidfd_open(pid)
        try:
            if cgroup.folder_of(pid).is_relative_to(folder):  # so the pid was not reused
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
        finally:
            os.close(pidfd)
