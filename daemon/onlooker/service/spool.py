"""The spool: a bundle for each run, and beside them, for root alone, what the daemon knows of each.

ID/                 the bundle, unless the caller chose another place
.runs/ID.json       its entry
.runs/ID.log        its lines of the log
.runs/ID.verdict    its verification.json, which its owner cannot alter here
.runs/ID.parcel     its outgoing pack, until the store has confirmed it
"""

import asyncio
import contextlib
import errno
import fcntl
import hashlib
import json
import os
import stat
import time
from collections.abc import AsyncIterator, Iterable
from pathlib import Path

import aiofiles
import aiofiles.os
import msgspec
from msgspec import field

from onlooker.api.output_paths import RUN_ID, empty_folder
from onlooker.bundle import manifest, pack
from onlooker.bundle.folder_or_pack import Member, segment_path
from onlooker.errors import HostError, OnlookerError, UsageError
from onlooker.recorder.agent_user import Identity, acting_as
from onlooker.recorder.messages import RunRules
from onlooker.service.log import LogFields

_ROOM_TO_START = 4 << 20
_PARTS = ("json", "log", "verdict", "parcel", "parcel-new")
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_MANIFEST = 128 << 20
_MOST_SEGMENTS = 4096
"""A terabyte. Each takes one of the daemon's descriptors."""


class SpoolEntry(msgspec.Struct):
    id: str
    bundle: str
    owner: tuple[int, int]
    origin: str
    """`run`, `attach` or `watch`."""
    rules: RunRules = field(default=RunRules(), name="hearing")  # the key in existing spools
    started: float = field(default_factory=time.time)
    command: str = ""
    state: str = "starting"
    """Then `recording`, `judging` and `ended`."""
    verdict: str | None = None
    error: str | None = None
    findings: int = 0
    announced: list[str] = []
    ended: float | None = None
    size: int = 0
    """What it takes of the spool."""
    on_hold: bool = False
    frozen: bool = False
    """By a rule or a person."""
    cgroup: tuple[str, int, str] | None = None
    """Its path, its id, and its nonce if the daemon made it."""
    paused: int = 0
    """The process that the probes stopped at its exec."""
    manifest: str = ""
    """Its SHA-256, by which the bundle is known again after a crash."""
    outgoing_size: int = field(default=0, name="parcel_size")
    """What its copy for shipping takes of the spool."""
    shipped: str = ""
    """Its URL, once the store has confirmed it."""
    is_masked: bool = False
    """Whether the store gets a masked pack, so that the spool has the only whole copy."""
    unshippable: str = ""
    """Why it never will be."""

    @property
    def is_owed(self) -> bool:
        """To the store, if there is one."""
        return not (self.shipped or self.unshippable)

    @property
    def footprint(self) -> int:
        return self.size + self.outgoing_size


class BundleFiles:
    """Descriptors of the files in a folder that a user may have changed. `held` closes them."""

    def __init__(self, folder: int, held: contextlib.ExitStack) -> None:
        self._folder, self._held = folder, held
        self.found: dict[str, int] = {}

    def take(self, name: str) -> bool:
        try:
            self.found[name] = file = os.open(name, _FILE, dir_fd=self._folder)
        except FileNotFoundError:
            return False
        except OSError as error:
            if error.errno in (errno.ELOOP, errno.ENXIO):
                raise OnlookerError(f"{name} is not a file") from None
            raise
        self._held.callback(os.close, file)
        if not stat.S_ISREG(os.fstat(file).st_mode):
            raise OnlookerError(f"{name} is not a file")
        return True

    def take_all(self, entry: SpoolEntry, reader: Identity | None, *others: str) -> bytes:
        """The manifest, whose text it returns, then the `others` that exist, and the segments."""
        with acting_as(reader):
            is_there = self.take(manifest.FILE_NAME)
            text = os.pread(self.found[manifest.FILE_NAME], _MAX_MANIFEST, 0) if is_there else b""
            if hashlib.sha256(text).hexdigest() != entry.manifest:
                raise OnlookerError("another is in its place")
            for name in others:
                self.take(name)
            for index in range(_MOST_SEGMENTS):
                if not self.take(segment_path(index)):
                    return text
        raise OnlookerError(f"it has {_MOST_SEGMENTS:,} segments or more")


