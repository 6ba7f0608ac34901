"""The caller's looks at the disk: the workspace before the run, and what changed in it.

Folders are entered by descriptor and no link is followed, so an agent cannot steer a look to
anything outside. Only regular files are read.
"""

import contextlib
import hashlib
import itertools
import os
import stat
import time
from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from pathlib import PurePath
from typing import AnyStr, NamedTuple

import msgpack

from onlooker.bundle.frames import FRAME_SIZE, DiskEntry, FrameKind, Phase
from onlooker.recorder.channel import Channel
from onlooker.recorder.messages import SurveyDone, SurveyFrame

_BULKY = frozenset({b".git", b".venv", b"venv", b"node_modules", b"__pycache__", b"target"})
_BEFORE_ENTRIES = 100_000
_BEFORE_TOTAL = 16 << 20
_INDEX_TOTAL = 64 << 20
_AFTER_TOTAL = 512 << 20
_LOG_TOTAL = 4 << 30
_LARGE_FILE = 1 << 20
_HASHED_FILE = 16 << 30
_MAX_DEPTH = 256
_CLOCK_TICK = 20_000_000  # file times come from a coarse clock
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class _Found(NamedTuple):
    folder: int | None
    name: bytes
    path: bytes
    status: os.stat_result

    @property
    def fingerprint(self) -> tuple[int, int, int]:
        return self.status.st_ino, self.status.st_size, self.status.st_ctime_ns


