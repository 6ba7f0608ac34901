"""One run of the check, in a new Docker container that is a copy of the agent's."""

import contextlib
import json
import os
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from onlooker.bundle.check_record import CheckSettings
from onlooker.check.check_process import CheckExit, run_to_end
from onlooker.check.disk import Disk
from onlooker.check.frozen_container import FrozenContainer, docker, tidy
from onlooker.check.snapshot import Saved, Snapshot, Versions, scratch_parent
from onlooker.errors import HostError, OnlookerError
from onlooker.recorder.agent_user import Identity
from onlooker.recorder.caller.held_command import Command
from onlooker.recorder.messages import HarnessContainer
from onlooker.text import raw

_KINDS = {stat.S_IFDIR: tarfile.DIRTYPE, stat.S_IFLNK: tarfile.SYMTYPE}
_PATHS_PER_COMMAND = 400


class ContainerCopies:
    identity: Identity | None = None

    def __init__(
        self, container: HarnessContainer, workspace: str, held: contextlib.ExitStack
    ) -> None:
        """The images that it makes last until `held` is closed."""
        self._container, self._held = container, held
        (described,) = json.loads(docker("container", "inspect", container.name))
        config, mounts = described["Config"], described["Mounts"]
        folder = os.fsdecode(raw(workspace)) or container.folder or config["WorkingDir"]
        self.workspace = os.path.normpath(folder or "/")
        variables = (each.partition("=") for each in config["Env"] or ())
        self.environment: Mapping[str, str] = {"HOME": "/root"} | {n: v for n, _, v in variables}
        self._limits = list(_limits(described["HostConfig"]))
        # A copy shares the mounts that the agent could only read. The others start empty.
        self._emptied = [m["Destination"] for m in mounts if m["RW"] and _is_folder(m)]
        self._shared = tuple(f"{m['Destination']}/" for m in mounts if not m["RW"])
        self._volumes = [f"--mount=type=volume,target={to},volume-nocopy" for to in self._emptied]
        self._volumes += (
            f"--volume={mount.get('Name') or mount['Source']}:{mount['Destination']}:ro"
            for mount in mounts
            if not mount["RW"]
        )
        self._left: FrozenContainer | str = "the agent's turn never ended"

    def before(self) -> Disk:
        self._first = self._frozen(())
        if not ((top := self._first.status(self.workspace)) and stat.S_ISDIR(top.mode)):
            raise HostError(f"the workspace {self.workspace} is not a folder in the container")
        return self._first

    def freeze(self) -> None:
        """Keep the files as the agent left them, since the grader goes on in its container."""
        try:
            self._left = self._frozen(self._first.changed)
        except (OnlookerError, OSError) as error:
            self._left = str(error)

    def now(self) -> FrozenContainer:
        if isinstance(self._left, str):
            raise HostError(self._left)
        return self._left

    def cover(self, paths: Iterable[str]) -> list[str]:
        return []

    def run(
        self,
        settings: CheckSettings,
        snapshot: Snapshot,
        versions: Versions,
        is_interrupted: Callable[[], bool],
    ) -> CheckExit:
        options = ["--interactive", "--network=none", "--no-healthcheck"]
        options += [*self._limits, *self._volumes, "--entrypoint=/bin/sh"]
        copy = docker("create", *options, self.now().image)
        try:
            docker("start", copy)
            self._restore(copy, snapshot, versions)
            for source, target in self._container.tests:
                docker("cp", f"{source}/.", f"{copy}:{target}")
            script = ["/bin/sh", "-c", os.fsdecode(raw(settings.command))]
            argv = ["docker", "exec", f"--workdir={self.workspace}", copy, *script]
            return run_to_end(
                Command(argv, os.environ, "/", None), settings.timeout, is_interrupted
            )
        finally:
            tidy("rm", "--force", "--volumes", copy)

    def _frozen(self, earlier: Iterable[str]) -> FrozenContainer:
        name, volumes = self._container.name, self._volumes
        return FrozenContainer(name, self.workspace, volumes, set(earlier), self._held)

    def _restore(self, copy: str, snapshot: Snapshot, versions: Versions) -> None:
        """Files are put back before others are removed, since the agent may have changed `rm`."""
        now = self.now()
        is_folder = {path: stat.S_ISDIR(at.mode) for path in versions if (at := now.status(path))}
        in_the_way = [
            path
            for path, version in versions.items()
            if version and path in is_folder and is_folder[path] != stat.S_ISDIR(version.mode)
        ]
        _for_each(copy, ["/bin/rm", "-rf"], in_the_way)
        with tempfile.TemporaryFile(dir=scratch_parent()) as packed:
            with tarfile.open(fileobj=packed, mode="w") as archive:
                for path, version, pieces in self._contents(snapshot, versions):
                    owner = (self._first if self._first.status(path) else now).owner(path)
                    _add(archive, path, version, pieces, owner)
            packed.seek(0)
            docker("cp", "-", f"{copy}:/", given=packed)
        below = tuple(f"{path}/" for path in in_the_way)
        new = [path for path in is_folder if not (versions[path] or path.startswith(below))]
        _for_each(copy, ["/bin/rm", "-f"], [path for path in new if not is_folder[path]])
        with contextlib.suppress(HostError):  # a folder stays for as long as anything is in it
            _for_each(copy, ["/bin/rmdir"], sorted(filter(is_folder.get, new), reverse=True))

    def _contents(
        self, snapshot: Snapshot, versions: Versions
    ) -> Iterator[tuple[str, Saved, Iterator[bytes]]]:
        """Those versions, after whatever of the workspace is in a mount and so not in the image."""
        now = self.now()
        mounted = tuple(f"{folder}/" for folder in self._emptied)
        yield from ((folder, Saved(stat.S_IFDIR | 0o777, 0), iter(())) for folder in self._emptied)
        top = [(self.workspace, status)] if (status := now.status(self.workspace)) else []
        for path, status in (*top, *now.walk(self.workspace)):
            is_missing = f"{path}/".startswith(mounted) and not f"{path}/".startswith(self._shared)
            if is_missing and path not in versions:
                yield path, Saved(status.mode, status.mtime, status.size), now.pieces(path)
        for path, version in sorted(versions.items()):
            if version:
                yield path, version, snapshot.pieces(version)


