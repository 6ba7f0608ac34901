"""The daemon's life: start, recover, serve, reload, leave."""

import asyncio
import contextlib
import dataclasses
import os
import resource
import signal
import socket
import stat
import time
from collections.abc import Coroutine, Mapping
from pathlib import Path

from onlooker.bundle import host_key
from onlooker.errors import HostError, OnlookerError, UsageError
from onlooker.recorder.kernel import requirements as kernel
from onlooker.recorder.kernel.cgroup_watcher import Vigil
from onlooker.recorder.kernel.probes import MAX_RUNS, Probes
from onlooker.service import memory, recovery
from onlooker.service.config import NEED_A_RESTART, Config
from onlooker.service.control_socket import Requests
from onlooker.service.forkserver_client import Staff
from onlooker.service.log import Journal
from onlooker.service.metrics import Exporter, Metrics
from onlooker.service.retention import Retention
from onlooker.service.runs import ActiveRun
from onlooker.service.shared_state import Host
from onlooker.service.spare_rings import Taps
from onlooker.service.spool import Spool
from onlooker.service.systemd import Systemd
from onlooker.service.watcher import Watcher
from onlooker.text import counted

_TICK = 1.0
_LEAVING_TIME = 30.0
_MOST_DESCRIPTORS = 1 << 16


def check_only(file: Path | None, overrides: Mapping[str, str]) -> str:
    with contextlib.closing(_staff(file, overrides)) as staff:
        config = staff.configure()
    watches = len(config.watch)
    return (
        f"{counted(len(config.rules), 'rule')} and {counted(watches, 'watch pattern')}: all sound"
    )


def serve(file: Path | None, overrides: Mapping[str, str]) -> None:
    if os.geteuid() != 0:
        raise HostError("the daemon needs root: start it with sudo, or as a service")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    os.umask(0o022)
    memory.share_one_heap()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, _MOST_DESCRIPTORS), most))
    systemd = Systemd()
    kernel.require()
    with contextlib.ExitStack() as held:
        staff = held.enter_context(contextlib.closing(_staff(file, overrides)))
        probes = Probes(MAX_RUNS, joins=True)  # while the staff load their code
        config = staff.configure()
        spool = Spool(Path(config.spool))
        host_key.signing_key()
        listener = systemd.socket or _listen(config.socket, held)
        journal = held.enter_context(contextlib.closing(Journal()))
        parts = (Vigil(probes), Taps(probes), staff, spool, Retention(spool, journal), journal)
        os.chdir("/")
        asyncio.run(Daemon(Host(config, probes, *parts, Metrics()), systemd).live(listener))


def _staff(file: Path | None, overrides: Mapping[str, str]) -> Staff:
    given = {k: v if k == "metrics" else os.path.abspath(v) for k, v in overrides.items()}
    return Staff(os.path.abspath(file) if file else None, given)


def _listen(path: str, held: contextlib.ExitStack) -> socket.socket:
    listener = held.enter_context(socket.socket(socket.AF_UNIX))
    try:
        Path(path).parent.mkdir(mode=0o755, parents=True, exist_ok=True)
        if os.path.lexists(path) and stat.S_ISSOCK(os.lstat(path).st_mode):
            with socket.socket(socket.AF_UNIX) as knock:
                if knock.connect_ex(path) == 0:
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


