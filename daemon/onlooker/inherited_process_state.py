"""What Python changes about its process as it starts, which a recorded command must not inherit."""

import contextlib
import os
import signal
import sys
from pathlib import Path


def restore_locale() -> None:
    """In the C locale Python sets LC_CTYPE for itself. The kernel still has what we were given."""
    with contextlib.suppress(OSError):
        given = Path("/proc/self/environ").read_bytes().split(b"\0")
        os.environ.pop("LC_CTYPE", None)
        for entry in given:
            if entry.startswith(b"LC_CTYPE="):
                os.environb[b"LC_CTYPE"] = entry.partition(b"=")[2]


def restore_signals() -> None:
    """Call this just before an exec. Python ignores two signals, and only the launcher can say
    whether they were ignored already. Without it they get their default, as from `subprocess`.
    """
    ignored = str(sys._xoptions.get("ignored_signals", "")).split(",")
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        if number.name not in ignored:
            signal.signal(number, signal.SIG_DFL)