def _is_folder(mount: dict[str, Any]) -> bool:
    return mount["Type"] != "bind" or os.path.isdir(mount["Source"])


def _limits(host: dict[str, Any]) -> Iterator[str]:
    asked = {
        "cpus": host["NanoCpus"] / 1e9,
        "memory": host["Memory"],
        "pids-limit": host["PidsLimit"],
    }
    yield from (f"--{name}={value}" for name, value in asked.items() if value)
    yield from ("--ulimit={Name}={Soft}:{Hard}".format(**each) for each in host["Ulimits"] or ())


def _add(
    archive: tarfile.TarFile,
    path: str,
    version: Saved,
    pieces: Iterator[bytes],
    owner: tuple[int, int],
) -> None:
    member = tarfile.TarInfo(path.lstrip("/"))
    member.type = _KINDS.get(stat.S_IFMT(version.mode), tarfile.REGTYPE)
    member.mode, member.mtime = stat.S_IMODE(version.mode), version.mtime / 1e9
    member.uid, member.gid = owner
    with tempfile.SpooledTemporaryFile(1 << 24, dir=scratch_parent()) as content:
        if member.issym():
            member.linkname = os.fsdecode(b"".join(pieces))
        elif member.isreg():
            member.size = sum(map(content.write, pieces))
            content.seek(0)
        archive.addfile(member, content)


def _for_each(copy: str, command: list[str], paths: list[str]) -> None:
    pending = iter(paths)
    while some := list(islice(pending, _PATHS_PER_COMMAND)):
        docker("exec", "--user=0", copy, *command, *some)
