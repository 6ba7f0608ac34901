"""Cgroups. A run's own is made below the one that the command would have had, so limits hold."""

import contextlib
import os
import re
import select
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from onlooker.errors import HostError


def name_of(pid: int | str) -> str:
    """The path of a process's cgroup, from the top of the cgroup2 hierarchy."""
    lines = os.fsdecode(Path(f"/proc/{pid}/cgroup").read_bytes()).splitlines()
    return next((line[3:] for line in lines if line.startswith("0::")), "")


def folder_of(pid: int | str) -> Path:
    return folder_named(name_of(pid))


class Mount(NamedTuple):
    root: str
    place: Path
    options: list[str] | None
    """Among them the controllers of a v1 hierarchy. None for v2."""


def mounts() -> Iterator[Mount]:
    """Those of cgroup file systems, the newest first."""
    for line in reversed(os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()):
        mount, _, source = line.partition(" - ")
        if (kind := source.partition(" ")[0]) in ("cgroup", "cgroup2"):
            root, place = (_unescaped(field) for field in mount.split(" ")[3:5])
            options = source.rpartition(" ")[2].split(",") if kind == "cgroup" else None
            yield Mount(root, Path(place), options)


def mount_points() -> list[str]:
    """Those of every file system."""
    lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
    return [_unescaped(line.split(" ")[4]) for line in lines]


def legacy_folder_of(pid: int, controller: str) -> Path | None:
    """A process's cgroup in the v1 hierarchy that has the controller, if one does."""
    for line in os.fsdecode(Path(f"/proc/{pid}/cgroup").read_bytes()).splitlines():
        _, controllers, name = line.split(":", 2)
        for root, place, options in mounts() if controller in controllers.split(",") else ():
            if controller in (options or ()) and Path(name).is_relative_to(root):
                return place / Path(name).relative_to(root)
    return None


def folder_named(name: str) -> Path:
    """Where a cgroup is in the cgroup2 file system, which may sit beside v1."""
    for root, place, _ in mounts() if name else ():
        if Path(name).is_relative_to(root) and (place / "cgroup.controllers").exists():
            return place / Path(name).relative_to(root)
    raise HostError(
        "cgroup2 is not mounted: mount it with `mount -t cgroup2 none /sys/fs/cgroup`,"
        " or on /sys/fs/cgroup/unified beside cgroup v1"
    )


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


class Cgroup:
    """One that its owner has removed counts as empty."""

    def __init__(self, path: Path, nonce: str = "") -> None:
        self.path, self.nonce = path, nonce
        """Only one that we made has a nonce."""
        self.id = path.stat().st_ino

    @classmethod
    def below(cls, parent: Path) -> "Cgroup":
        nonce = os.urandom(16).hex()
        try:
            (path := parent / f"onlooker-{nonce}").mkdir(0o755)
        except OSError as error:
            raise HostError(f"cannot make a cgroup in {parent}: {error.strerror}") from None
        return cls(path, nonce)

    def add(self, pid: int) -> None:
        (self.path / "cgroup.procs").write_text(str(pid))

    def freeze(self) -> None:
        self._set("cgroup.freeze", "1")

    def thaw(self) -> None:
        self._set("cgroup.freeze", "0")

    def kill(self) -> None:
        self._set("cgroup.kill", "1")

    def is_populated(self) -> bool:
        return "populated 1" in self._get("cgroup.events")

    def is_freezing(self) -> bool:
        return self._get("cgroup.freeze").startswith("1")

    @contextlib.contextmanager
    def frozen(self, seconds: float) -> Iterator[bool]:
        """Gives whether the freeze was through within that time."""
        self.freeze()
        try:
            deadline, changes, is_frozen = time.monotonic() + seconds, select.poll(), False
            with (
                contextlib.suppress(OSError),
                (self.path / "cgroup.events").open("rb", 0) as events,
            ):
                changes.register(events, select.POLLPRI)
                while time.monotonic() < deadline:
                    if is_frozen := b"frozen 1" in os.pread(events.fileno(), 256, 0):
                        break
                    changes.poll(10)
            yield is_frozen
        finally:
            self.thaw()

    def members(self) -> list[int]:
        """The pids in it and in those below it."""
        pids: list[int] = []
        for folder in self.subtree():
            with contextlib.suppress(OSError):
                pids += map(int, (folder / "cgroup.procs").read_text().split())
        return pids

    def subtree(self) -> list[Path]:
        return [Path(folder) for folder, _, _ in os.walk(self.path)]

    def _get(self, name: str) -> str:
        with contextlib.suppress(OSError):
            if self.path.stat().st_ino == self.id:
                return (self.path / name).read_text()
        return ""

    def _set(self, name: str, value: str) -> None:
        with contextlib.suppress(OSError):
            if self.path.stat().st_ino == self.id:
                (self.path / name).write_text(value)
