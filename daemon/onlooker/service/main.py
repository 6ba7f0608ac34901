"""The daemon's life: start, recover, serve, reload, stop."""

import asyncio
import contextlib
import os
import resource
import signal
import socket
import stat
import time
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from onlooker.bundle import host_key
from onlooker.errors import HostError, OnlookerError
from onlooker.recorder.kernel import requirements as kernel
from onlooker.recorder.kernel.probes import MAX_RUNS, Probes
from onlooker.service import heap_trimming, recovery
from onlooker.service.config import NEED_A_RESTART, Config
from onlooker.service.control_socket import ControlSocket
from onlooker.service.forkserver_client import ForkServer
from onlooker.service.log import EventLog
from onlooker.service.metrics import Exporter, Metrics
from onlooker.service.retention import Retention
from onlooker.service.runs import STOPPING, ActiveRun, RunTable
from onlooker.service.shared_state import BackgroundTasks, Resources
from onlooker.service.spare_rings import SpareRings
from onlooker.service.spool import Spool
from onlooker.service.systemd import Systemd
from onlooker.service.watch_patterns import Watcher
from onlooker.text import counted

_TICK = 1.0
_STOPPING_TIME = 30.0
_MOST_DESCRIPTORS = 1 << 16


def check_only(file: Path | None, overrides: Mapping[str, str]) -> str:
    with contextlib.closing(ForkServer(file, overrides)) as forkserver:
        config = forkserver.configure()
    rules, watches = counted(len(config.severities), "rule"), len(config.watch)
    return f"{rules} and {counted(watches, 'watch pattern')}: all sound"


def serve(file: Path | None, overrides: Mapping[str, str]) -> None:
    if os.geteuid() != 0:
        raise HostError("the daemon needs root: start it with sudo, or as a service")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    os.umask(0o022)
    heap_trimming.share_one_heap()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, _MOST_DESCRIPTORS), most))
    systemd = Systemd()
    kernel.require()
    with contextlib.ExitStack() as held:
        forkserver = held.enter_context(contextlib.closing(ForkServer(file, overrides)))
        probes = Probes(MAX_RUNS, joins=True)  # while the fork server loads its code
        config = forkserver.configure()
        spool = Spool(Path(config.spool))
        host_key.signing_key()
        listener = systemd.socket or _listen(config.socket, held)
        log = held.enter_context(contextlib.closing(EventLog()))
        stores = (spool, Retention(spool, log), log, Metrics())
        shared = Resources(config, probes, SpareRings(probes), forkserver, *stores)
        os.chdir("/")
        asyncio.run(DaemonLoop(shared, systemd).serve(listener))


def _listen(path: str, held: contextlib.ExitStack) -> socket.socket:
    listener = held.enter_context(socket.socket(socket.AF_UNIX))
    try:
        Path(path).parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        if os.path.lexists(path) and stat.S_ISSOCK(os.lstat(path).st_mode):
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(path) == 0:
                    raise HostError(f"something listens at {path} already")
            os.unlink(path)
        before = os.umask(0o111)  # anyone may connect, and is then known by their credentials
        try:
            listener.bind(path)
        finally:
            os.umask(before)
    except OSError as error:
        raise HostError(f"cannot listen at {path}: {error.strerror}") from None
    held.callback(Path(path).unlink, missing_ok=True)
    listener.listen(1024)
    return listener


