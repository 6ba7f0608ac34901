"""A plan's files: copied or pinned when it is made, and checked before each attempt."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from onlooker.errors import UsageError


def digest(path: Path) -> str:
    """Of a file, or of a folder's names, contents, links and executable bits."""
    if not path.is_dir():
        return _content(path)
    whole = hashlib.sha256()
    for inner in _walk(path):
        if ".pytest_cache" in inner.relative_to(path).parts:  # a check leaves it beside its tests
            continue
        mode = inner.lstat().st_mode
        if stat.S_ISREG(mode):
            what = f"file {mode & stat.S_IXUSR} {_content(inner)}"
        else:
            what = f"link {os.readlink(inner)}" if stat.S_ISLNK(mode) else "folder"
        whole.update(os.fsencode(f"{inner.relative_to(path)}\0{what}\0"))
    return whole.hexdigest()


def _walk(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top):
        folders.sort()
        yield from (Path(folder, name) for name in sorted(folders + files))


def _content(path: Path) -> str:
    if not stat.S_ISREG(path.stat().st_mode):
        raise UsageError(f"{path} is not a regular file")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check(folder: Path, pins: Mapping[str, str]) -> None:
    for name, expected in pins.items():
        path = folder / name
        if not path.exists() or digest(path) != expected:
            raise UsageError(
                f"{path} is not as it was when the plan was made: put it back, or make a new plan"
            )


def copy(source: Path, target: Path, leave_out: Path | None = None) -> None:
    """Links stay links. Sockets and pipes, such as git's file monitor leaves, are left out."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if not source.is_dir():
        shutil.copyfile(source, target)
        return

    def unwanted(folder: str, names: list[str]) -> list[str]:
        return [
            name
            for name in names
            if (path := Path(folder, name)) == leave_out
            or not (path.is_symlink() or path.is_dir() or path.is_file())
        ]

    try:
        shutil.copytree(source, target, symlinks=True, ignore=unwanted)
    except shutil.Error as error:
        raise UsageError(f"cannot copy {source}: {error.args[0][0][2]}") from None
    # An absolute link into the original would let one attempt change it for all the others.
    for link in (path for path in _walk(target) if path.is_symlink()):
        aim = link.readlink()
        if aim.is_absolute() and (
            aim := Path(os.path.realpath(aim.parent), aim.name)
        ).is_relative_to(source):
            link.unlink()
            link.symlink_to(os.path.relpath(target / aim.relative_to(source), link.parent))


def chown_tree(top: Path, uid: int, gid: int) -> None:
    """The top goes last, so that its new owner cannot swap a folder for a link meanwhile."""
    for path in [*_walk(top), top]:
        os.lchown(path, uid, gid)
