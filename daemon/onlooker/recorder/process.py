"""The recorder's process, the only one that is root, and how a caller starts it."""

import os
import select
import shutil
import socket
import subprocess
import sys
import threading

from onlooker.errors import HostError
from onlooker.import_path import helper_command
from onlooker.recorder.channel import Channel, Failure

_START_TIMEOUT = 300.0


class RecorderProcess:
    """Starts loading the probes at once, so that the caller can prepare meanwhile."""

    def __init__(self, disk_reader: str = "") -> None:
        """Given the module of a `disk_reader`, it can also follow processes that others start."""
        address = f"onlooker-{os.urandom(16).hex()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind("\0" + address)
        self._listener.listen()
        self._channel: Channel | None = None
        self.has_sealed = False
        command = [*helper_command(__name__), address, disk_reader]
        self._process: subprocess.Popen[bytes] | None = None
        if os.geteuid() == 0:
            quiet = subprocess.DEVNULL
            self._process = subprocess.Popen(
                command, stdin=quiet, stdout=quiet, cwd="/", start_new_session=True
            )
        else:
            try:
                _start_through_sudo(command)
            except BaseException:
                self._listener.close()
                raise

    def connect(self) -> Channel:
        for _ in range(int(_START_TIMEOUT * 10)):
            if select.select([self._listener], [], [], 0.1)[0]:
                channel = Channel(self._listener.accept()[0])
                if channel.peer.uid == 0:
                    self._channel = channel
                    self._listener.close()
                    return channel
                channel.close()
            elif self._process and self._process.poll() is not None:
                break
        raise HostError("the recorder did not start")

    def close(self) -> None:
        self._listener.close()
        if self._channel:
            self._channel.close()
        if self._process and not self.has_sealed:
            self._process.wait()
        elif self._process:  # the kernel takes a while to detach the probes, and nobody need wait
            threading.Thread(target=self._process.wait, daemon=True).start()


def _start_through_sudo(command: list[str]) -> None:
    sudo = shutil.which("sudo")
    if sudo is None:
        raise HostError("recording needs root, and sudo is not installed: run onlooker as root")
    attempts = [["-n"]]
    if _has_terminal():
        # -k leaves no cached credential behind, which the agent could use.
        attempts.append(["-k", "-p", "[onlooker] password for %u, to start the recorder: "])
    for options in attempts:
        done = subprocess.run(
            [sudo, *options, "--", *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd="/",
        )
        if done.returncode == 0:
            return
    cause = done.stderr.decode(errors="replace").strip().splitlines()[-1:]
    raise HostError(f"recording needs root, and sudo refused ({''.join(cause)})")


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        return False
    return True


def _leave_sudo() -> None:
    """Let sudo exit, or it would hold the terminal that the agent needs."""
    detached, signal_detached = os.pipe()
    if os.fork():
        os.close(signal_detached)
        os.read(detached, 1)
        os._exit(0)
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)
    for descriptor in (null, detached, signal_detached):
        os.close(descriptor)


def main() -> None:
    """Record one run for the caller that listens at the address."""
    address, disk_reader = sys.argv[1:]
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex("\0" + address):
        return
    channel = Channel(connection)
    if channel.peer.uid != 0:
        if str(channel.peer.uid) != os.environ.get("SUDO_UID"):
            sys.exit("the recorder serves only the user who started it")
        _leave_sudo()
    os.umask(0o022)
    try:
        from onlooker.recorder.kernel.probes import Probes

        # While the kernel checks the probes, which it does without the interpreter's lock.
        importing = threading.Thread(target=__import__, args=["onlooker.recorder.standalone"])
        importing.start()
        probes = Probes(joins=bool(disk_reader))
        importing.join()
        from onlooker.recorder.standalone import record_one

        record_one(probes, channel, disk_reader)
    except Exception as error:
        channel.send(Failure.of(error))
    os.close(2)
    os._exit(0)  # tearing down the interpreter would only keep the caller waiting