class DaemonLoop:
    def __init__(self, shared: Resources, systemd: Systemd) -> None:
        self._shared, self._systemd = shared, systemd
        self._runs = RunTable(shared)
        self._watcher, self._requests = Watcher(self._runs), ControlSocket(self._runs)
        self._told_to_stop, self._reloading = asyncio.Event(), asyncio.Lock()
        self._tasks = BackgroundTasks()
        self._is_ready = False

    async def serve(self, listener: socket.socket) -> None:
        shared, loop = self._shared, asyncio.get_running_loop()
        loop.set_exception_handler(self._complain)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._told_to_stop.set)
        loop.add_signal_handler(signal.SIGHUP, lambda: self._tasks.start(self._reload()))
        shared.metrics.expect(shared.config.severities)
        heap_trimming.settle()
        address = await self._export()
        await self._recover()
        await asyncio.to_thread(shared.rings.restock, shared.config.ring_size)
        await self._watcher.follow_config()
        listener.setblocking(False)
        accepting = self._tasks.start(self._requests.serve(listener))
        self._tasks.start(self._maintain())
        self._tasks.start(self._runs.ship_queue.serve())
        self._is_ready = True
        where = {"socket": listener.getsockname(), "metrics": address, "spool": shared.config.spool}
        shared.log.say("ready", "ready", pid=os.getpid(), **where)
        self._systemd.tell("READY=1")
        while not self._told_to_stop.is_set() and shared.forkserver.process.poll() is None:
            self._systemd.tell("WATCHDOG=1")
            with contextlib.suppress(TimeoutError):
                pause = min(_TICK, (self._systemd.watchdog or 3 * _TICK) / 3)
                await asyncio.wait_for(self._told_to_stop.wait(), pause)
        await self._stop(accepting)
        if not self._told_to_stop.is_set():
            raise HostError("the process that starts the judges has died")

    def _complain(self, loop: object, context: Mapping[str, object]) -> None:
        self._shared.log.say("trouble", f"{context['message']}: {context.get('exception')!r}")

    async def _export(self) -> str | None:
        shared = self._shared
        if shared.config.metrics is None:
            return None
        name, port = shared.config.metrics
        exporter = Exporter(shared.metrics, self._runs.refresh_metrics, self._unready)
        try:
            self._server = await asyncio.start_server(exporter.answer, name, port)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise HostError(f"cannot serve metrics at {name}:{port}: {cause}") from None
        name, port = self._server.sockets[0].getsockname()[:2]
        return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"

    def _unready(self) -> str | None:
        if self._runs.is_stopping or not self._is_ready:
            return "stopping" if self._is_ready else "starting"
        return "the spool's disk is full" if self._shared.spool.is_full() else None

    async def _recover(self) -> None:
        entries = await self._shared.spool.entries()
        self._runs.ship_queue.expect(entries)
        for entry in entries:
            if entry.state != "ended":
                recovery.release(entry)
                self._tasks.start(recovery.recover(ActiveRun(self._runs, entry), self._shared))

    async def _maintain(self) -> None:
        shared = self._shared
        while True:
            try:
                await self._watcher.tick()
                await shared.retention.enforce(shared.config, self._runs.open, self._runs.open_size)
            except (OSError, OnlookerError) as error:
                shared.log.say("trouble", f"housekeeping failed: {error}")
            if not self._runs.open:
                heap_trimming.give_back(collect=self._runs.has_garbage)
                self._runs.has_garbage = False
            await asyncio.sleep(_TICK)

    async def _reload(self) -> None:
        shared = self._shared
        async with self._reloading:
            self._systemd.tell(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                config = await asyncio.to_thread(shared.forkserver.configure)
            except OnlookerError as error:
                shared.metrics.reloaded.set(0)
                shared.log.say("reload-failed", f"the old configuration stays: {error}")
            else:
                await self._apply(config)
            self._systemd.tell("READY=1")

    async def _apply(self, config: Config) -> None:
        shared = self._shared
        fixed = {name: getattr(shared.config, name) for name in NEED_A_RESTART}
        changed = [name for name, value in fixed.items() if value != getattr(config, name)]
        shared.config = replace(config, **fixed)
        shared.metrics.expect(config.severities)
        shared.metrics.reloaded.set(1)
        shared.retention.reconsider()
        if config.ship:
            self._runs.ship_queue.expect(await shared.spool.entries())
        for run in self._runs.open.values():
            if run.entry.state == "recording":
                run.judge.restart()
        await self._watcher.follow_config()
        note = f"; a change of {' and '.join(changed)} needs a restart" if changed else ""
        shared.log.say(
            "reloaded", f"reloaded, with {counted(len(config.severities), 'rule')}{note}"
        )

    async def _stop(self, accepting: "asyncio.Task[None]") -> None:
        """Open runs are sealed with a gap, and their processes go on."""
        shared = self._shared
        self._runs.is_stopping = True
        self._systemd.tell("STOPPING=1")
        accepting.cancel()
        await self._watcher.follow_config()
        for run in self._runs.open.values():
            if run.recording:
                run.recording.abandon(STOPPING)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STOPPING_TIME):
                while self._runs.open:
                    await next(iter(self._runs.open.values())).ended.wait()
        if self._requests.tasks:
            await asyncio.wait(self._requests.tasks, timeout=0.2)
        shared.log.say("stopped", "stopped")
        if self._runs.open:  # their threads cannot be cancelled, and the next daemon recovers them
            shared.log.close()
            os._exit(1)
