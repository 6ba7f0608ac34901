"""One run of the check, in a cage whose files are a throwaway copy of the host's."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from onlooker.bundle.cage_report import CageLimits
from onlooker.bundle.check_record import CheckSettings
from onlooker.check.check_process import CheckExit, run_to_end
from onlooker.check.disk import Disk
from onlooker.check.snapshot import Snapshot, Versions, scratch_parent
from onlooker.errors import HostError
from onlooker.recorder.agent_user import Identity, acting_as, scratch_folder
from onlooker.recorder.cage.limits import Limiter
from onlooker.recorder.cage.mounts import PRIVATE, Access, View
from onlooker.recorder.cage.namespaces import Cage
from onlooker.recorder.caller.held_command import Command
from onlooker.recorder.kernel import cgroup
from onlooker.text import raw

_MAX_FOLDERS = 64


@dataclass
class CagedCopies:
    workspace: str
    environment: Mapping[str, str]
    identity: Identity | None
    hidden: Sequence[str]
    limits: CageLimits | None
    """Those of the agent's own cage."""
    disk: Disk
    folders: list[str] = field(default_factory=list)
    """Those that are copied besides the workspace."""

    def before(self) -> Disk:
        """Find out before the run whether this host can make copies, and of which folders.

        An ordinary user cannot copy a folder in which something is mounted.
        """
        own = [os.path.realpath(self.environment.get(name) or "/") for name in ("HOME", "TMPDIR")]
        wanted = [f for f in dict.fromkeys(["/tmp", *own]) if f != "/" and os.path.isdir(f)]
        for self.folders in wanted, wanted[1:], []:
            try:
                self._run("true", 60)
            except HostError:
                if not self.folders:
                    raise
            else:
                break
        if own[0] not in self.folders:
            self.environment = {**self.environment, "HOME": "/tmp", "TMPDIR": "/tmp"}
        return self.disk

    def now(self) -> Disk:
        return self.disk

    def cover(self, paths: Iterable[str]) -> list[str]:
        changed, uncovered = set(paths), []
        for path in sorted(changed):
            if any(path.startswith(folder + "/") for folder in self.folders):
                continue
            above = map(str, PurePath(path).parents[:-1])
            folders = [f for f in above if os.path.isdir(f) and os.path.realpath(f) == f]
            lasting = [folder for folder in folders if folder not in changed] or folders[-1:]
            if lasting and len(self.folders) < _MAX_FOLDERS:
                self.folders.append(lasting[0])
            else:
                uncovered.append(path)
        return uncovered

    def run(
        self,
        settings: CheckSettings,
        snapshot: Snapshot,
        versions: Versions,
        is_interrupted: Callable[[], bool],
    ) -> CheckExit:
        def prepare() -> None:
            with acting_as(self.identity):
                snapshot.restore(versions)

        return self._run(
            os.fsdecode(raw(settings.command)), settings.timeout, prepare, is_interrupted
        )

    def _run(
        self,
        script: str,
        timeout: float,
        prepare: Callable[[], None] = lambda: None,
        is_interrupted: Callable[[], bool] = lambda: False,
    ) -> CheckExit:
        """`prepare` is called in the cage, before the command starts."""
        with scratch_folder(None, "onlooker-check-", scratch_parent()) as scratch:
            cage = Cage(View(self._places(), scratch=str(scratch)), "loopback", prepare)
            argv = ["/bin/sh", "-c", script]
            command = Command(argv, self.environment, self.workspace, self.identity, cage=cage)
            return run_to_end(command, timeout, is_interrupted, self._limited)

    def _places(self) -> dict[str, Access]:
        places: dict[str, Access] = {p: "private" for p in PRIVATE if os.path.isdir(p)}
        copied = [*self.folders, self.workspace]
        places |= dict.fromkeys(copied, "copied")
        tops = tuple(f"{folder}/" for folder in copied if folder != "/tmp")
        for mount in (m for m in cgroup.mount_points() if m.startswith(tops) and os.path.exists(m)):
            is_own = mount.startswith(self.workspace + "/") and os.path.isdir(mount)
            places.setdefault(mount, "copied" if is_own else "read-only")
        return places | dict.fromkeys(self.hidden, "hidden")

    @contextlib.contextmanager
    def _limited(self, pid: int) -> Iterator[None]:
        """Only root can make the cgroups."""
        asked = self.limits
        if os.geteuid() or not (asked and (asked.cpus or asked.memory or asked.pids)):
            yield
            return
        with Limiter(asked, pid) as limiter:
            limiter.admit()
            cgroup.Cgroup.below(limiter.folder).add(pid)
            yield
