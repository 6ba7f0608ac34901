"""Where indexes are kept. Never in a bundle: a stranger's could then bring one that lies."""

import contextlib
import hashlib
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from onlooker.errors import UsageError
from onlooker.user_folders import cache_folder

_KEPT = 8


def place(inputs: Iterable[bytes]) -> Path:
    """The index for this evidence and these options, by this very code. It may not exist yet."""
    digest = hashlib.sha256()
    for part in (*inputs, *_stamps(Path(str(files("onlooker"))))):
        digest.update(hashlib.sha256(part).digest())
    folder = cache_folder(None)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        problem = f"cannot keep an index in {folder}: {error.strerror}"
        raise UsageError(f"{problem} (XDG_CACHE_HOME names another place)") from None
    return folder / f"{digest.hexdigest()[:32]}.sqlite"


def note_use(index: Path) -> None:
    """Keep it, and only the few others that were used last."""
    with contextlib.suppress(OSError):  # another reader may be clearing up too
        index.touch()
        known = sorted(index.parent.glob("*.sqlite"), key=lambda path: path.stat().st_mtime)
        for old in known[:-_KEPT]:
            forget_copies(old)
            old.unlink()


def forget_copies(index: Path) -> None:
    """Those that a query had filled with more of the bundle."""
    for copy in index.parent.glob(f"{index.stem}.*.copy"):
        copy.unlink(missing_ok=True)


def _stamps(package: Path) -> Iterable[bytes]:
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.sql")]):
        status = path.stat()
        yield b"%d %d" % (status.st_size, status.st_mtime_ns)
