"""Which programs run near the top of the command's tree, where its client is."""

import contextlib
import glob
import os
import time

_INTERVAL = 0.2
_MOST_PROCESSES = 24


class Descendants:
    def __init__(self, pid: int) -> None:
        self.programs: set[str] = set()
        """Executables and scripts. One that ends between two looks is missed."""
        self._pid, self._due = pid, 0.0

    def look(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due, pids = time.monotonic() + _INTERVAL, [str(self._pid)]
        for pid in pids:
            with contextlib.suppress(OSError):
                self._note(pid)
                for name in glob.glob(f"/proc/{pid}/task/*/children"):
                    with open(name) as children:
                        pids += children.read().split()[: _MOST_PROCESSES - len(pids)]

    def _note(self, pid: str) -> None:
        with open(f"/proc/{pid}/cmdline", "rb") as line:
            words = map(os.fsdecode, line.read(4096).split(b"\0")[:3])
        self.programs.update(word for word in words if word.startswith("/"))
        with contextlib.suppress(OSError):  # a program may hide this link from its own user
            self.programs.add(os.readlink(f"/proc/{pid}/exe"))