class Spool:
    def __init__(self, path: Path) -> None:
        self.path, self._runs = path, path / ".runs"
        try:
            path.mkdir(mode=0o711, parents=True, exist_ok=True)
            self._lock = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            status = os.fstat(self._lock)
            if status.st_uid != 0 or status.st_mode & 0o022:
                if os.listdir(self._lock):
                    raise HostError(f"only root may be able to write to the spool {path}")
                os.fchown(self._lock, 0, 0)
                os.fchmod(self._lock, 0o711)
            self._runs.mkdir(mode=0o700, exist_ok=True)
        except BlockingIOError:
            raise HostError(f"another daemon is using the spool {path}") from None
        except OSError as error:
            raise HostError(f"cannot use the spool {path}: {error.strerror}") from None

    def disk(self) -> os.statvfs_result:
        return os.fstatvfs(self._lock)

    def is_full(self) -> bool:
        return (disk := self.disk()).f_bavail * disk.f_frsize < _ROOM_TO_START

    def is_taken(self, run: str) -> bool:
        return os.path.lexists(self.path / run) or self._file(run, "json").exists()

    def new_bundle(self, run: str) -> int:
        (self.path / run).mkdir(mode=0o700)
        return os.open(self.path / run, os.O_RDONLY | os.O_DIRECTORY)

    def holds(self, entry: SpoolEntry) -> bool:
        return entry.bundle == str(self.path / entry.id)

    def open_bundle(self, entry: SpoolEntry) -> int:
        """A caller's folder may be hidden or read-only in the daemon's sandbox, so the host's view
        of it comes first.
        """
        with contextlib.suppress(OSError):
            if not self.holds(entry):
                return os.open(f"/proc/1/root{entry.bundle}", _FOLDER)
        return os.open(entry.bundle, _FOLDER)

    def outgoing(self, run: str) -> Path:
        return self._file(run, "parcel")

    def keep_outgoing(self, run: str, members: Iterable[Member]) -> int:
        """Returns its size. It is whole or absent, even after a loss of power."""
        draft = self._file(run, "parcel-new")
        try:
            with draft.open("wb") as file:
                file.writelines(pack.pieces(members))
                file.flush()
                os.fsync(file.fileno())
            return draft.replace(self.outgoing(run)).stat().st_size
        finally:
            draft.unlink(missing_ok=True)

    async def save(self, entry: SpoolEntry) -> None:
        await self._replace(entry.id, "json", json.dumps(msgspec.to_builtins(entry)))

    async def load(self, run: str) -> SpoolEntry | None:
        with contextlib.suppress(OSError):
            if RUN_ID.fullmatch(run):
                async with aiofiles.open(self._file(run, "json")) as file:
                    return _entry(await file.read())
        return None

    async def entries(self) -> list[SpoolEntry]:
        """The oldest first. In one thread, since there may be very many."""

        def read_all() -> list[SpoolEntry]:
            found = []
            for path in self._runs.glob("*.json"):
                with contextlib.suppress(OSError):
                    found.append(_entry(path.read_text()))
            return sorted(filter(None, found), key=lambda entry: entry.started)

        return await asyncio.to_thread(read_all)

    async def save_verdict(self, run: str, text: str) -> None:
        await self._replace(run, "verdict", text)

    async def verdict(self, run: str) -> str:
        try:
            async with aiofiles.open(self._file(run, "verdict")) as file:
                return await file.read()
        except OSError as error:
            raise UsageError(f"the verdict on {run} was not kept: {error.strerror}") from None

    async def append(self, run: str, lines: list[LogFields]) -> None:
        async with aiofiles.open(self._file(run, "log"), "a") as file:
            await file.write("".join(json.dumps(line) + "\n" for line in lines))

    async def lines(self, run: str, start: int) -> AsyncIterator[tuple[LogFields, int]]:
        """Each whole line of a run's log from the byte `start`, and where the next begins."""
        with contextlib.suppress(FileNotFoundError):
            async with aiofiles.open(self._file(run, "log"), "rb") as file:
                await file.seek(start)
                for text in await file.readlines():
                    if text.endswith(b"\n"):
                        start += len(text)
                        with contextlib.suppress(ValueError):  # a crash may have torn one
                            yield json.loads(text), start

    async def remove(self, entry: SpoolEntry) -> None:
        if self.holds(entry):
            await asyncio.to_thread(self._remove_bundle, entry)
        for part in reversed(_PARTS):
            with contextlib.suppress(FileNotFoundError):
                await aiofiles.os.remove(self._file(entry.id, part))

    async def vacate(self, entry: SpoolEntry) -> None:
        """Remove the bundle of a run that is shipped. Its entry stays, and names the store's."""
        await asyncio.to_thread(self._remove_bundle, entry)
        entry.bundle, entry.size = entry.shipped, 0
        await self.save(entry)

    def _remove_bundle(self, entry: SpoolEntry) -> None:
        """With its owner's rights, since they may have moved anything into it."""
        with contextlib.suppress(OSError), contextlib.ExitStack() as held:
            folder = os.open(entry.bundle, _FOLDER)
            held.callback(os.close, folder)
            status = os.fstat(folder)
            os.fchmod(folder, 0o700)
            with acting_as(Identity("", status.st_uid, status.st_gid, [], "")):
                empty_folder(folder)
            os.rmdir(entry.bundle)

    async def _replace(self, run: str, part: str, text: str) -> None:
        draft = self._file(run, part + "-new")
        async with aiofiles.open(draft, "w") as file:
            await file.write(text)
        await aiofiles.os.replace(draft, self._file(run, part))

    def _file(self, run: str, part: str) -> Path:
        return self._runs / f"{run}.{part}"


def _entry(text: str) -> SpoolEntry | None:
    try:
        return msgspec.convert(json.loads(text), SpoolEntry)
    except (ValueError, msgspec.ValidationError):
        return None
