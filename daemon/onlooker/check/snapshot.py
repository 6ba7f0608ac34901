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

_LARGEST = 1 << 30
_PIECE = 1 << 20
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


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
    def __init__(self, top: str, skipped: str | None) -> None:
        self.top, self._skipped = top, skipped
        self.files: dict[str, Saved] = {}
        self._fingerprints: dict[str, tuple[int, int, int]] = {}
        self._store = tempfile.TemporaryFile(buffering=0, dir=scratch_parent())  # noqa: SIM115
        self._size = 0
        disk = os.fstatvfs(self._store.fileno())
        self._room = disk.f_bavail * disk.f_frsize // 2

    def close(self) -> None:
        self._store.close()

    def take(self) -> None:
        """A file that is unreadable or finds no room is only listed."""
        for path, status in self._walk():
            self._fingerprints[path] = _fingerprint(status)
            self.files[path] = Saved(status.st_mode, status.st_mtime_ns, status.st_size)
            has_room = status.st_size <= min(_LARGEST, self._room - self._size)
            if has_room and not stat.S_ISDIR(status.st_mode):
                with contextlib.suppress(OSError):
                    self.files[path] = self.keep(self.files[path], pieces_of(path))

    def keep(self, version: Saved, content: Iterator[bytes]) -> Saved:
        start = self._size
        for piece in content:
            if os.pwrite(self._store.fileno(), piece, self._size) < len(piece):
                raise OSError("the disk is full")
            self._size += len(piece)
        return version._replace(offset=start, size=self._size - start)

    def pieces(self, version: Saved) -> Iterator[bytes]:
        start = version.offset or 0
        for at in range(0, version.size if version.offset is not None else 0, _PIECE):
            yield os.pread(self._store.fileno(), min(_PIECE, version.size - at), start + at)

    def changes(self) -> dict[str, Saved | None]:
        """The earlier version of each path that differs now."""
        changed: dict[str, Saved | None] = dict(self.files)
        for path, status in self._walk():
            earlier = changed.setdefault(path, None)
            is_untouched = self._fingerprints.get(path) == _fingerprint(status)
            if earlier and (is_untouched or self.is_on_disk(path, earlier)):
                del changed[path]
        return changed

    def is_on_disk(self, path: str, version: Saved) -> bool:
        with contextlib.suppress(OSError, ValueError):
            if os.lstat(path).st_mode == version.mode and version.is_known:
                now = () if stat.S_ISDIR(version.mode) else pieces_of(path)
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

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        pending = [self.top]
        while pending:
            with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
                for entry in (entry for entry in entries if entry.path != self._skipped):
                    with contextlib.suppress(OSError):
                        status = entry.stat(follow_symlinks=False)
                        kind = stat.S_IFMT(status.st_mode)
                        pending += [entry.path] * (kind == stat.S_IFDIR)
                        if kind in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                            yield entry.path, status


def pieces_of(path: str) -> Iterator[bytes]:
    """A regular file's content, or a link's target."""
    mode = os.lstat(path).st_mode
    if stat.S_ISLNK(mode):
        yield os.readlink(os.fsencode(path))
    elif stat.S_ISREG(mode):
        with open(os.open(path, _FILE), "rb") as file:
            while piece := file.read(_PIECE):
                yield piece


def _fingerprint(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_ctime_ns
