"""Making room for a cage's cgroups, and clearing them away, even after the recorder's death.

On cgroup v2 a cgroup that has processes cannot hand controllers down. So those processes wait in
a child, `REST`, until the last cage beside it has gone. As a script, this imports only the
standard library.
"""

import contextlib
import errno
import fcntl
import os
import sys
import time
from collections.abc import Iterable, Iterator

REST, CAGE = "onlooker-rest", "onlooker-cage-"
_LOCK_PATIENCE = 10.0
_ROUNDS = 100


def read(folder: str, name: str) -> str:
    with open(f"{folder}/{name}") as file:
        return file.read()


def write(folder: str, name: str, value: object) -> None:
    file = os.open(f"{folder}/{name}", os.O_WRONLY)
    try:
        os.write(file, str(value).encode())
    finally:
        os.close(file)


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    descriptor, deadline = os.open(folder, os.O_RDONLY), time.monotonic() + _LOCK_PATIENCE
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        yield
    finally:
        os.close(descriptor)


def hand_down(base: str, controllers: Iterable[str]) -> None:
    """Let the children of `base` have these. Hold its lock."""
    missing = set(controllers) - set(read(base, "cgroup.subtree_control").split())
    for remaining in reversed(range(_ROUNDS if missing else 0)):
        if os.path.exists(f"{base}/cgroup.type"):  # the root has none, and is exempt
            os.makedirs(f"{base}/{REST}", 0o755, exist_ok=True)
            _move_all(base, f"{base}/{REST}")
        try:
            write(base, "cgroup.subtree_control", " ".join(f"+{name}" for name in missing))
            return
        except OSError as error:
            if error.errno != errno.EBUSY or not remaining:  # else one forked meanwhile
                raise


def _move_all(source: str, target: str) -> None:
    for pid in set(read(source, "cgroup.procs").split()) - {"0"}:
        with contextlib.suppress(ProcessLookupError):
            write(target, "cgroup.procs", pid)


def sweep(base: str, folders: Iterable[str]) -> bool:
    """Remove the cgroups, and put `base` back as it was. False if a process is still in them."""
    for top in folders:
        for folder, _, _ in os.walk(top, topdown=False):
            try:
                os.rmdir(folder)
            except OSError as error:
                if error.errno == errno.EBUSY:
                    return False
    if os.path.isdir(rest := f"{base}/{REST}"):
        with contextlib.suppress(OSError), locked(base):
            if not any(name.startswith(CAGE) for name in os.listdir(base)):
                for name in read(base, "cgroup.subtree_control").split():
                    write(base, "cgroup.subtree_control", f"-{name}")
                _dissolve(rest, base)
    return True


def _dissolve(rest: str, base: str) -> None:
    for _ in range(_ROUNDS):
        _move_all(rest, base)
        with contextlib.suppress(OSError):
            os.rmdir(rest)
            return


def main(base: str, *folders: str) -> None:
    """Its input is closed when the run is over, or when the recorder dies."""
    sys.stdin.buffer.read()
    while not sweep(base, folders):
        time.sleep(0.5)


if __name__ == "__main__":
    main(*sys.argv[1:])
