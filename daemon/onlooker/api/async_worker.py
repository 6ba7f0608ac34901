"""The process in which `arun` has one run made.

It is sent a `RunRequest`, reports its `RunProgress`, and ends with the verdict or a `Failure`.
"""

import fcntl
import os
import signal
import traceback
from typing import Any

from onlooker.api.daemon_messages import VerdictReply
from onlooker.errors import HostError, OnlookerError
from onlooker.recorder.channel import Channel, Failure, Fd, IpcMessage, readable

_SIGNALS = (signal.SIGTERM, signal.SIGALRM)


class RunRequest(IpcMessage, frozen=True):
    options: dict[str, Any]
    streams: dict[str, Fd]
    cancel: Fd
    """A pipe. The run is ended once it is written to or closed, as by the caller's death."""


class RunProgress(IpcMessage, frozen=True):
    task: str
    done: int
    total: int


class _Cancelled(Exception):
    pass


def main() -> None:
    caller = Channel.to_parent()
    if not (request := caller.receive(RunRequest)):
        return
    reply: IpcMessage
    try:
        _signal_when_readable(request.cancel)
        from onlooker.api.run import run

        options: dict[str, Any] = request.options | request.streams
        result = run(**options, progress=lambda *state: caller.send(RunProgress(*state)))
        reply = VerdictReply(result.verdict, result.to_json(), str(result.bundle))
    except _Cancelled:
        reply = Failure.of(HostError("the run was ended by a signal"))
    except Exception as error:
        if os.environ.get("ONLOOKER_DEBUG") and not isinstance(error, OnlookerError):
            traceback.print_exc()
        reply = Failure.of(error, "the run")
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    caller.send(reply)
    os._exit(0)  # tearing down the interpreter would only keep the caller waiting


def _signal_when_readable(pipe: int) -> None:
    """Have it raise SIGTERM. While the command runs, `run` takes that itself and relays it."""

    def unwind(*_: object) -> None:
        # Python drops an exception that lands in a finalizer, and the command would then start.
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
        raise _Cancelled

    signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    signal.signal(signal.SIGTERM, unwind)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGTERM)
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
    if readable([pipe], 0):
        raise _Cancelled
