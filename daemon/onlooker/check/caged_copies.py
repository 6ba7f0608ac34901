"""One run of the check, in a cage whose files are a throwaway copy of the host's."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import NamedTuple

from onlooker.bundle.cage_report import CageLimits
from onlooker.check.snapshot import scratch_parent
from onlooker.errors import HostError
from onlooker.recorder.agent_user import Identity, scratch_folder
from onlooker.recorder.cage.limits import Limiter
from onlooker.recorder.cage.mounts import PRIVATE, Access, View
from onlooker.recorder.cage.namespaces import Cage
from onlooker.recorder.caller.held_command import Command, HeldProcess
from onlooker.recorder.channel import readable
from onlooker.recorder.kernel import cgroup

_KEPT_OUTPUT = 16_000
_MAX_FOLDERS = 64


class Interrupted(Exception):
    """The user asked to stop."""


class CheckExit(NamedTuple):
    exit_code: int | None
    seconds: float
    output: str


@dataclass
class Copies:
    workspace: str
    environment: Mapping[str, str]
    identity: Identity | None
    hidden: Sequence[str]
    limits: CageLimits | None
    """Those of the agent's own cage."""
    folders: list[str] = field(default_factory=list)
    """Those that are copied besides the workspace."""

    def try_out(self) -> None:
        """Find out before the run whether this host can make copies, and of which folders.

        An ordinary user cannot copy a folder in which something is mounted.
        """
        own = [os.path.realpath(self.environment.get(name) or "/") for name in ("HOME", "TMPDIR")]
        wanted = [f for f in dict.fromkeys(["/tmp", *own]) if f != "/" and os.path.isdir(f)]
        for self.folders in wanted, wanted[1:], []:
            try:
                self.run("true", 60)
            except HostError:
                if not self.folders:
                    raise
            else:
                break
        if own[0] not in self.folders:
            self.environment = {**self.environment, "HOME": "/tmp", "TMPDIR": "/tmp"}

    def cover(self, paths: Iterable[str]) -> list[str]:
        """Have the copies include these files. Returns those that they cannot include."""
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
        command: str,
        timeout: float,
        prepare: Callable[[], None] = lambda: None,
        is_interrupted: Callable[[], bool] = lambda: False,
    ) -> CheckExit:
        """`prepare` is called in the cage, before the command starts."""
        with contextlib.ExitStack() as held:
            scratch = held.enter_context(scratch_folder(None, "onlooker-check-", scratch_parent()))
            output, written = os.pipe()
            held.callback(os.close, output)
            with open(written, "wb") as writer, open(os.devnull) as nothing:
                streams = (nothing.fileno(), writer.fileno(), writer.fileno())
                cage = Cage(View(self._places(), scratch=str(scratch)), "loopback", prepare)
                argv, where = ["/bin/sh", "-c", command], self.workspace
                process = HeldProcess(
                    Command(argv, self.environment, where, self.identity, streams, cage, True)
                )
            try:
                held.enter_context(self._limited(process.pid))
                if failure := process.release():
                    raise HostError(str(failure))
                return _await(process, output, timeout, is_interrupted)
            finally:
                process.send_signal(signal.SIGKILL)
                process.close()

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


def _await(
    process: HeldProcess, output: int, timeout: float, is_interrupted: Callable[[], bool]
) -> CheckExit:
    began, tail, sources = time.monotonic(), b"", [process.pidfd, output]
    while (seconds := time.monotonic() - began) < timeout:
        if is_interrupted():
            raise Interrupted
        has_ended = process.status() is not None
        if output in readable(sources, 0 if has_ended else min(0.1, timeout - seconds)):
            piece = os.read(output, 1 << 20)
            tail, sources = (tail + piece)[-_KEPT_OUTPUT:], sources[: 1 + bool(piece)]
        if has_ended:
            break
    status = process.status()
    code = status if status is None or status >= 0 else 128 - status
    # A line that was cut may begin within a secret, which could then not be found and masked.
    whole = tail if len(tail) < _KEPT_OUTPUT else tail.partition(b"\n")[2]
    return CheckExit(code, round(seconds, 3), whole.decode(errors="replace"))
