"""`run` for an event loop.

`run` forks, takes the process's signals, pauses its collector, and judges under the interpreter's
lock. Threads would share all of that, so each run gets a process of its own, `api.async_worker`.
"""

import _thread
import asyncio
import contextlib
import os
import sys
import threading
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from onlooker.api import async_worker
from onlooker.api.async_worker import RunProgress, RunRequest
from onlooker.api.daemon_messages import VerdictReply
from onlooker.api.run_options import RunOptions, with_parameters_of
from onlooker.errors import HostError, UsageError
from onlooker.import_path import helper_command
from onlooker.progress import Progress
from onlooker.recorder.agent_user import undebuggable
from onlooker.recorder.channel import Channel, Failure, Fd, readable
from onlooker.verdict import Verification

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
    loop, progress = asyncio.get_running_loop(), checked.progress
    given = zip(_STREAMS, checked.streams(), strict=True)
    streams = {name: Fd(stream) for name, stream in given if stream is not None}
    plain = {n: _plain(n, v) for n, v in vars(checked).items() if n not in (*_STREAMS, "progress")}

    def tell(task: str, done: int, total: int) -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(progress, task, done, total)

    # The verdicts end up in our memory, so agents are kept out of it.
    with undebuggable(), contextlib.closing(_Worker(plain, streams, tell)) as worker:
        # A future and not a task, since a loop that shuts down cancels every task.
        outcome = asyncio.wrap_future(worker.outcome)
        try:
            await asyncio.wait([outcome])
        except asyncio.CancelledError:
            worker.cancel()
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


class _Worker:
    """The process of one run, and the thread that does all the waiting for it."""

    def __init__(self, options: dict[str, Any], streams: dict[str, Fd], progress: Progress) -> None:
        self.outcome: Future[Verification] = Future()
        self._deadline = float("inf")
        reading, self._cancel = os.pipe()
        self._request, self._progress = RunRequest(options, streams, Fd(reading)), progress
        _thread.start_new_thread(self._wait, ())  # `Thread.start` would wait for it to run

    def cancel(self) -> None:
        self._deadline = time.monotonic() + _TIME_TO_END + self._request.options["grace"]
        with contextlib.suppress(BrokenPipeError):
            os.write(self._cancel, b"!")  # closing would not do: a fork of ours may hold a copy

    def close(self) -> None:
        os.close(self._cancel)

    def _wait(self) -> None:
        try:
            self.outcome.set_result(self._verdict())
        except BaseException as error:
            self.outcome.set_exception(error)

    def _verdict(self) -> Verification:
        flags = ["-S", "-X", f"utf8={sys.flags.utf8_mode}", *["-B"] * sys.dont_write_bytecode]
        command = helper_command(async_worker.__name__, flags)
        with contextlib.ExitStack() as held:
            try:
                # In its own session, or one agent's `kill 0` would end the loop and all its runs.
                with _starting:
                    channel, process = Channel.to_child(command, start_new_session=True)
                held.callback(process.wait)
                held.callback(channel.close)
                channel.send(self._request)
            except OSError as error:
                raise HostError(f"cannot start the run's process: {error.strerror}") from None
            finally:
                os.close(self._request.cancel)
            while True:
                while not readable([channel.fileno()], 1):
                    if time.monotonic() > self._deadline:
                        process.kill()
                reply = channel.receive(RunProgress, VerdictReply, Failure, limit=_MAX_VERDICT)
                if not isinstance(reply, RunProgress):
                    break
                self._progress(reply.task, reply.done, reply.total)
        if isinstance(reply, VerdictReply):
            return Verification.from_json(reply.text, Path(reply.bundle))
        if isinstance(reply, Failure):
            raise reply.error()
        raise HostError(f"the run's process ended with status {process.returncode}, and no verdict")