class Daemon:
    def __init__(self, host: Host, systemd: Systemd) -> None:
        self._host, self._systemd = host, systemd
        self._watcher, self._requests = Watcher(host), Requests(host)
        self._told_to_leave, self._reloading = asyncio.Event(), asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._is_ready = False

    async def live(self, listener: socket.socket) -> None:
        host, loop = self._host, asyncio.get_running_loop()
        loop.set_exception_handler(self._complain)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._told_to_leave.set)
        loop.add_signal_handler(signal.SIGHUP, lambda: self._start(self._reload()))
        host.metrics.expect(host.config.rules)
        memory.settle()
        address = await self._export()
        await self._recover()
        await asyncio.to_thread(host.taps.restock, host.config.ring_size)
        await self._watcher.follow_config()
        listener.setblocking(False)
        accepting = self._start(self._requests.serve(listener))
        self._start(self._keep_house())
        self._start(host.shipping.serve(host))
        self._is_ready = True
        where = {"socket": listener.getsockname(), "metrics": address, "spool": host.config.spool}
        host.journal.say("ready", "ready", pid=os.getpid(), **where)
        self._systemd.tell("READY=1")
        while not self._told_to_leave.is_set() and host.staff.process.poll() is None:
            self._systemd.tell("WATCHDOG=1")
            with contextlib.suppress(TimeoutError):
                pause = min(_TICK, (self._systemd.watchdog or 3 * _TICK) / 3)
                await asyncio.wait_for(self._told_to_leave.wait(), pause)
        await self._leave(accepting)
        if not self._told_to_leave.is_set():
            raise HostError("the process that starts the judges has died")

    def _start(self, work: Coroutine[None, None, None]) -> "asyncio.Task[None]":
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _complain(self, loop: object, context: Mapping[str, object]) -> None:
        self._host.journal.say("trouble", f"{context['message']}: {context.get('exception')!r}")

    async def _export(self) -> str | None:
        host = self._host
        if host.config.metrics is None:
            return None
        name, port = host.config.metrics
        exporter = Exporter(host.metrics, host.refresh_metrics, self._unready)
        try:
            self._server = await asyncio.start_server(exporter.answer, name, port)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise HostError(f"cannot serve metrics at {name}:{port}: {cause}") from None
        name, port = self._server.sockets[0].getsockname()[:2]
        return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"

    def _unready(self) -> str | None:
        if self._host.is_leaving or not self._is_ready:
            return "stopping" if self._is_ready else "starting"
        return "the spool's disk is full" if self._host.spool.is_full() else None

    async def _recover(self) -> None:
        entries = await self._host.spool.entries()
        if self._host.config.ship:
            self._host.shipping.expect(entries)
        for entry in entries:
            if entry.state != "ended":
                recovery.release(entry)
                self._start(recovery.recover(ActiveRun(self._host, entry), self._host))

    async def _keep_house(self) -> None:
        host = self._host
        while True:
            try:
                await self._watcher.tick()
                await host.retention.enforce(host.config, host.runs, host.open_size)
            except (OSError, OnlookerError) as error:
                host.journal.say("trouble", f"housekeeping failed: {error}")
            if not host.runs:
                memory.give_back(collect=host.has_garbage)
                host.has_garbage = False
            await asyncio.sleep(_TICK)

    async def _reload(self) -> None:
        host = self._host
        async with self._reloading:
            self._systemd.tell(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
            try:
                config = await asyncio.to_thread(host.staff.configure)
            except OnlookerError as error:
                host.metrics.reloaded.set(0)
                host.journal.say("reload-failed", f"the old configuration stays: {error}")
            else:
                await self._adopt(config)
            self._systemd.tell("READY=1")

    async def _adopt(self, config: Config) -> None:
        host = self._host
        fixed = {name: getattr(host.config, name) for name in NEED_A_RESTART}
        changed = [name for name, value in fixed.items() if value != getattr(config, name)]
        host.config = dataclasses.replace(config, **fixed)
        host.metrics.expect(config.rules)
        host.metrics.reloaded.set(1)
        host.retention.reconsider()
        if config.ship:
            host.shipping.expect(await host.spool.entries())
        for run in host.runs.values():
            if run.entry.state == "recording":
                run.hearing.seat()
        await self._watcher.follow_config()
        note = f"; a change of {' and '.join(changed)} needs a restart" if changed else ""
        host.journal.say("reloaded", f"reloaded, with {counted(len(config.rules), 'rule')}{note}")

    async def _leave(self, accepting: "asyncio.Task[None]") -> None:
        """Open runs are sealed with a gap, and their processes go on."""
        host = self._host
        host.is_leaving = True
        self._systemd.tell("STOPPING=1")
        accepting.cancel()
        await self._watcher.follow_config()
        for run in host.runs.values():
            with contextlib.suppress(UsageError):
                if run.recording:
                    run.recording.order("abandon", "the daemon was stopped")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LEAVING_TIME):
                while host.runs:
                    await next(iter(host.runs.values())).ended.wait()
        if self._requests.tasks:
            await asyncio.wait(self._requests.tasks, timeout=0.2)
        host.journal.say("stopped", "stopped")
        if host.runs:  # their threads cannot be cancelled, and the next daemon recovers them
            host.journal.close()
            os._exit(1)
