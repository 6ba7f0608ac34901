"""Watch patterns. The probes catch a cgroup's first exec by themselves, in a ring kept spare."""

import asyncio
import contextlib
import dataclasses
import glob
import os
import signal
from collections.abc import Coroutine
from pathlib import Path

from onlooker.errors import OnlookerError
from onlooker.recorder import peer_credentials
from onlooker.recorder.kernel import cgroup
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.recorder.kernel.probes import ANYONE, Tap
from onlooker.recorder.targets import foreign_process
from onlooker.service import containers, run_start
from onlooker.service.config import Watch
from onlooker.service.run_start import Task
from onlooker.service.shared_state import Host
from onlooker.service.spare_rings import LULL
from onlooker.text import printable

_MOST_JOINED = 8192
"""Twice what the probes can watch, so most of those have gone."""


class Watcher:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._spares: dict[int, Tap] = {}
        self._stocking = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._joined: set[int] = set()
        """Cgroups that were attached to, and are not armed until their processes have gone."""
        self._missed = 0

    async def follow_config(self) -> None:
        host = self._host
        watches = [] if host.is_leaving else host.config.watch
        await self._restock()
        host.vigil.set_patterns([watch.cgroup for watch in watches])
        for cgroup_id, name in host.vigil.watched().items():
            if not any(watch.fits(name) for watch in watches):
                host.vigil.forget(cgroup_id)
        self._search(watches)

    async def tick(self) -> None:
        """Attach to what the probes had no spare ring for."""
        if (missed := self._host.vigil.state.missed) != self._missed:
            self._host.metrics.missed.inc(missed - self._missed)
            self._missed = missed
            self._search(self._host.config.watch)
        if len(self._joined) > _MOST_JOINED:
            self._joined &= self._host.vigil.watched().keys()
        await self._restock()

    def _search(self, watches: list[Watch]) -> None:
        top = cgroup.folder_named("/")
        for watch in watches:
            pattern = "*".join(map(glob.escape, watch.cgroup.split("*")))
            for path in glob.glob(glob.escape(str(top)) + pattern + "/", include_hidden=True):
                with contextlib.suppress(FileNotFoundError):
                    self._consider(
                        Cgroup(Path(path)), "/" + str(Path(path).relative_to(top)), watch
                    )

    def _consider(self, found: Cgroup, name: str, watch: Watch) -> None:
        vigil = self._host.vigil
        if not found.is_populated():
            self._joined.discard(found.id)
            vigil.watch(found.id, name, armed=True)
        if found.is_populated() and found.id not in self._joined and not vigil.is_covered(found.id):
            vigil.watch(found.id, name, armed=False)
            self._joined.add(found.id)
            self._in_background(self._join(found, name, watch))

    async def _join(self, found: Cgroup, name: str, watch: Watch) -> None:
        host = self._host
        with contextlib.suppress(OSError):  # an earlier daemon died as this one's first was caught
            pids = list(map(int, (found.path / "cgroup.procs").read_text().split()))
            if len(pids) == 1 and peer_credentials.is_stopped(pids[0]):
                os.kill(pids[0], signal.SIGCONT)
        try:
            if task := await self._task(found.path, watch):
                root = peer_credentials.Rights(0, 0, [])
                await run_start.attach(host, found.path, task, root, watch.owner, "watch")[1]
        except (OnlookerError, OSError) as error:
            self._complain(name, str(error))
        self._rearm(found.path, found.id, name)

    def _rearm(self, folder: Path, cgroup_id: int, name: str) -> None:
        """One whose recording was stopped stays unrecorded while its processes live."""
        self._joined.discard(cgroup_id)
        with contextlib.suppress(FileNotFoundError):
            found, vigil = Cgroup(folder), self._host.vigil
            if found.id == cgroup_id and self._watch_for(name) and not vigil.is_covered(cgroup_id):
                vigil.watch(cgroup_id, name, armed=not found.is_populated())
                self._joined.update([cgroup_id] * found.is_populated())

    async def _restock(self, after: float = 0) -> None:
        host = self._host
        await asyncio.sleep(after)
        async with self._stocking:
            wanted = host.config.spare_rings if host.config.watch and not host.is_leaving else 0
            while len(self._spares) > wanted and (slot := host.vigil.withdraw()) is not None:
                asyncio.get_running_loop().remove_reader(self._spares[slot].ring.fd)
                await asyncio.to_thread(self._spares.pop(slot).close)
            with contextlib.suppress(OnlookerError):  # there is no room now
                while len(self._spares) < wanted:
                    tap = await asyncio.to_thread(host.taps.make, host.config.ring_size)
                    tap.state.owner = ANYONE
                    self._spares[tap.slot] = tap
                    host.vigil.offer(tap)
                    asyncio.get_running_loop().add_reader(tap.ring.fd, self._caught, tap)

    def _caught(self, tap: Tap) -> None:
        asyncio.get_running_loop().remove_reader(tap.ring.fd)
        del self._spares[tap.slot]
        self._in_background(self._record(tap))
        is_urgent = 2 * len(self._spares) < self._host.config.spare_rings
        self._in_background(self._restock(0 if is_urgent else LULL))

    async def _record(self, tap: Tap) -> None:
        name, cgroup_id = os.fsdecode(tap.state.cgroup_path), tap.state.cgroup
        folder = cgroup.folder_named(name)
        try:
            if (watch := self._watch_for(name)) and (task := await self._task(folder, watch)):
                await run_start.watch_over(self._host, tap, folder, task, watch.owner)
        except (OnlookerError, OSError) as error:
            self._complain(name, str(error))
        finally:
            with foreign_process.arrival(tap):  # which lets it go on, if nothing else has
                pass
            await asyncio.to_thread(tap.close)
        self._rearm(folder, cgroup_id, name)

    def _watch_for(self, name: str) -> Watch | None:
        return next((watch for watch in self._host.config.watch if watch.fits(name)), None)

    async def _task(self, folder: Path, watch: Watch) -> Task | None:
        host = self._host
        labels = await asyncio.to_thread(containers.labels_of, folder, host.config.container_files)
        if watch.only_labelled and not labels:
            return None
        task, faults = run_start.labelled(host.config, labels)
        for fault in faults:
            host.journal.say("trouble", printable(fault, 400), cgroup=printable(folder.name))
        if task.id and (task.id in host.runs or host.spool.is_taken(task.id)):
            task = dataclasses.replace(task, id=f"{task.id[:90]}-{os.urandom(3).hex()}")
        return task.over(Task(None, watch.workspace, watch.client, watch.log, rules=watch.rules))

    def _complain(self, name: str, cause: str) -> None:
        self._host.metrics.lost.inc()
        self._host.journal.say("trouble", f"cannot record it: {cause}", cgroup=printable(name))

    def _in_background(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
