"""The process of one run of the check: its output, its time limit and its end."""

import contextlib
import dataclasses
import os
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from onlooker.errors import HostError
from onlooker.recorder.caller.held_command import Command, HeldProcess
from onlooker.recorder.channel import readable

_KEPT_OUTPUT = 16_000


class Interrupted(Exception):
    """The user asked to stop."""


class CheckExit(NamedTuple):
    exit_code: int | None
    seconds: float
    output: str


def run_to_end(
    command: Command,
    timeout: float,
    is_interrupted: Callable[[], bool],
    limited: Callable[[int], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
) -> CheckExit:
    """`limited` is given the pid before the command starts."""
    with contextlib.ExitStack() as held:
        output, written = os.pipe()
        held.callback(os.close, output)
        with open(written, "wb") as writer, open(os.devnull) as nothing:
            streams = (nothing.fileno(), writer.fileno(), writer.fileno())
            process = HeldProcess(dataclasses.replace(command, streams=streams, detached=True))
        try:
            held.enter_context(limited(process.pid))
            if failure := process.release():
                raise HostError(str(failure))
            return _await(process, output, timeout, is_interrupted)
        finally:
            process.send_signal(signal.SIGKILL)
            process.close()


def _await(
    process: HeldProcess, output: int, timeout: float, is_interrupted: Callable[[], bool]
) -> CheckExit:
    began, tail, sources = time.monotonic(), b"", [process.pidfd, output]
    while (seconds := time.monotonic() - began) < timeout:
        if is_interrupted():
            raise Interrupted
        has_ended = process.status() is not None
        if output in readable(sources, 0 if has_ended else min(0.1, timeout - seconds)):
            piece = os.read(output, 1 << 20)
            tail, sources = (tail + piece)[-_KEPT_OUTPUT:], sources[: 1 + bool(piece)]
        if has_ended:
            break
    status = process.status()
    code = status if status is None or status >= 0 else 128 - status
    # A line that was cut may begin within a secret, which could then not be found and masked.
    whole = tail if len(tail) < _KEPT_OUTPUT else tail.partition(b"\n")[2]
    return CheckExit(code, round(seconds, 3), whole.decode(errors="replace"))
