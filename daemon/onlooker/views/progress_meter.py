"""A line of progress on a terminal, for work that turns out to be long."""

import contextlib
import time
from collections.abc import Iterator
from typing import TextIO

from onlooker.progress import Progress, silent

_PATIENCE = 1.0
_INTERVAL = 0.1


@contextlib.contextmanager
def meter(stream: TextIO) -> Iterator[Progress]:
    if not stream.isatty():
        yield silent
        return
    due: float | None = None
    shown = False

    def show(task: str, done: int, total: int) -> None:
        nonlocal due, shown
        now = time.monotonic()
        if due is None:
            due = now + _PATIENCE
        elif now >= due:
            due, shown = now + _INTERVAL, True
            print(f"\ronlooker: {task}, {done / max(total, 1):.0%}\x1b[K", end="", file=stream)
            stream.flush()

    try:
        yield show
    finally:
        if shown:
            print("\r\x1b[K", end="", file=stream, flush=True)
