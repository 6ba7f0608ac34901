"""A copy of the candidate's folder, which is all that is ever built."""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from onlooker.errors import UsageError
from onlooker.gocheck import sources

_MOST_FILES, _MOST_BYTES = 50_000, 512 << 20
_HEAD = 64 << 10


class Candidate(NamedTuple):
    module: str
    """Empty if it has no go.mod that names one."""
    go: str
    """The version that its go.mod asks for, if any."""
    imports: set[str]


def folder_of(given: str | os.PathLike[str]) -> Path:
    if not os.path.isdir(given):
        raise UsageError(f"{os.fspath(given)} is not a folder")
    return Path(given).resolve()


def copy(top: Path, to: Path, without: Collection[Path]) -> Candidate:
    """Links are followed only to files in the folder: another could lead to the spec."""
    imports: set[str] = set()
    left_out = {_identity(path.stat()) for path in without if path.exists()}
    try:
        files = list(_listing(top, left_out))
        to.mkdir(parents=True)
        for path, source in files:
            target = to / path.relative_to(top)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            if path.suffix == ".go" and not path.name.endswith("_test.go"):
                imports |= sources.imported(_head(target))
    except OSError as error:
        raise UsageError(f"cannot copy {error.filename or top}: {error.strerror}") from None
    version = re.search(r"(?m)^\s*go\s+(\d[\d.]*)", _head(to / "go.mod"), re.ASCII)
    return Candidate(module_of(to), version[1] if version else "", imports)


def root_of(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if (each / "go.mod").is_file()), None)


def require_root(top: Path, package: str) -> None:
    """A package's own folder would not build, through no fault of its code."""
    root = root_of(top)
    if root and root != top and f"{package}/".startswith(f"{module_of(root)}/"):
        raise UsageError(f"{top} is inside a module: give its root, {root}")


def module_of(top: Path) -> str:
    named = re.search(r'(?m)^\s*module\s*\(?\s*["`]?([\w.~+/-]+)', _head(top / "go.mod"), re.ASCII)
    return named[1] if named else ""


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _head(path: Path) -> str:
    with contextlib.suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
        return file.read(_HEAD).decode(errors="replace")
    return ""


def _listing(top: Path, left_out: set[tuple[int, int]]) -> Iterator[tuple[Path, Path]]:
    folders, count, size = [top], 0, 0
    while folders:
        for path in folders.pop().iterdir():
            source = Path(os.path.realpath(path)) if path.is_symlink() else path
            if not source.is_relative_to(top) or not os.path.exists(source):
                continue
            status = source.stat()
            if _identity(status) in left_out or path.name == ".git" or path == top / sources.FOLDER:
                continue
            count, size = count + 1, size + status.st_size
            if count > _MOST_FILES or size > _MOST_BYTES:
                limits = f"{_MOST_FILES:,} files or {_MOST_BYTES >> 20} MiB"
                raise UsageError(f"{top} holds more than {limits}")
            if stat.S_ISREG(status.st_mode):
                yield path, source
            elif stat.S_ISDIR(status.st_mode) and source is path:
                folders.append(path)
