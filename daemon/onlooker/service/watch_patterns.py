"""Watch patterns. The probes catch a cgroup's first exec by themselves, in a ring kept spare."""

import asyncio
import contextlib
import glob
import os
import signal
from pathlib import Path

from msgspec.structs import replace

from onlooker.api.daemon_messages import AttachOptions
from onlooker.errors import OnlookerError
from onlooker.recorder import peer_credentials
from onlooker.recorder.kernel import cgroup, cgroup_watcher
from onlooker.recorder.kernel.cgroup import Cgroup
from onlooker.recorder.kernel.probes import ANYONE, Tap
from onlooker.recorder.messages import RunRules
from onlooker.recorder.targets import foreign_process
from onlooker.service import containers, run_start
from onlooker.service.config import Watch
from onlooker.service.runs import RunTable
from onlooker.service.shared_state import BackgroundTasks
from onlooker.service.spare_rings import RESTOCK_DELAY
from onlooker.text import printable

_MOST_JOINED = 8192
"""Twice what the probes can watch, so most of those have gone."""


class Watcher:
    def __init__(self, runs: RunTable) -> None:
        self._runs, self._shared = runs, runs.shared
        self._kernel = cgroup_watcher.of(runs.shared.probes)
        self._spares: dict[int, Tap] = {}
        self._stocking = asyncio.Lock()
        self._tasks = BackgroundTasks()
        self._joined: set[int] = set()
        """Cgroups that were attached to, and are not armed until their processes have gone."""
        self._missed = 0

    async def follow_config(self) -> None:
        watches = [] if self._runs.is_stopping else self._shared.config.watch
        await self._restock()
        self._kernel.set_patterns([watch.cgroup for watch in watches])
        for cgroup_id, name in self._kernel.watched().items():
            if not any(watch.fits(name) for watch in watches):
                self._kernel.forget(cgroup_id)
        self._search(watches)

    async def tick(self) -> None:
        """Attach to what the probes had no spare ring for."""
        if (missed := self._kernel.state.missed) != self._missed:
            self._shared.metrics.missed.inc(missed - self._missed)
            self._missed = missed
            self._search(self._shared.config.watch)
        if len(self._joined) > _MOST_JOINED:
            self._joined &= self._kernel.watched().keys()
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
        if not found.is_populated():
            self._joined.discard(found.id)
            self._kernel.watch(found.id, name, armed=True)
        if found.is_populated() and self._is_free(found.id):
            self._kernel.watch(found.id, name, armed=False)
            self._joined.add(found.id)
            self._tasks.start(self._join(found, name, watch))

    async def _join(self, found: Cgroup, name: str, watch: Watch) -> None:
        with contextlib.suppress(OSError):  # an earlier daemon died as this one's first was caught
            if len(pids := found.members()) == 1 and peer_credentials.is_stopped(pids[0]):
                os.kill(pids[0], signal.SIGCONT)
        owner = watch.owner
        try:
            if options := await self._options(found.path, watch):
                _, work = run_start.attach(self._runs, found.path, options, None, owner, "watch")
                await work
        except (OnlookerError, OSError) as error:
            self._complain(name, str(error))
        self._rearm(found.path, found.id, name)

    def _rearm(self, folder: Path, cgroup_id: int, name: str) -> None:
        """One whose recording was stopped stays unrecorded while its processes live."""
        self._joined.discard(cgroup_id)
        with contextlib.suppress(FileNotFoundError):
            found = Cgroup(folder)
            if found.id == cgroup_id and self._watch_for(name) and self._is_free(cgroup_id):
                self._kernel.watch(cgroup_id, name, armed=not found.is_populated())
                self._joined.update([cgroup_id] * found.is_populated())

    async def _restock(self, after: float = 0) -> None:
        await asyncio.sleep(after)
        async with self._stocking:
            config = self._shared.config
            wanted = config.spare_rings if config.watch and not self._runs.is_stopping else 0
            while len(self._spares) > wanted and (slot := self._kernel.withdraw()) is not None:
                asyncio.get_running_loop().remove_reader(self._spares[slot].ring.fd)
                await asyncio.to_thread(self._spares.pop(slot).close)
            with contextlib.suppress(OnlookerError):  # there is no room now
                while len(self._spares) < wanted:
                    tap = await asyncio.to_thread(self._shared.rings.make, config.ring_size)
                    tap.state.owner = ANYONE
                    self._spares[tap.slot] = tap
                    self._kernel.offer(tap)
                    asyncio.get_running_loop().add_reader(tap.ring.fd, self._caught, tap)

    def _caught(self, tap: Tap) -> None:
        asyncio.get_running_loop().remove_reader(tap.ring.fd)
        del self._spares[tap.slot]
        self._tasks.start(self._record(tap))
        is_urgent = 2 * len(self._spares) < self._shared.config.spare_rings
        self._tasks.start(self._restock(0 if is_urgent else RESTOCK_DELAY))

    async def _record(self, tap: Tap) -> None:
        name, cgroup_id = os.fsdecode(tap.state.cgroup_path), tap.state.cgroup
        folder = cgroup.folder_named(name)
        try:
            if (watch := self._watch_for(name)) and (options := await self._options(folder, watch)):
                await run_start.watch(self._runs, tap, folder, options, watch.owner)
        except (OnlookerError, OSError) as error:
            self._complain(name, str(error))
        finally:
            foreign_process.let_go_on(tap)  # if no recording has
            await asyncio.to_thread(tap.close)
        self._rearm(folder, cgroup_id, name)

    def _is_free(self, cgroup_id: int) -> bool:
        return cgroup_id not in self._joined and not self._kernel.is_covered(cgroup_id)

    def _watch_for(self, name: str) -> Watch | None:
        return next((watch for watch in self._shared.config.watch if watch.fits(name)), None)

    async def _options(self, folder: Path, watch: Watch) -> AttachOptions | None:
        config, log = self._shared.config, self._shared.log
        labels = await asyncio.to_thread(containers.labels_of, folder, config.container_files)
        if watch.only_labelled and not labels:
            return None
        options, faults = containers.options_of(labels, config)
        for fault in faults:
            log.say("trouble", printable(fault, 400), cgroup=printable(folder.name))
        if options.run_id and self._runs.is_taken(options.run_id):
            options = replace(options, run_id=f"{options.run_id[:90]}-{os.urandom(3).hex()}")
        rules = RunRules(config.watch_rules.get(watch.cgroup, []))
        return options.over(
            AttachOptions(None, watch.workspace, watch.client, watch.log, {}, rules)
        )

    def _complain(self, name: str, cause: str) -> None:
        self._shared.metrics.lost.inc()
        self._shared.log.say("trouble", f"cannot record it: {cause}", cgroup=printable(name))
