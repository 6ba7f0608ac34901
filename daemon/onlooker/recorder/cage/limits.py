"""A cage's limits and counters, from cgroup v2 where it has the controller and else from v1.

Each is set on a cgroup below the command's own, and the command goes one level deeper still. So
limits from above hold, and a cgroup namespace of the agent's making does not reach its own.
"""

import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from onlooker.bundle.cage_report import CageLimits, CageUsage
from onlooker.errors import HostError
from onlooker.recorder.cage import cleanup
from onlooker.recorder.cage.cleanup import read, write
from onlooker.recorder.kernel import cgroup

_PERIOD = 100_000  # microseconds
_OPTIONS = {"cpu": "--cpus", "memory": "--memory", "pids": "--pids"}
_INNER = "run"


class Limiter:
    def __init__(self, limits: CageLimits, pid: int) -> None:
        self._pid, self._name = pid, cleanup.CAGE + os.urandom(8).hex()
        self._asked = {"cpu": limits.cpus, "memory": limits.memory, "pids": limits.pids}
        own = cgroup.folder_of(pid)
        self._base = own.parent if own.name == cleanup.REST else own
        self.folder = self._base / self._name
        """On v2. The run's own cgroup goes below it."""
        homes = {name: cgroup.legacy_folder_of(pid, name) for name in _OPTIONS}
        self._legacy = {name: home / self._name for name, home in homes.items() if home}
        self._folders = list(map(str, {self.folder, *self._legacy.values()}))
        self._set: dict[tuple[str, str], str] = {}

    def __enter__(self) -> "Limiter":
        self._sweeper = subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", cleanup.__file__, self._base, *self._folders],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )
        try:
            self._make()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *details: object) -> None:
        assert self._sweeper.stdin
        if cleanup.sweep(str(self._base), self._folders):
            self._sweeper.kill()
            self._sweeper.wait()
        self._sweeper.stdin.close()

    def admit(self) -> None:
        """Put the command under the limits that are on v1."""
        for controller, folder in self._legacy.items():
            with self._applying(controller):
                write(str(folder / _INNER), "cgroup.procs", self._pid)

    def usage(self) -> CageUsage:
        old = self._legacy
        lifted = {_OPTIONS[key[0]] for key, was in self._set.items() if self._text(*key) != was}
        used = _number(_text(self.folder / "cpu.stat"), "usage_usec")
        field, unit = ("throttled_time", 1e9) if "cpu" in old else ("throttled_usec", 1e6)
        throttled = _number(self._text("cpu", "stat"), field)
        peak = self._text("memory", "max_usage_in_bytes" if "memory" in old else "peak")
        events = "oom_control" if "memory" in old else "events"
        return CageUsage(
            cpu_seconds=None if used is None else used / 1e6,
            throttled_seconds=None if throttled is None else throttled / unit,
            throttled_periods=_number(self._text("cpu", "stat"), "nr_throttled"),
            peak_memory=_number(peak),
            oom_kills=self._events("memory", events, "oom_kill"),
            peak_pids=_number(self._text("pids", "peak")),
            refused_forks=self._events("pids", "events", "max"),
            lifted=sorted(lifted),
        )

    def _make(self) -> None:
        base = str(self._base)
        try:
            with cleanup.locked(base):
                offered = set(read(base, "cgroup.controllers").split()).intersection(_OPTIONS)
                self._hand_down(offered)
                self.folder.mkdir(0o755)
        except OSError as error:
            raise HostError(f"cannot make a cgroup in {base}: {error.strerror}") from None
        for controller, value in self._asked.items():
            with self._applying(controller):
                if controller in self._legacy:
                    (self._legacy[controller] / _INNER).mkdir(0o755, parents=True, exist_ok=True)
                for name, setting in self._settings(controller, value) if value else ():
                    write(str(self._home(controller)), f"{controller}.{name}", setting)
                    self._set[controller, name] = self._text(controller, name)

    def _hand_down(self, offered: set[str]) -> None:
        """Those with no limit come along for their counters, if they can."""
        needed = [name for name in _OPTIONS if self._asked[name] and name not in self._legacy]
        for controller in needed:
            if controller not in offered:
                raise HostError(
                    f"cannot apply {_OPTIONS[controller]}: the cgroup {self._base} has no"
                    f" {controller} controller (under systemd, start onlooker with"
                    " `systemd-run --scope -p Delegate=yes`)"
                )
        for controller in sorted(offered) if needed else ():
            with self._applying(controller):
                cleanup.hand_down(str(self._base), [controller])

    def _settings(self, controller: str, value: float) -> Iterator[tuple[str, object]]:
        old = controller in self._legacy
        if controller == "pids":
            yield "max", value
        elif controller == "cpu" and old:
            yield from (("cfs_period_us", _PERIOD), ("cfs_quota_us", round(value * _PERIOD)))
        elif controller == "cpu":
            yield "max", f"{round(value * _PERIOD)} {_PERIOD}"
        else:
            yield "limit_in_bytes" if old else "max", value
            swap = ("memsw.limit_in_bytes", value) if old else ("swap.max", 0)
            if self._text("memory", swap[0]):
                yield swap
            elif len(_text(Path("/proc/swaps")).splitlines()) > 1:
                raise HostError(
                    "cannot apply --memory: this host has swap, and its cgroups do not count it"
                    " (boot with swapaccount=1, or run swapoff)"
                )

    @contextlib.contextmanager
    def _applying(self, controller: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._asked[controller]:
                option, where = _OPTIONS[controller], self._home(controller).parent
                raise HostError(f"cannot apply {option} below {where}: {error.strerror}") from None

    def _home(self, controller: str) -> Path:
        return self._legacy.get(controller, self.folder)

    def _text(self, controller: str, name: str) -> str:
        return _text(self._home(controller) / f"{controller}.{name}")

    def _events(self, controller: str, name: str, field: str) -> int | None:
        """Some kernels count one where it happened, and others where the limit is."""
        files = self._home(controller).rglob(f"{controller}.{name}")
        below = (_number(_text(f), field) or 0 for f in files if f.parent.name != self._name)
        top = _number(self._text(controller, name), field)
        return None if top is None else top or sum(below)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _number(text: str, field: str = "") -> int | None:
    found = re.search(rf"^{field} ?(\d+)$", text, re.MULTILINE)
    return int(found[1]) if found else None
