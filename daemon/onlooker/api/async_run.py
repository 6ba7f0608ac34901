"""`run` for an event loop.

`run` forks, takes the process's signals, pauses its collector, and judges under the interpreter's
lock. Threads would share all of that, so each run gets a process of its own, `api.async_worker`.
"""

import _thread
import asyncio
import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from onlooker import errors
from onlooker.api.run_options import RunOptions, with_parameters_of
from onlooker.errors import HostError, UsageError
from onlooker.import_path import import_paths
from onlooker.progress import Progress
from onlooker.recorder.channel import Channel, readable
from onlooker.recorder.identity import undebuggable
from onlooker.verdict import Verification

_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:];"
    "from onlooker.api.async_worker import serve; serve(*map(int, sys.argv[1:3]))"
)
_STREAMS = ("stdin", "stdout", "stderr")
_TIME_TO_END = 60.0
_MAX_VERDICT = 1 << 31


@with_parameters_of(RunOptions)
async def arun(*arguments: Any, **options: Any) -> "Verification":
    """As `run`, with the same options and errors, for any number of runs in one event loop.

    The command has a session of its own, so it gets no signals from the terminal. Cancelling
    sends it SIGTERM, and SIGKILL after `grace` seconds. `CancelledError` is raised once all its
    processes have gone and the bundle is sealed.
    """
    if sys.platform != "linux":
        raise HostError(f"recording needs Linux, not {sys.platform}")
    checked = RunOptions(*arguments, **options)
    given = vars(checked).copy()
    loop, progress = asyncio.get_running_loop(), given.pop("progress")
    given |= zip(_STREAMS, checked.streams(), strict=True)
    request = {name: _plain(name, value) for name, value in given.items()}

    def tell(task: str, done: int, total: int) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(progress, task, done, total)

    # The verdicts end up in our memory, so agents are kept out of it.
    with undebuggable(), contextlib.closing(_Deputy(request, tell)) as deputy:
        # A future and not a task, since a loop that shuts down cancels every task.
        outcome = asyncio.wrap_future(deputy.outcome)
        try:
            await asyncio.wait([outcome])
        except asyncio.CancelledError:
            deputy.cancel()
            while not outcome.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait([outcome])
            outcome.exception()
            raise
    return outcome.result()


def _plain(name: str, value: object) -> object:
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {key: _plain(name, item) for key, item in value.items()}
    if isinstance(value, Iterable):
        return [_plain(name, item) for item in value]
    raise UsageError(f"`{name}` cannot take a value of the type {type(value).__name__}")


# One at a time: a start holds the interpreter's lock, which the loop must get in between. A fork
# of the caller waits for it too, or it would keep the new process's end of the channel open.
_starting = threading.Lock()
os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release
)


class _Deputy:
    """The process of one run, and the thread that does all the waiting for it."""

    def __init__(self, request: dict[str, Any], progress: Progress) -> None:
        self.outcome: Future[Verification] = Future()
        self._deadline = float("inf")
        self._request, self._progress = request, progress
        self._watched, self._lifeline = os.pipe()
        _thread.start_new_thread(self._attend, ())  # `Thread.start` would wait for it to run

    def cancel(self) -> None:
        grace = self._request.get("grace", 0)
        self._deadline = time.monotonic() + _TIME_TO_END + grace
        with contextlib.suppress(BrokenPipeError):
            os.write(self._lifeline, b"!")  # closing would not do: a fork of ours may hold a copy

    def close(self) -> None:
        os.close(self._lifeline)

    def _attend(self) -> None:
        try:
            self.outcome.set_result(self._verdict())
        except BaseException as error:
            self.outcome.set_exception(error)

    def _verdict(self) -> Verification:
        with contextlib.ExitStack() as held:
            try:
                with _starting:
                    channel, process = self._start(held)
            finally:
                os.close(self._watched)
            channel.send("run", self._request)
            while True:
                while not readable([channel.fileno()], 1):
                    if time.monotonic() > self._deadline:
                        process.kill()
                verb, body = channel.receive(_MAX_VERDICT)
                if verb != "progress":
                    break
                self._progress(*body)
        if verb == "verdict":
            return Verification.from_json(body[0], Path(body[1]))
        if verb == "error":
            raise getattr(errors, body[0], errors.OnlookerError)(body[1])
        raise HostError(f"the run's process ended with status {process.returncode}, and no verdict")

    def _start(self, held: contextlib.ExitStack) -> tuple[Channel, "subprocess.Popen[bytes]"]:
        ours, theirs = Channel.pair()
        lines = [theirs.fileno(), self._watched]
        streams = [self._request[name] for name in _STREAMS if self._request[name] is not None]
        command = [sys.executable, "-I", "-S", "-X", f"utf8={sys.flags.utf8_mode}"]
        command += ["-B"] * sys.dont_write_bytecode + ["-c", _BOOT, *map(str, lines)]
        try:
            command += import_paths()
            # In a session of its own, or one agent's `kill 0` would end the loop and all its runs.
            process = subprocess.Popen(command, pass_fds=lines + streams, start_new_session=True)
        except OSError as error:
            ours.close()
            raise HostError(f"cannot start the run's process: {error.strerror}") from None
        finally:
            theirs.close()
        held.callback(process.wait)
        held.callback(ours.close)
        return ours, process