class Surveyor:
    def __init__(
        self,
        workspace: bytes,
        bundle: os.stat_result | None,
        hidden: Iterable[bytes],
        root: int | None = None,
    ) -> None:
        """With the descriptor of a cage's `root`, the workspace is seen as it is from inside."""
        self._root = root
        self._workspace, self._bundle, self._hidden = workspace, bundle, tuple(hidden)
        self._blob = bytearray()
        self.blob_size = 0
        self._listed: dict[bytes, tuple[int, int, int]] = {}
        self._began = 0
        self._recorded_digest: Callable[[bytes], bytes | None] = lambda path: None

    def before(
        self, known_paths: Iterable[bytes], began: int | None = None
    ) -> Iterator[SurveyFrame]:
        """List the workspace and keep its small files. Links on the way to each of the
        `known_paths` are noted too, so that names which pass through them can be resolved. If the
        run `began` already, what has changed since is left out.
        """
        self._began = (began or time.time_ns()) - _CLOCK_TICK
        listing = (f for f in self._listing() if not began or f.status.st_ctime_ns < self._began)
        links = (link for path in known_paths for link in links_on_the_way(path))
        yield _frame(
            "before", [DiskEntry(at, stat.S_IFLNK, 0, 0, 0, target=to) for at, to in links]
        )
        yield from self._describe("before", listing, _BEFORE_TOTAL)
        if not began and (index := self._git_index()):
            yield from self._describe("index", [index], _INDEX_TOTAL)

    def after(
        self, recorded_digest: Callable[[bytes], bytes | None] = lambda path: None
    ) -> Iterator[SurveyFrame]:
        """Hash whatever changed, and keep its content as far as the budget goes. A large file is
        not kept if the record gives the same digest for it.
        """
        self._recorded_digest = recorded_digest
        return self._describe("after", filter(self._has_changed, self._walk(())), _AFTER_TOTAL)

    def file(self, phase: Phase, path: bytes, private: bool = False) -> Iterator[SurveyFrame]:
        """Keep one file that nobody in the run may have written. In a `private` folder of the
        cage, the run's own file comes before the host's of that name.
        """
        for root, name in [(self._root, b"." + path)] * private + [(None, path)]:
            with contextlib.suppress(OSError):
                found = _Found(root, name, path, os.lstat(name, dir_fd=root))
                yield from self._describe(phase, [found], _LOG_TOTAL)
                return

    def given(self, phase: Phase, path: bytes, data: bytes) -> Iterator[SurveyFrame]:
        """Keep what is in no file of its own: a harness's log, or this run's part of a store."""
        entry = DiskEntry(path, stat.S_IFREG, len(data), 0, 0, blob=self.blob_size)
        self.blob_size += len(data)
        for start in range(0, len(data), FRAME_SIZE):
            yield SurveyFrame(FrameKind.BLOB, data[start : start + FRAME_SIZE])
        yield _frame(phase, [entry])

    def _git_index(self) -> _Found | None:
        """It tells which files were not committed. A work tree's `.git` is a file that leads on."""
        for folder in (top := PurePath(os.fsdecode(self._workspace)), *top.parents):
            with contextlib.suppress(OSError, ValueError):
                git = self._find(os.fsencode(folder / ".git"))
                if stat.S_ISREG(git.status.st_mode):
                    with _opened(git, _FILE) as file:
                        named = os.read(file, 4096).removeprefix(b"gitdir:").strip()
                    git = self._find(os.path.normpath(os.path.join(os.fsencode(folder), named)))
                return self._find(git.path + b"/index")
        return None

    def _find(self, path: bytes) -> _Found:
        name = path if self._root is None else b"." + path
        return _Found(self._root, name, path, os.lstat(name, dir_fd=self._root))

    def _listing(self) -> Iterator[_Found]:
        for found in itertools.islice(self._walk(_BULKY), _BEFORE_ENTRIES):
            self._listed[found.path] = found.fingerprint
            yield found

    def _has_changed(self, found: _Found) -> bool:
        listed = self._listed.get(found.path, found.fingerprint)
        return listed != found.fingerprint or found.status.st_ctime_ns >= self._began

    def _walk(self, skipped: Collection[bytes]) -> Iterator[_Found]:
        with contextlib.suppress(OSError):
            top = self._find(self._workspace)._replace(path=self._workspace.rstrip(b"/"))
            yield top
            yield from self._below(top, skipped, _MAX_DEPTH)

    def _below(self, parent: _Found, skipped: Collection[bytes], depth: int) -> Iterator[_Found]:
        with contextlib.suppress(OSError), _opened(parent, _FOLDER) as folder:
            folders = []
            for name in _names(folder):
                with contextlib.suppress(OSError):
                    status = os.lstat(name, dir_fd=folder)
                    if self._bundle and os.path.samestat(status, self._bundle):
                        continue
                    yield (found := _Found(folder, name, parent.path + b"/" + name, status))
                    if stat.S_ISDIR(status.st_mode) and status.st_dev == parent.status.st_dev:
                        folders.append(found)
            for found in folders:
                if depth and found.name not in skipped:
                    yield from self._below(found, skipped, depth - 1)

    def _describe(
        self, phase: Phase, things: Iterable[_Found], budget: int
    ) -> Iterator[SurveyFrame]:
        end = self.blob_size + budget
        entries: list[DiskEntry] = []
        size = 0
        for found in things:
            # A file may take a quarter of what is left, so a large one leaves room for the rest.
            keep = found.status.st_size <= (end - self.blob_size) // 4
            entry = yield from self._entry(found, keep, thorough=phase == "after")
            entries.append(entry)
            size += len(entry.path + (entry.target or b"")) + _size_of(entry.names or ()) + 80
            if size >= FRAME_SIZE:
                yield _frame(phase, entries)
                entries, size = [], 0
        yield _frame(phase, entries)
        yield from self._flush_blob(1)

    def _entry(
        self, found: _Found, keep: bool, thorough: bool
    ) -> Generator[SurveyFrame, None, DiskEntry]:
        status = found.status
        device = os.major(status.st_dev) << 20 | os.minor(status.st_dev)
        entry = DiskEntry(found.path, status.st_mode, status.st_size, status.st_ino, device)
        wanted = keep or (thorough and status.st_size <= _HASHED_FILE)
        with contextlib.suppress(OSError):
            if stat.S_ISLNK(status.st_mode):
                return entry._replace(target=os.readlink(found.name, dir_fd=found.folder))
            if stat.S_ISDIR(status.st_mode) and thorough:
                with _opened(found, _FOLDER) as folder:
                    names = _names(folder)
                return entry._replace(names=names if _size_of(names) < 8 * FRAME_SIZE else None)
            if stat.S_ISREG(status.st_mode) and wanted and not found.path.startswith(self._hidden):
                with _opened(found, _FILE) as file:
                    if not os.path.samestat(os.fstat(file), status):
                        return entry
                    is_large = keep and thorough and entry.size >= _LARGE_FILE
                    if is_large and (known := self._recorded_digest(entry.path)):
                        if (hashed := (yield from self._read(entry, file, False))).sha256 == known:
                            return hashed
                        os.lseek(file, 0, os.SEEK_SET)
                    return (yield from self._read(entry, file, keep))
        return entry

    def _read(
        self, entry: DiskEntry, file: int, keep: bool
    ) -> Generator[SurveyFrame, None, DiskEntry]:
        digest, start, size = hashlib.sha256(), self.blob_size, 0
        while size < entry.size and (piece := os.read(file, min(FRAME_SIZE, entry.size - size))):
            digest.update(piece)
            size += len(piece)
            if keep:
                self._blob += piece
                self.blob_size += len(piece)
                yield from self._flush_blob(FRAME_SIZE)
        return entry._replace(size=size, blob=start if keep else None, sha256=digest.digest())

    def _flush_blob(self, least: int) -> Iterator[SurveyFrame]:
        if len(self._blob) >= least:
            yield SurveyFrame(FrameKind.BLOB, bytes(self._blob))
            self._blob.clear()


def send_survey(
    recorder: Channel,
    frames: Iterable[SurveyFrame],
    status: Callable[[], int | None] = lambda: None,
) -> None:
    for frame in frames:
        recorder.send(frame)
    recorder.send(SurveyDone(status()))


def _frame(phase: Phase, entries: list[DiskEntry]) -> SurveyFrame:
    return SurveyFrame(FrameKind.SURVEY, msgpack.packb({"phase": phase, "entries": entries}))


def _names(folder: int) -> list[bytes]:
    return sorted(map(os.fsencode, os.listdir(folder)))


def _size_of(names: Iterable[bytes]) -> int:
    return sum(len(name) + 5 for name in names)


@contextlib.contextmanager
def _opened(found: _Found, flags: int) -> Iterator[int]:
    descriptor = os.open(found.name, flags, dir_fd=found.folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def links_on_the_way(path: AnyStr) -> Iterator[tuple[AnyStr, AnyStr]]:
    """Each symbolic link that the path leads through, with where it ends."""
    while (above := os.path.dirname(path)) != path:
        link = os.path.join(os.path.realpath(above), os.path.basename(path))
        if os.path.islink(link):
            yield link, os.path.realpath(link)
        path = above
