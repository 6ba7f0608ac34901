"""The control socket. A caller is known by its credentials, and sees only its own runs."""

import asyncio
import contextlib
import pwd
import socket
from collections.abc import Awaitable
from pathlib import Path

from onlooker.api.daemon_messages import Attach, Hold, ListRuns, LogLine, Tail, VerdictReply, Wait
from onlooker.errors import HostError, OnlookerError, UsageError
from onlooker.recorder import peer_credentials
from onlooker.recorder.channel import Channel, Done, Failure, IpcMessage
from onlooker.recorder.messages import Begin, Order, Sealed
from onlooker.service import async_channel, containers, recovery, run_start
from onlooker.service.runs import RunTable
from onlooker.service.shared_state import BackgroundTasks
from onlooker.service.spool import SpoolEntry
from onlooker.text import printable

_MAX_REQUEST = 24 << 20
_REQUEST_TIME = 30.0
_MOST_CONNECTIONS = 512
_MOST_BYTES = 64 << 20
"""Of the connections and the open requests of one user, other than root."""
_SHOWN = ("id", "bundle", "origin", "command", "started", "ended", "verdict", "error", "findings")

_REQUESTS = (Begin, Attach, ListRuns, Wait, Tail, Hold, Order)
_MALFORMED = "the request is malformed, or from another release"


