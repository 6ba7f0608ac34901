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


class ThawNote:
    """A host whose /run cannot be written to does without."""

    def __init__(self, cgroup: Cgroup | None) -> None:
        self._cgroup, self._undo = cgroup, contextlib.ExitStack()

    def set(self, is_wanted: bool) -> None:
        with contextlib.suppress(OSError):
            self._undo.close()
        with contextlib.suppress(OSError):
            if is_wanted and self._cgroup:
                _NOTES.mkdir(0o700, exist_ok=True)
                draft = _NOTES / f"{self._cgroup.id}-{os.urandom(8).hex()}.new"
                file = self._undo.enter_context(draft.open("wb", 0))
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(os.fsencode(self._cgroup.path))
                self._undo.callback(draft.rename(draft.with_suffix("")).unlink)


def thaw_orphans() -> None:
    for note in (path for path in _NOTES.glob("*") if not path.suffix):
        with contextlib.suppress(OSError), note.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            note.unlink()
            cgroup = Cgroup(Path(os.fsdecode(file.read())))
            if note.name.startswith(f"{cgroup.id}-"):
                cgroup.thaw()
