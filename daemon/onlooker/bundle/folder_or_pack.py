"""Where a bundle's files are: in a folder, or one after another in a pack.

A pack is an uncompressed tar file that is read where it lies. Nothing is ever extracted, so a
name in it has no way to reach the reader's disk.
"""

import os
import re
import stat
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from onlooker.bundle import manifest, seal
from onlooker.bundle.frames import SEGMENTS, segment_name
from onlooker.errors import BundleError
from onlooker.text import printable

BLOCK = tarfile.BLOCKSIZE
_NAME = re.compile(r"manifest\.json|seal\.json|segments/\d{6}\.seg")
_MAX_SEGMENTS = 1 << 16
_PIECE = 1 << 20


class Member(NamedTuple):
    name: str
    file: Path | int
    """Or a descriptor, whose position is left alone since other processes share it."""
    start: int
    size: int

    def read(self, offset: int, size: int) -> bytes:
        size = max(min(size, self.size - offset), 0)
        if isinstance(self.file, int):
            return os.pread(self.file, size, self.start + offset)
        with self.file.open("rb") as file:
            file.seek(self.start + offset)
            return file.read(size)

    def pieces(self) -> Iterator[bytes]:
        return (self.read(offset, _PIECE) for offset in range(0, self.size, _PIECE))


def members(path: Path) -> dict[str, Member]:
    """By name. Raises BundleError, or OSError."""
    if not path.exists():
        raise BundleError(f"{path} does not exist, so it is not a bundle")
    found = {each.name: each for each in (_in_folder if path.is_dir() else _in_pack)(path)}
    if manifest.FILE_NAME not in found:
        raise BundleError(f"{path} is not a bundle: it has no {manifest.FILE_NAME}")
    return found


def segment_path(index: int) -> str:
    return f"{SEGMENTS}/{segment_name(index)}"


def _in_folder(folder: Path) -> Iterator[Member]:
    if (folder / SEGMENTS).is_symlink():
        raise _hostile(folder, f"{SEGMENTS} is a link")
    yield from filter(None, (_file(folder, name) for name in (manifest.FILE_NAME, seal.FILE_NAME)))
    for index in range(_MAX_SEGMENTS):
        if (segment := _file(folder, segment_path(index))) is None:
            return
        yield segment
    raise _hostile(folder, f"it has more than {_MAX_SEGMENTS:,} segments")


def _file(folder: Path, name: str) -> Member | None:
    try:
        status = (folder / name).lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    if not stat.S_ISREG(status.st_mode):
        raise _hostile(folder, f"{name} is a link or a special file")
    return Member(name, folder / name, 0, status.st_size)


def _in_pack(pack: Path) -> Iterator[Member]:
    """Header by header, since `tarfile` would follow extended headers of any size."""
    not_one = BundleError(f"{pack} is not a folder or a pack, so it is not a bundle")
    if not pack.is_file():
        raise not_one
    size, position = pack.stat().st_size, 0
    seen: set[str] = set()
    with pack.open("rb") as file:
        while (block := file.read(BLOCK)) != bytes(BLOCK):
            try:
                header = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
            except tarfile.HeaderError:
                damaged = BundleError(f"{pack} is cut short or damaged at byte {position:,}")
                raise (damaged if position else not_one) from None
            name, start = printable(header.name, 80), position + BLOCK
            if header.type != tarfile.REGTYPE:
                raise _hostile(pack, f"{name} is not a plain file")
            if not _NAME.fullmatch(header.name):
                raise _hostile(pack, f"{name} has no place in a bundle")
            if name in seen:
                raise _hostile(pack, f"it holds {name} twice")
            if len(seen) > _MAX_SEGMENTS:
                raise _hostile(pack, f"it has more than {_MAX_SEGMENTS:,} segments")
            if not 0 <= header.size <= size - start:
                raise BundleError(f"{pack} is cut short: {name} would end after it")
            seen.add(name)
            yield Member(name, pack, start, header.size)
            position = file.seek(start + header.size + -header.size % BLOCK)
        # Other programs would read on, and might show what no check has seen.
        if len(rest := file.read(tarfile.RECORDSIZE + BLOCK + 1)) > tarfile.RECORDSIZE or any(rest):
            raise _hostile(pack, "there is more after its end")


def _hostile(path: Path, detail: str) -> BundleError:
    return BundleError(f"{path} is refused: {detail}")
