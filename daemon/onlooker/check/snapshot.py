"""The workspace as it was before the run, and the way back to it.

The contents are in a file that has no name, so the agent cannot reach it and no crash leaves it.
"""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from onlooker.check.disk import PIECE, Disk

_LARGEST = 1 << 30


class Saved(NamedTuple):
    """One version of a file, a folder or a symbolic link."""

    mode: int
    mtime: int
    size: int = 0
    offset: int | None = None
    """Of its content or its target in the snapshot. None if that is not known."""

    @property
    def is_known(self) -> bool:
        return self.offset is not None or stat.S_ISDIR(self.mode)


Versions = Mapping[str, Saved | None]
"""By absolute path. None stands for no file."""


def scratch_parent() -> str | None:
    """/tmp is often in memory."""
    return "/var/tmp" if os.access("/var/tmp", os.W_OK) else None


class Snapshot:
    def __init__(self, top: str, disk: Disk) -> None:
        self.top, self._disk = top, disk
        self.files: dict[str, Saved] = {}
        self._stamps: dict[str, object] = {}
        self._store = tempfile.TemporaryFile(buffering=0, dir=scratch_parent())  # noqa: SIM115
        self._size = 0
        space = os.fstatvfs(self._store.fileno())
        self._room = space.f_bavail * space.f_frsize // 2

    def close(self) -> None:
        self._store.close()

    def take(self) -> None:
        """A file that is unreadable or finds no room is only listed."""
        for path, status in self._disk.walk(self.top):
            self._stamps[path] = status.stamp
            self.files[path] = Saved(status.mode, status.mtime, status.size)
            has_room = status.size <= min(_LARGEST, self._room - self._size)
            if has_room and not stat.S_ISDIR(status.mode):
                with contextlib.suppress(OSError):
                    self.files[path] = self.keep(self.files[path], self._disk.pieces(path))

    def keep(self, version: Saved, content: Iterator[bytes]) -> Saved:
        start = self._size
        for piece in content:
            if os.pwrite(self._store.fileno(), piece, self._size) < len(piece):
                raise OSError("the disk is full")
            self._size += len(piece)
        return version._replace(offset=start, size=self._size - start)

    def copy_of(self, path: str, disk: Disk) -> Saved | None:
        if status := disk.status(path):
            return self.keep(Saved(status.mode, status.mtime), disk.pieces(path))
        return None

    def elsewhere(self, path: str) -> Saved | None:
        """What was at a path outside the workspace, if the disk still shows that."""
        return self.copy_of(path, self._disk) if self._disk.is_frozen else None

    def pieces(self, version: Saved) -> Iterator[bytes]:
        start = version.offset or 0
        for at in range(0, version.size if version.offset is not None else 0, PIECE):
            yield os.pread(self._store.fileno(), min(PIECE, version.size - at), start + at)

    def changes(self, now: Disk) -> dict[str, Saved | None]:
        """The earlier version of each path that differs now."""
        changed: dict[str, Saved | None] = dict(self.files)
        for path, status in now.walk(self.top):
            earlier = changed.setdefault(path, None)
            is_untouched = self._stamps.get(path) == status.stamp
            if earlier and (is_untouched or self.is_on_disk(path, earlier, now)):
                del changed[path]
        return changed

    def is_on_disk(self, path: str, version: Saved, disk: Disk) -> bool:
        with contextlib.suppress(OSError, ValueError):
            if (status := disk.status(path)) and status.mode == version.mode and version.is_known:
                now = disk.pieces(path)
                return all(a == b for a, b in zip(self.pieces(version), now, strict=True))
        return False

    def restore(self, versions: Versions) -> None:
        """Only for a copy, in a cage. A folder stays for as long as anything is in it."""
        for path in sorted(versions, reverse=True):
            if os.path.realpath(parent := os.path.dirname(path)) != parent:
                continue
            if os.path.islink(path) or (os.path.exists(path) and not os.path.isdir(path)):
                os.unlink(path)
            elif versions[path] is None:
                with contextlib.suppress(OSError):
                    os.rmdir(path)
        for path, version in sorted(versions.items()):
            if version and os.path.realpath(parent := os.path.dirname(path)) == parent:
                os.makedirs(parent, exist_ok=True)
                self._put(path, version)

    def _put(self, path: str, version: Saved) -> None:
        if stat.S_ISDIR(version.mode):
            os.makedirs(path, exist_ok=True)
            return
        if os.path.isdir(path):
            shutil.rmtree(path)
        if stat.S_ISLNK(version.mode):
            os.symlink(b"".join(self.pieces(version)), os.fsencode(path))
            return
        with open(path, "xb") as file:
            file.writelines(self.pieces(version))
        os.chmod(path, stat.S_IMODE(version.mode))
        os.utime(path, ns=(version.mtime, version.mtime))
