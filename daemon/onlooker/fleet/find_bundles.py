"""Finding the bundles below a folder or a URL, one listing at a time."""

import os
import posixpath
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from onlooker import verdict
from onlooker.bundle import manifest, seal
from onlooker.bundle.frames import SEGMENTS
from onlooker.bundle.pack import SUFFIX
from onlooker.bundle.stores import Store, StoreError, is_url, located, shown
from onlooker.bundle.stores.store import Missing, StoreEntry, below
from onlooker.errors import UsageError
from onlooker.text import printable

_PARTS = {manifest.FILE_NAME, seal.FILE_NAME, SEGMENTS}


class ArchiveEntry(NamedTuple):
    name: str
    size: int = 0
    version: str = ""


class Archive:
    def __init__(self, source: str) -> None:
        if not source:
            raise UsageError("name the archive: a folder, or a URL such as s3://bucket/runs")
        place = located(source)
        self.top = os.fspath(place) if is_url(os.fspath(place)) else os.path.abspath(place)
        self.top = re.sub(r"(?<![:/])/+$", "", self.top) or "/"
        self._store = Store(self.top) if is_url(self.top) else _Disk(Path(self.top))
        self.other_files = 0

    def __str__(self) -> str:
        return shown(self.top)

    def place_of(self, name: str) -> str:
        return below(self.top, name) if is_url(self.top) else str(Path(self.top, name))

    def bundles(self) -> Iterator[ArchiveEntry]:
        """Each pack, and each folder that is a bundle, even a broken one."""
        if not self._store.is_folder():
            yield ArchiveEntry("", version=os.urandom(8).hex())
            return
        folders = [""]
        while folders:
            folder = folders.pop()
            try:
                items = self._store.items(folder)
            except Missing:
                continue  # it was removed meanwhile
            except PermissionError as error:
                if not folder:
                    raise UsageError(f"cannot list {self}: {error.strerror}") from None
                yield ArchiveEntry(
                    folder
                )  # it may be a bundle, and its row will say why it is unread
                continue
            if _is_bundle({item.name for item in items}):
                yield self._folder(folder, items)
                continue
            for item in items:
                name = posixpath.join(folder, item.name)
                if item.name.startswith("."):
                    continue
                if item.kind == "directory":
                    folders.append(name)
                elif item.name.lower().endswith(SUFFIX):
                    yield ArchiveEntry(name, item.size, item.version)
                else:
                    self.other_files += 1

    def _folder(self, name: str, items: list[StoreEntry]) -> ArchiveEntry:
        parts = [item for item in items if item.name in _PARTS - {SEGMENTS}]
        try:
            parts += self._store.items(posixpath.join(name, SEGMENTS))
        except (Missing, OSError):
            return ArchiveEntry(name)
        version = " ".join(sorted(f"{part.name}:{part.version}" for part in parts))
        return ArchiveEntry(name, sum(part.size for part in parts), version)


def _is_bundle(names: set[str]) -> bool:
    """Many a project has a `manifest.json` too, beside other files."""
    own = names & _PARTS
    return len(own) > 1 or (bool(own) and names <= {*_PARTS, verdict.FILE_NAME})


class _Disk:
    """A local folder, which needs no fsspec."""

    def __init__(self, top: Path) -> None:
        self._top = top

    def is_folder(self) -> bool:
        try:
            return stat.S_ISDIR(self._top.stat().st_mode)
        except OSError as error:
            raise StoreError(f"cannot read {printable(str(self._top))}: {error.strerror}") from None

    def items(self, name: str) -> list[StoreEntry]:
        try:
            with os.scandir(self._top / name) as entries:
                return list(map(_item, entries))
        except FileNotFoundError:
            raise Missing(name) from None


def _item(entry: "os.DirEntry[str]") -> StoreEntry:
    try:
        status = entry.stat()
    except OSError:
        return StoreEntry(entry.name, "other", 0, "")
    # A link is followed only to a bundle, so that it cannot lead in a circle.
    is_open = not entry.is_symlink() or all(
        os.path.exists(os.path.join(entry, part)) for part in (manifest.FILE_NAME, SEGMENTS)
    )
    kind = "directory" if stat.S_ISDIR(status.st_mode) and is_open else "file"
    return StoreEntry(
        entry.name, kind, status.st_size, f"{status.st_mtime_ns}-{status.st_ctime_ns}"
    )