class ControlSocket:
    def __init__(self, runs: RunTable) -> None:
        self._runs, self._shared, self.tasks = runs, runs.shared, BackgroundTasks()
        self._open: dict[int, dict[Channel, int]] = {}
        """For each user, the size of the request on each connection."""

    async def serve(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # out of descriptors, perhaps
                await asyncio.sleep(0.1)
                continue
            self.tasks.start(self._answer(Channel(connection)))

    async def _answer(self, caller: Channel) -> None:
        uid = caller.peer.uid
        (own := self._open.setdefault(uid, {}))[caller] = 0
        try:
            try:
                reply = await self._reply(caller)
            except (OnlookerError, OSError) as error:
                reply = Failure.of(error)
            except (LookupError, TypeError, ValueError, OverflowError):
                reply = Failure.of(UsageError(_MALFORMED))
            if isinstance(reply, Failure):
                self._shared.metrics.refusals.inc()
                self._shared.log.say(
                    "refused", printable(reply.text, 400), uid=uid, pid=caller.peer.pid
                )
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_REQUEST_TIME):
                    await async_channel.send(caller, reply)
        finally:
            caller.close()
            del own[caller]
            if not own:
                del self._open[uid]

    async def _reply(self, caller: Channel) -> IpcMessage:
        own = self._open[caller.peer.uid]
        if caller.peer.uid and len(own) > _MOST_CONNECTIONS:
            raise HostError(f"you have {_MOST_CONNECTIONS} connections to the daemon already")

        def admit(size: int) -> None:
            if size > _MAX_REQUEST:
                raise UsageError(f"a request can have only {_MAX_REQUEST >> 20} MiB")
            if caller.peer.uid and sum(own.values()) + size > _MOST_BYTES:
                raise HostError(f"your open requests can have only {_MOST_BYTES >> 20} MiB in all")
            own[caller] = size

        try:
            async with asyncio.timeout(_REQUEST_TIME):
                request = await async_channel.receive(caller, *_REQUESTS, admit=admit)
        except TimeoutError:
            raise UsageError("no request came") from None
        if not own[caller]:  # it only looked whether a daemon listens
            return Done()
        await asyncio.to_thread(peer_credentials.refuse_if_recorded, caller, self._shared.probes)
        match request:
            case Begin():
                return Sealed(await run_start.for_caller(self._runs, caller, request))
            case Attach():
                return Done(await self._attach(caller, request))
            case ListRuns():
                return Done(await self._list(caller, request))
            case Wait():
                return await self._wait(caller, request)
            case Tail():
                await self._tail(caller, request)
            case Hold():
                await self._hold(caller, request)
            case Order():
                await self._order(caller, request)
            case _:
                raise UsageError(_MALFORMED)
        return Done()

    async def _find(self, caller: Channel, name: str) -> SpoolEntry:
        """Another's run is answered just as one that does not exist."""
        runs = self._runs.open
        run = runs.get(name) or next((r for r in runs.values() if r.entry.bundle == name), None)
        entry = run.entry if run else await self._shared.spool.load(name)
        if entry is None or caller.peer.uid not in (0, entry.owner[0]):
            raise UsageError(f"you have no run {printable(name, 200)}")
        return entry

    async def _attach(self, caller: Channel, request: Attach) -> str:
        config, peer = self._shared.config, caller.peer
        kind, name, options = request.kind, request.target, request.options
        target: Path | int
        if kind == "pid":
            if not (name.isdecimal() and 0 < (target := int(name)) < 1 << 31):
                raise UsageError(f"{printable(name, 40)} is not a pid")
        elif kind in ("cgroup", "unit", "container"):
            files = config.container_files * (peer.uid == 0)
            target = await asyncio.to_thread(containers.cgroup_named, kind, name, files)
            if files:
                labels = await asyncio.to_thread(containers.labels_of, target, files)
                options = options.over(containers.options_of(labels, config)[0])
        else:
            raise UsageError("attach to a pid, a cgroup, a unit or a container")
        if options.client not in (None, *config.clients):
            raise UsageError(f"the client must be one of {', '.join(config.clients)}")
        rights = peer_credentials.rights_of(caller) if peer.uid else None
        run, recording = run_start.attach(self._runs, target, options, rights, peer[1:], "attach")
        work = self.tasks.start(recording)
        work.add_done_callback(lambda done: done.cancelled() or done.exception())
        await _first(run.started.wait(), run.ended.wait())
        if not run.started.is_set():
            await work
        return run.entry.id

    async def _list(self, caller: Channel, request: ListRuns) -> list[dict[str, object]]:
        stored = await self._shared.spool.entries() if request.ended else []
        entries = {entry.id: entry for entry in stored}
        entries |= {name: run.entry for name, run in self._runs.open.items()}
        own = (entry for entry in entries.values() if caller.peer.uid in (0, entry.owner[0]))
        return [_shown(entry) for entry in sorted(own, key=lambda entry: entry.started)]

    async def _wait(self, caller: Channel, request: Wait) -> VerdictReply:
        entry = await self._find(caller, request.run)
        if run := self._runs.open.get(entry.id):
            await _first(run.ended.wait(), _hung_up(caller), seconds=request.timeout)
            if not run.ended.is_set():
                raise UsageError(f"the run {entry.id} has not ended yet")
        if entry.error or not entry.verdict:
            raise UsageError(
                f"the run {entry.id} has no verdict: {entry.error or 'it never began'}"
            )
        return VerdictReply(entry.verdict, await self._shared.spool.verdict(entry.id), entry.bundle)

    async def _tail(self, caller: Channel, request: Tail) -> None:
        if request.run is not None:
            name = (await self._find(caller, request.run)).id
            await _first(self._tail_run(caller, name, request.follow), _hung_up(caller))
        elif request.follow:
            await _first(self._tail_all(caller), _hung_up(caller))

    async def _tail_run(self, caller: Channel, name: str, follow: bool) -> None:
        position = 0
        while True:
            more = run.logged if follow and (run := self._runs.open.get(name)) else None
            async for line, position in self._shared.spool.lines(name, position):  # noqa: B007, B020
                await async_channel.send(caller, LogLine(line))
            if more is None:
                return
            await more.wait()

    async def _tail_all(self, caller: Channel) -> None:
        with self._shared.log.followed_by(caller.peer.uid) as lines:
            while True:
                await async_channel.send(caller, LogLine(await lines.get()))

    async def _hold(self, caller: Channel, request: Hold) -> None:
        if caller.peer.uid:
            raise UsageError("only root can keep a run beyond the host's retention")
        async with self._shared.retention.editing:
            entry = await self._find(caller, request.run)
            entry.on_hold = request.held
            run = self._runs.open.get(entry.id)
            await (run.save() if run else self._shared.spool.save(entry))
        self._shared.retention.reconsider()

    async def _order(self, caller: Channel, request: Order) -> None:
        entry = await self._find(caller, request.run)
        verb, value = request.action, request.value if request.action == "phase" else ""
        if run := self._runs.open.get(entry.id):
            if verb == "resume" and caller.peer.uid and run.frozen_by_host:
                raise UsageError("one of the host's rules froze it, so only root can resume it")
            await run.order(Order(verb, value))
            if verb in ("phase", "stop", "kill"):
                told = f"the phase {value} began" if value else f"told to {verb}"
                run.say(verb, told, uid=caller.peer.uid)
        elif entry.frozen and verb in ("resume", "stop", "kill"):  # it outlived its daemon
            if verb == "resume" and caller.peer.uid:
                raise UsageError("it would go on unrecorded, so only root can resume it")
            async with self._shared.retention.editing:
                if home := recovery.cgroup_of(entry):
                    if verb != "resume":
                        home.kill()
                    home.thaw()
                entry.frozen = False
                await self._shared.spool.save(entry)
            self._shared.retention.reconsider()
        elif verb not in ("stop", "kill"):
            raise UsageError(f"the run {entry.id} has ended")


async def _first(*steps: Awaitable[object], seconds: float | None = None) -> None:
    tasks = list(map(asyncio.ensure_future, steps))
    try:
        done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        with contextlib.suppress(ConnectionError):
            task.result()


async def _hung_up(caller: Channel) -> None:
    await async_channel.until_readable(caller.fileno())


def _shown(entry: SpoolEntry) -> dict[str, object]:
    user = str(entry.owner[0])
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(entry.owner[0]).pw_name
    state = "frozen" if entry.frozen and entry.state == "recording" else entry.state
    own = {"state": state, "user": user, "on_hold": entry.on_hold, "frozen": entry.frozen}
    own["shipped"] = entry.shipped or None
    return {name: getattr(entry, name) for name in _SHOWN} | own
