"""The control socket. A caller is known by its credentials, and sees only its own runs."""

import asyncio
import contextlib
import pwd
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from onlooker.errors import HostError, OnlookerError, UsageError
from onlooker.recorder import peer_credentials
from onlooker.recorder.channel import Channel, Message, complaint
from onlooker.recorder.recording import ORDERS
from onlooker.service import async_channel, containers, recovery, run_start
from onlooker.service.run_start import Task
from onlooker.service.shared_state import Host
from onlooker.service.spool import Entry
from onlooker.text import printable

_MAX_REQUEST = 24 << 20
_REQUEST_TIME = 30.0
_MOST_CONNECTIONS = 512
_MOST_BYTES = 64 << 20
"""Of the connections and the open requests of one user, other than root."""
_SHOWN = ("id", "bundle", "origin", "command", "started", "ended", "verdict", "error", "findings")

Handler = Callable[[Channel, dict[str, Any]], Awaitable[object]]


class Requests:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.tasks: set[asyncio.Task[Any]] = set()
        self._open: dict[int, dict[Channel, int]] = {}
        """For each user, the size of the request on each connection."""
        self._handlers: dict[str, Handler] = {
            "attach": self._attach,
            "ps": self._ps,
            "tail": self._tail,
            "wait": self._wait,
            "hold": self._hold,
            **{verb: partial(self._order, verb) for verb in ORDERS},
        }

    async def serve(self, listener: socket.socket) -> None:
        while True:
            try:
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # out of descriptors, perhaps
                await asyncio.sleep(0.1)
                continue
            self._keep(asyncio.create_task(self._answer(Channel(connection))))

    def _keep(self, task: "asyncio.Task[Any]") -> None:
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    async def _answer(self, caller: Channel) -> None:
        uid = caller.peer.uid
        (own := self._open.setdefault(uid, {}))[caller] = 0
        try:
            try:
                reply = await self._reply(caller)
            except (OnlookerError, OSError) as error:
                reply = complaint(error)
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
                reply = Message("refused", "the request is malformed, or from another release")
            if reply.verb in ("refused", "failed"):
                self._host.metrics.refusals.inc()
                who = {"uid": uid, "pid": caller.peer.pid}
                self._host.journal.say("refused", printable(reply.body, 400), **who)
            caller.socket.setblocking(False)
            with contextlib.suppress(OSError):
                async with asyncio.timeout(_REQUEST_TIME):
                    await async_channel.send(caller, *reply)
        finally:
            caller.close()
            del own[caller]
            if not own:
                del self._open[uid]

    async def _reply(self, caller: Channel) -> Message:
        own = self._open[caller.peer.uid]
        if caller.peer.uid and len(own) > _MOST_CONNECTIONS:
            raise HostError(f"you have {_MOST_CONNECTIONS} connections to the daemon already")

        def admit(size: int) -> None:
            if caller.peer.uid and sum(own.values()) + size > _MOST_BYTES:
                raise HostError(f"your open requests can have only {_MOST_BYTES >> 20} MiB in all")
            own[caller] = size

        try:
            async with asyncio.timeout(_REQUEST_TIME):
                verb, body = await async_channel.receive(caller, _MAX_REQUEST, admit)
        except TimeoutError:
            raise UsageError("no request came") from None
        if verb == "gone":
            return Message("gone")
        await asyncio.to_thread(peer_credentials.refuse_if_recorded, caller, self._host.probes)
        if verb == "oversized":
            raise UsageError(f"a request can have only {_MAX_REQUEST >> 20} MiB")
        if verb == "begin":
            return Message("sealed", await run_start.run_for(self._host, caller, body))
        return Message("done", await self._handlers[verb](caller, body))

    async def _find(self, caller: Channel, name: str) -> Entry:
        """Another's run is answered just as one that does not exist."""
        runs = self._host.runs
        run = runs.get(name) or next((r for r in runs.values() if r.entry.bundle == name), None)
        entry = run.entry if run else await self._host.spool.load(name)
        if entry is None or caller.peer.uid not in (0, entry.owner[0]):
            raise UsageError(f"you have no run {printable(name, 200)}")
        return entry

    async def _attach(self, caller: Channel, body: dict[str, Any]) -> str:
        host, peer, kind, name = self._host, caller.peer, body["kind"], body["target"]
        given = {key: body[key] for key in ("id", "client", "log", "nonces", "rules", "fail_on")}
        task = Task(workspace=body["workspace"] or "", **given)
        if not all(isinstance(text, str) for text in (task.workspace, task.log or "")):
            raise TypeError
        target: Path | int
        if kind == "pid":
            if not (name.isdecimal() and 0 < (target := int(name)) < 1 << 31):
                raise UsageError(f"{printable(name, 40)} is not a pid")
        elif kind in ("cgroup", "unit", "container"):
            files = host.config.container_files * (peer.uid == 0)
            target = await asyncio.to_thread(containers.cgroup_named, kind, name, files)
            if files:
                labels = await asyncio.to_thread(containers.labels_of, target, files)
                task = task.over(run_start.labelled(host.config, labels)[0])
        else:
            raise UsageError("attach to a pid, a cgroup, a unit or a container")
        if task.client not in (None, *host.config.clients):
            raise UsageError(f"the client must be one of {', '.join(host.config.clients)}")
        rights = peer_credentials.rights_of(caller)
        run, work = run_start.attach(host, target, task, rights, (peer.uid, peer.gid), "attach")
        self._keep(work)
        work.add_done_callback(lambda done: done.cancelled() or done.exception())
        await _first(run.started.wait(), run.ended.wait())
        if not run.started.is_set():
            await work
        return run.entry.id

    async def _ps(self, caller: Channel, body: dict[str, Any]) -> list[dict[str, object]]:
        stored = await self._host.spool.entries() if body["ended"] else []
        entries = {entry.id: entry for entry in stored}
        entries |= {name: run.entry for name, run in self._host.runs.items()}
        own = (entry for entry in entries.values() if caller.peer.uid in (0, entry.owner[0]))
        return [_shown(entry) for entry in sorted(own, key=lambda entry: entry.started)]

    async def _wait(self, caller: Channel, body: dict[str, Any]) -> tuple[str, str]:
        entry = await self._find(caller, body["run"])
        if run := self._host.runs.get(entry.id):
            await _first(run.ended.wait(), _hung_up(caller), seconds=body["timeout"])
            if not run.ended.is_set():
                raise UsageError(f"the run {entry.id} has not ended yet")
        if entry.error or not entry.verdict:
            raise UsageError(
                f"the run {entry.id} has no verdict: {entry.error or 'it never began'}"
            )
        return await self._host.spool.verdict(entry.id), entry.bundle

    async def _tail(self, caller: Channel, body: dict[str, Any]) -> None:
        if body["run"] is not None:
            name = (await self._find(caller, body["run"])).id
            await _first(self._tail_run(caller, name, body["follow"]), _hung_up(caller))
        elif body["follow"]:
            await _first(self._tail_all(caller), _hung_up(caller))

    async def _tail_run(self, caller: Channel, name: str, follow: bool) -> None:
        position = 0
        while True:
            more = run.logged if follow and (run := self._host.runs.get(name)) else None
            async for line, position in self._host.spool.lines(name, position):  # noqa: B007, B020
                await async_channel.send(caller, "line", line)
            if more is None:
                return
            await more.wait()

    async def _tail_all(self, caller: Channel) -> None:
        with self._host.journal.followed_by(caller.peer.uid) as lines:
            while True:
                await async_channel.send(caller, "line", await lines.get())

    async def _hold(self, caller: Channel, body: dict[str, Any]) -> None:
        if caller.peer.uid:
            raise UsageError("only root can keep a run beyond the host's retention")
        async with self._host.retention.editing:
            entry = await self._find(caller, body["run"])
            entry.on_hold = bool(body["held"])
            run = self._host.runs.get(entry.id)
            await (run.save() if run else self._host.spool.save(entry))
        self._host.retention.reconsider()

    async def _order(self, verb: str, caller: Channel, body: dict[str, Any]) -> None:
        entry = await self._find(caller, body["run"])
        value = body["value"] if verb == "phase" else ""
        if run := self._host.runs.get(entry.id):
            if verb == "resume" and caller.peer.uid and run.frozen_by_host:
                raise UsageError("one of the host's rules froze it, so only root can resume it")
            await run.order(verb, value)
            if verb in ("phase", "stop", "kill"):
                told = f"the phase {value} began" if value else f"told to {verb}"
                run.say(verb, told, uid=caller.peer.uid)
        elif entry.frozen and verb in ("resume", "stop", "kill"):  # it outlived its daemon
            if verb == "resume" and caller.peer.uid:
                raise UsageError("it would go on unrecorded, so only root can resume it")
            async with self._host.retention.editing:
                if home := recovery.cgroup_of(entry):
                    if verb != "resume":
                        home.kill()
                    home.thaw()
                entry.frozen = False
                await self._host.spool.save(entry)
            self._host.retention.reconsider()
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


def _shown(entry: Entry) -> dict[str, object]:
    user = str(entry.owner[0])
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(entry.owner[0]).pw_name
    state = "frozen" if entry.frozen and entry.state == "recording" else entry.state
    own = {"state": state, "user": user, "on_hold": entry.on_hold, "frozen": entry.frozen}
    own["shipped"] = entry.shipped or None
    return {name: getattr(entry, name) for name in _SHOWN} | own
