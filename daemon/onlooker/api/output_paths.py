"""Where a run's bundle and its rendered brief go."""

import contextlib
import fcntl
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from onlooker.errors import HostError, UsageError
from onlooker.recorder.agent_user import Identity, acting_as
from onlooker.text import raw
from onlooker.user_folders import state_folder

RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_HAND_OVER_TIME = 3.0


def checked_id(given: str | None) -> str:
    """A run's id, which is also the name of its bundle. Without one, it is made from the time."""
    if given is None:
        return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"
    if not isinstance(given, str) or not RUN_ID.fullmatch(given):
        raise UsageError(
            "a run's id has up to 100 letters, digits, dots, dashes and underscores,"
            " and starts with a letter or a digit"
        )
    return given


def default_bundle(owner: Identity | None, run_id: str | None = None) -> Path:
    return state_folder(owner) / "runs" / checked_id(run_id)


def await_hand_over(bundle: Path) -> None:
    """After the daemon's death, its guardian gives the bundle to the caller."""
    deadline = time.monotonic() + _HAND_OVER_TIME
    while not os.access(bundle, os.R_OK):
        if time.monotonic() > deadline:
            raise HostError(f"the daemon died; it will recover {bundle} when it starts again")
        time.sleep(0.05)


@contextlib.contextmanager
def bundle_folder(path: Path, owner: Identity | None) -> Iterator[int]:
    """An empty folder's descriptor. If the command never starts, all is put back as it was."""
    existed = os.path.lexists(path)
    try:
        with acting_as(owner):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except FileExistsError:
        raise UsageError(f"cannot put the bundle in {path}: it is not a folder") from None
    except OSError as error:
        raise UsageError(f"cannot put the bundle in {path}: {error.strerror}") from None
    try:
        _lock(folder, path)
        try:
            yield folder
        except Exception:
            with contextlib.suppress(OSError):
                empty_folder(folder)
                if not existed:
                    path.rmdir()
            raise
    finally:
        os.close(folder)


def _lock(folder: int, path: Path) -> None:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise UsageError(f"{path} is in use by another run: choose another --out") from None
    except OSError:
        pass  # a file system without locks
    if os.listdir(folder):
        raise UsageError(f"{path} is not empty: --out must be a new or an empty folder")


def empty_folder(folder: int) -> None:
    for entry in list(os.scandir(folder)):
        if entry.is_dir(follow_symlinks=False):
            shutil.rmtree(entry.name, dir_fd=folder)
        else:
            os.unlink(entry.name, dir_fd=folder)


@contextlib.contextmanager
def brief_file(text: str, name: str, reader: Identity | None) -> Iterator[Path]:
    """The rendered brief, where only the agent's user can read it."""
    with tempfile.TemporaryDirectory(prefix="onlooker-", ignore_cleanup_errors=True) as folder:
        path = Path(folder).resolve() / name
        path.write_bytes(raw(text))
        path.chmod(0o400)
        if reader:
            os.chown(path, reader.uid, reader.gid)
            os.chown(folder, -1, reader.gid)
            os.chmod(folder, 0o710)
        yield path
