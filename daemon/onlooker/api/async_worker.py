"""The process in which `arun` has one run made.

It is sent `run` with the options, tells its `progress`, and ends with a `verdict` or an `error`.
The run is ended once the lifeline, a pipe, is written to or closed, as by the caller's death.
"""

import fcntl
import os
import signal
import traceback

from onlooker.errors import OnlookerError
from onlooker.recorder.channel import Channel, Message, readable

_HEEDED = (signal.SIGTERM, signal.SIGALRM)


class _Cancelled(Exception):
    pass


def serve(line: int, lifeline: int) -> None:
    caller = Channel.at(line)
    verb, options = caller.receive()
    if verb != "run":
        return
    for descriptor in (line, lifeline, options["stdin"], options["stdout"], options["stderr"]):
        if descriptor is not None and descriptor > 2:
            os.set_inheritable(descriptor, False)
    try:
        _heed(lifeline)
        from onlooker.api.run import run

        result = run(**options, progress=lambda *state: caller.send("progress", state))
        reply = Message("verdict", (result.to_json(), str(result.bundle)))
    except _Cancelled:
        reply = Message("error", ("HostError", "the run was ended by a signal"))
    except OnlookerError as error:
        reply = Message("error", (type(error).__name__, str(error)))
    except Exception as error:
        if os.environ.get("ONLOOKER_DEBUG"):
            traceback.print_exc()
        reply = Message("error", ("OnlookerError", f"the run failed: {error!r}"))
    signal.pthread_sigmask(signal.SIG_BLOCK, _HEEDED)
    caller.send(*reply)
    os._exit(0)  # tearing down the interpreter would only keep the caller waiting


def _heed(lifeline: int) -> None:
    """Have it raise SIGTERM. While the command runs, `run` takes that itself and relays it."""

    def unwind(*_: object) -> None:
        # Python drops an exception that lands in a finalizer, and the command would then start.
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 1, 1)
        raise _Cancelled

    signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGTERM))
    signal.signal(signal.SIGTERM, unwind)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HEEDED)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGTERM)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if readable([lifeline], 0):
        raise _Cancelled
