"""A Docker container's files at one moment, which stay readable while it goes on.

They are read as archives from the engine. Nothing is unpacked on the host, and no program of
the container is trusted to list them.
"""

import contextlib
import hashlib
import os
import posixpath
import stat
import subprocess
import tarfile
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath
from typing import IO

from onlooker.check.disk import PIECE, Status
from onlooker.check.snapshot import scratch_parent
from onlooker.errors import HostError
from onlooker.text import printable

_LABELS = "LABEL com.docker.compose.project='' onlooker=check"
"""An image has its container's labels, by which Compose would take a copy for its own."""
_ABSENT = ("Could not find the file", "not a directory")
_KINDS = {tarfile.DIRTYPE: stat.S_IFDIR, tarfile.SYMTYPE: stat.S_IFLNK}
_MOST_LINKS = 40


def docker(*arguments: str, given: IO[bytes] | None = None) -> str:
    source = given or subprocess.DEVNULL
    done = subprocess.run(["docker", *arguments], stdin=source, capture_output=True)
    if done.returncode:
        cause = printable(done.stderr.decode(errors="replace").strip(), 300)
        raise HostError(f"docker {arguments[0]} failed: {cause}")
    return os.fsdecode(done.stdout).strip()


class FrozenContainer:
    is_frozen = True

    def __init__(
        self,
        container: str,
        workspace: str,
        volumes: Sequence[str],
        earlier: Collection[str],
        held: contextlib.ExitStack,
    ) -> None:
        """`volumes` are options of `docker create`. `earlier` is an earlier one's `changed`."""
        self._store = held.enter_context(tempfile.TemporaryFile(dir=scratch_parent()))  # noqa: SIM115
        self._members: dict[str, tarfile.TarInfo] = {}
        self._digests: dict[tarfile.TarInfo, bytes] = {}
        self._whole: set[str] = set()
        """The paths that are in `_members` with all below them, if they exist."""
        self.image = docker("commit", "--pause=false", f"--change={_LABELS}", container)
        held.callback(tidy, "rmi", "--no-prune", self.image)
        self._reader = docker("create", *volumes, "--entrypoint=/bin/sh", self.image)
        held.callback(tidy, "rm", "--volumes", self._reader)
        differences = [line.partition(" ") for line in docker("diff", container).split("\n")]
        self.changed = {*earlier, *(path for _, _, path in differences)}
        """Since the container was made. A folder that was deleted stands for all that was in it."""
        self._added = {path for kind, _, path in differences if kind == "A"}
        self._deleted = {path for kind, _, path in differences if kind == "D"}
        self._read(container, workspace, is_whole=True)  # it may be a volume, which no image has

    def status(self, path: str) -> Status | None:
        if (member := self._member(path)) is None:
            return None
        mode = _KINDS.get(member.type, stat.S_IFREG) | stat.S_IMODE(member.mode)
        size = len(os.fsencode(member.linkname)) if member.issym() else member.size
        stamp = mode, member.linkname, self._digests[member]
        return Status(mode, int(member.mtime * 10**9), size, stamp)

    def owner(self, path: str) -> tuple[int, int]:
        member = self._member(path)
        return (member.uid, member.gid) if member else (0, 0)

    def pieces(self, path: str) -> Iterator[bytes]:
        if (member := self._member(path)) is None:
            raise FileNotFoundError(path)
        if member.issym():
            yield os.fsencode(member.linkname)
        for at in range(0, member.size, PIECE):
            size = min(PIECE, member.size - at)
            yield os.pread(self._store.fileno(), size, member.offset_data + at)

    def walk(self, top: str) -> Iterator[tuple[str, Status]]:
        for path in [path for path in self._members if path.startswith(top + "/")]:
            if status := self.status(path):
                yield path, status

    def resolved(self, path: str) -> str:
        real, parts, links = "/", list(reversed(path.split("/"))), 0
        while parts and links < _MOST_LINKS:
            step = posixpath.normpath(posixpath.join(real, parts.pop()))
            if step != "/" and (member := self._member(step)) and member.issym():
                real = "/" if member.linkname.startswith("/") else real
                parts, links = [*parts, *reversed(member.linkname.split("/"))], links + 1
            else:
                real = step
        return real

    def may_have_changed(self, path: str) -> bool:
        return path in self.changed or not self._deleted.isdisjoint(_down_to(path))

    def _member(self, path: str) -> tarfile.TarInfo | None:
        """A new folder is read at once, since each question to the engine takes a process."""
        if path not in self._members and self._whole.isdisjoint(steps := _down_to(path)):
            added = next((step for step in steps if step in self._added), None)
            self._read(self._reader, added or path, is_whole=added is not None)
        return self._members.get(path)

    def _read(self, container: str, top: str, is_whole: bool) -> None:
        command, above = ["docker", "cp", f"{container}:{top}", "-"], posixpath.dirname(top)
        nothing, pipe = subprocess.DEVNULL, subprocess.PIPE
        with subprocess.Popen(command, stdin=nothing, stdout=pipe, stderr=pipe) as copying:
            assert copying.stdout
            with (
                contextlib.suppress(tarfile.ReadError),
                tarfile.open(fileobj=copying.stdout, mode="r|") as archive,
            ):
                for member in archive:
                    self._keep(archive, member, above)
                    if not is_whole:
                        copying.kill()
                        return
            complaint = copying.communicate()[1].decode(errors="replace")
        if copying.returncode and not any(words in complaint for words in _ABSENT):
            raise HostError(f"docker cp failed: {printable(complaint.strip(), 300)}")
        self._whole.add(top)

    def _keep(self, archive: tarfile.TarFile, member: tarfile.TarInfo, above: str) -> None:
        path = posixpath.normpath(posixpath.join(above, member.name))
        if member.islnk():
            if original := self._members.get(posixpath.join(above, member.linkname)):
                self._members[path] = original
        elif member.isreg() or member.type in _KINDS:
            start, digest = self._store.tell(), hashlib.sha256()
            if member.isreg() and (content := archive.extractfile(member)):
                while piece := content.read(PIECE):
                    self._store.write(piece)
                    digest.update(piece)
                self._store.flush()
            member.offset_data, self._members[path] = start, member
            self._digests[member] = digest.digest()


def _down_to(path: str) -> list[str]:
    return [*map(str, reversed(PurePosixPath(path).parents)), path]


def tidy(*arguments: str) -> None:
    """What cannot be removed must not cost the run its verdict."""
    with contextlib.suppress(HostError):
        docker(*arguments)
