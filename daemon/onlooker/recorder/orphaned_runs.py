"""Runs that were left frozen because their recorder and their guardian were both killed.

A recorder keeps a locked note of each cgroup that its guardian may freeze. A note that nobody holds
is an orphan's.
"""

import contextlib
import fcntl
import os
from pathlib import Path

from onlooker.recorder.kernel.cgroup import Cgroup

_NOTES = Path("/run/onlooker-guarded")


class Note:
    """A host whose /run cannot be written to does without."""

    def __init__(self, cgroup: Cgroup) -> None:
        self._path, self._file = _NOTES / f"{cgroup.id}-{os.urandom(8).hex()}", -1
        with contextlib.suppress(OSError):
            _NOTES.mkdir(0o700, exist_ok=True)
            draft = self._path.with_suffix(".new")
            self._file = os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600)
            fcntl.flock(self._file, fcntl.LOCK_EX)
            os.write(self._file, os.fsencode(cgroup.path))
            draft.rename(self._path)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
        with contextlib.suppress(OSError):
            os.close(self._file)


def thaw_orphans() -> None:
    for note in (path for path in _NOTES.glob("*") if not path.suffix):
        with contextlib.suppress(OSError), note.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            note.unlink()
            cgroup = Cgroup(Path(os.fsdecode(file.read())))
            if note.name.startswith(f"{cgroup.id}-"):
                cgroup.thaw()
