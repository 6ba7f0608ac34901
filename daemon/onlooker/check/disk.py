"""The agent's files, as the check reads them. They are this host's, or a container's."""

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple, Protocol

PIECE = 1 << 20
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_KINDS = (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK)


class Status(NamedTuple):
    mode: int
    mtime: int
    size: int
    stamp: object
    """It is equal at two times only if the file was not touched between them."""


class Disk(Protocol):
    is_frozen: bool
    """Whether it goes on showing what it showed at first."""

    def status(self, path: str) -> Status | None:
        """Of a link itself, and not of its target."""

    def pieces(self, path: str) -> Iterator[bytes]:
        """A regular file's content, or a link's target."""

    def walk(self, top: str) -> Iterator[tuple[str, Status]]:
        """The folders, regular files and links below it."""

    def resolved(self, path: str) -> str:
        """With no link in it."""

    def may_have_changed(self, path: str) -> bool:
        """False only if the run cannot have left it changed."""


class HostDisk:
    is_frozen = False

    def __init__(self, skipped: str | None = None) -> None:
        self._skipped = skipped

    def status(self, path: str) -> Status | None:
        try:
            return _status(os.lstat(path))
        except (OSError, ValueError):
            return None

    def pieces(self, path: str) -> Iterator[bytes]:
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            yield os.readlink(os.fsencode(path))
        elif stat.S_ISREG(mode):
            with open(os.open(path, _FILE), "rb") as file:
                while piece := file.read(PIECE):
                    yield piece

    def walk(self, top: str) -> Iterator[tuple[str, Status]]:
        pending = [top]
        while pending:
            with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
                for path in (entry.path for entry in entries if entry.path != self._skipped):
                    if (status := self.status(path)) and stat.S_IFMT(status.mode) in _KINDS:
                        pending += [path] * stat.S_ISDIR(status.mode)
                        yield path, status

    def resolved(self, path: str) -> str:
        return os.path.realpath(path)

    def may_have_changed(self, path: str) -> bool:
        return True


def _status(status: os.stat_result) -> Status:
    stamp = status.st_ino, status.st_size, status.st_ctime_ns
    return Status(status.st_mode, status.st_mtime_ns, status.st_size, stamp)
