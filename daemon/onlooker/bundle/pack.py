"""A bundle as one file, and new files that appear whole or not at all."""

import contextlib
import os
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from onlooker.bundle.folder_or_pack import BLOCK, Member
from onlooker.errors import UsageError

SUFFIX = ".onlooker"


def write_pack(members: Iterable[Member], out: Path) -> None:
    """The same evidence always gives the same bytes."""
    with new_file(out) as draft, draft.open("wb") as file:
        file.writelines(pieces(members))


def pieces(members: Iterable[Member]) -> Iterator[bytes]:
    for member in members:
        header = tarfile.TarInfo(member.name)
        header.size, header.mode = member.size, 0o600
        yield header.tobuf(tarfile.USTAR_FORMAT)
        yield from member.pieces()
        yield bytes(-member.size % BLOCK)
    yield bytes(2 * BLOCK)


def check_new(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists already: choose another name, or remove it")
    if not path.parent.is_dir():
        raise UsageError(f"cannot write {path}: {path.parent} is not a folder")


@contextlib.contextmanager
def new_file(path: Path, replace: bool = False) -> Iterator[Path]:
    """A draft, for its owner's eyes alone, that takes the name once it is complete."""
    if not (replace and path.is_file()):
        check_new(path)
    try:
        descriptor, draft = tempfile.mkstemp(prefix=".onlooker-", dir=path.parent)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    os.close(descriptor)
    try:
        yield Path(draft)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
