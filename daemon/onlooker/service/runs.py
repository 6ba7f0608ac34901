"""A run in the daemon. Its recording has a thread, and its judge a process, so that neither a
flood of events nor a slow rule holds up another run.
"""

import asyncio
import contextlib
import hashlib
import os
import shlex
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from onlooker.api.output_paths import checked_id
from onlooker.bundle import manifest
from onlooker.errors import HostError, UsageError
from onlooker.recorder.recording import Recording, RecordingHooks
from onlooker.redaction.secrets import Secrets
from onlooker.service.judge_supervisor import Hearing
from onlooker.service.log import Line
from onlooker.service.metrics import VERDICTS
from onlooker.service.shared_state import Host
from onlooker.service.ship_queue import pack_sealed
from onlooker.service.spare_rings import LULL
from onlooker.service.spool import Entry
from onlooker.text import counted, printable

Result = TypeVar("Result")

_MOST_FINDINGS = 1000
"""Of one run's findings, this many are logged, and then the first of each further rule."""
_VERDICT_FILE = "verification.json"


def admit(
    host: Host, run_id: str | None, owner: tuple[int, int], origin: str, hearing: dict[str, Any]
) -> "ActiveRun":
    """A new run, if there is room for one."""
    name, config = checked_id(run_id), host.config
    if host.is_leaving:
        raise HostError("the daemon is stopping")
    if name in host.runs or host.spool.is_taken(name):
        raise UsageError(f"there is already a run {name}")
    if len(host.runs) >= config.max_runs:
        raise HostError(f"the daemon has {config.max_runs} runs open, which is its `max_runs`")
    own = sum(run.entry.owner[0] == owner[0] for run in host.runs.values())
    if owner[0] and own >= config.max_runs_per_user:
        raise HostError(f"you have {counted(own, 'run')} open, which is `max_runs_per_user`")
    if host.spool.is_full():
        raise HostError(f"the disk of the spool {host.spool.path} is full")
    return ActiveRun(host, Entry(name, str(host.spool.path / name), owner, origin, hearing))


class ActiveRun:
    def __init__(self, host: Host, entry: Entry) -> None:
        self._host, self.entry = host, entry
        self._loop = asyncio.get_running_loop()
        self.hearing = Hearing(host, entry.hearing, self._heed)
        self.recording: Recording | None = None
        self.started, self.ended, self.logged = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.frozen_by_host = False
        self._announced = set(entry.announced)
        self._rules_logged: set[str] = set()
        self._unsaved: list[Line] = []
        self._saving = asyncio.Lock()
        self._chores: set[asyncio.Task[None]] = set()
        self._counted = {"events": 0.0, "bytes": 0.0, "lost": 0.0, "freeze_time": 0.0}
        host.runs[entry.id] = self

    async def conduct(self, work: Callable[[RecordingHooks], Result]) -> Result:
        """Do the recording in a thread. A run that never started leaves nothing behind."""
        done: asyncio.Future[Result] = self._loop.create_future()

        def in_thread() -> None:
            try:
                self._loop.call_soon_threadsafe(done.set_result, work(self._hooks()))
            except Exception as error:
                self._loop.call_soon_threadsafe(done.set_exception, error)

        try:
            threading.Thread(target=in_thread, name=self.entry.id, daemon=True).start()
            return await done
        except Exception as error:
            if self.started.is_set() and not self.entry.verdict:
                await self.conclude({"error": f"its recording failed: {error}"})
            raise
        finally:
            await self.close()

    async def conclude(self, outcome: dict[str, str], folder: int | None = None) -> None:
        """`folder` is the bundle, if it is still root's."""
        entry, verdict = self.entry, outcome.get("verdict")
        self.account()
        entry.verdict = verdict if verdict in VERDICTS else "inconclusive"
        if verdict:
            with contextlib.suppress(OSError):
                await self._host.spool.save_verdict(entry.id, outcome["text"])
            if folder is not None:
                await asyncio.to_thread(_leave_verdict, folder, outcome["text"])
        entry.error = outcome.get("error")
        self._host.metrics.runs.labels(entry.verdict).inc()
        told = f"{entry.verdict}, with {counted(entry.findings, 'finding')}"
        self.say("verdict", entry.error or told, verdict=entry.verdict)

    async def pack(self, folder: int) -> None:
        """`folder` is the bundle, sealed and still root's."""
        if self._host.config.ship:
            size = await asyncio.to_thread(pack_sealed, self._host, self.entry, folder)
            self.entry.parcel_size = size

    async def close(self) -> None:
        entry, host = self.entry, self._host
        self.hearing.close()
        entry.size = entry.size or self.size
        self.recording = None
        while self._chores:
            await asyncio.wait(self._chores)
        async with host.retention.editing:
            if entry.verdict:
                entry.state, entry.ended = "ended", time.time()
                entry.hearing, entry.announced = {}, []
                await self.save()
                host.retention.add(entry)
                if host.config.ship:
                    host.shipping.expect([entry])
            else:
                await host.spool.remove(entry)
            del host.runs[entry.id]
            host.has_garbage = True
        self.ended.set()
        self.logged.set()

    async def order(self, verb: str, value: str) -> None:
        if self.recording is None:
            raise UsageError(f"the run {self.entry.id} is not being recorded")
        await asyncio.wrap_future(self.recording.order(verb, value))

    async def save(self) -> None:
        async with self._saving:
            lines, self._unsaved = self._unsaved, []
            with contextlib.suppress(OSError):  # a full disk must not end the run
                await self._host.spool.save(self.entry)
                if lines:
                    await self._host.spool.append(self.entry.id, lines)
        self.logged.set()
        self.logged = asyncio.Event()

    def say(self, event: str, message: str, **details: object) -> None:
        entry = self.entry
        named = {"run": entry.id, "bundle": entry.bundle, **details}
        self._unsaved.append(self._host.journal.say(event, message, entry.owner[0], **named))
        if len(self._unsaved) == 1:
            self._chores.add(chore := asyncio.create_task(self.save()))
            chore.add_done_callback(self._chores.discard)

    def account(self) -> None:
        """Add to the counters what the recording has done since the last time."""
        if recording := self.recording:
            self._count("bytes", recording.drained)
            self._count("lost", recording.lost)
            self._count("freeze_time", recording.guard.freezes[1])

    @property
    def size(self) -> int:
        return self.recording.size if self.recording and self._host.spool.holds(self.entry) else 0

    @property
    def ring_fill(self) -> float:
        return self.recording.tap.fill() if self.recording else 0.0

    @property
    def lag(self) -> float:
        since = self.recording.grown_at if self.recording else 0.0
        return time.monotonic() - since if since else 0.0

    def _count(self, name: str, total: float) -> None:
        if total > self._counted[name]:
            getattr(self._host.metrics, name).inc(total - self._counted[name])
            self._counted[name] = total

    def _hooks(self) -> RecordingHooks:
        """Each of these is called in the recording's thread."""
        soon = self._loop.call_soon_threadsafe

        def awaiting(step: Coroutine[None, None, None]) -> None:
            asyncio.run_coroutine_threadsafe(step, self._loop).result()

        def lend(name: str, descriptor: int) -> None:
            if name == manifest.FILE_NAME:
                text = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
                self.entry.manifest = hashlib.sha256(text).hexdigest()
            soon(self.hearing.lend, name, os.dup(descriptor))

        return RecordingHooks(
            lend=lend,
            on_open=lambda recording: awaiting(self._opened(recording)),
            on_start=lambda: awaiting(self._began()),
            on_hold=lambda held: awaiting(self._held(held)),
            on_seal=lambda: awaiting(self._sealed()),
            run={"id": self.entry.id, "bundle": self.entry.bundle},
        )

    async def _opened(self, recording: Recording) -> None:
        entry, home, self.recording = self.entry, recording.cgroup, recording
        shown = Secrets().words(list(map(str, recording.assignment.argv[:40])))
        entry.command = entry.command or printable(shlex.join(shown), 400)
        entry.cgroup = (str(home.path), home.id, home.nonce) if home else None
        entry.paused = recording.tap.state.first_pid * recording.tap.state.paused
        await self.save()

    async def _began(self) -> None:
        self.entry.state, self.entry.paused = "recording", 0
        self.say("started", self.entry.command, origin=self.entry.origin, uid=self.entry.owner[0])
        self.started.set()
        self.hearing.seat()
        restock = (None, self._host.taps.restock, self._host.config.ring_size)
        self._loop.call_later(LULL, self._loop.run_in_executor, *restock)
        if self._host.is_leaving and self.recording:
            self.recording.order("abandon", "the daemon was stopped")

    async def _held(self, held: bool) -> None:
        self.entry.frozen = held
        self.frozen_by_host &= held
        self.say(*(("frozen", "frozen, until resume or stop") if held else ("resumed", "resumed")))
        await self.save()

    async def _sealed(self) -> None:
        assert self.recording
        self.entry.state = "judging"
        outcome, _ = await asyncio.gather(self.hearing.outcome(), self.pack(self.recording.bundle))
        await self.conclude(outcome, self.recording.bundle)

    def _heed(self, verb: str, body: Any) -> None:
        if verb == "progress":
            self._count("events", body["events"])
            if self.recording:
                self.recording.judged_until(body["read_at"])
        elif verb == "rules":
            self._host.metrics.expect(body, of_a_run=True)
        elif verb == "trouble":
            self._host.metrics.judge_failures.inc()
            self.say("trouble", f"its judge failed: {printable(body, 400)}")
        elif verb == "withdrawn":
            del body["key"]
            self.say("withdrawn", **body)
        elif verb == "finding" and (key := body.pop("key")) not in self._announced:
            self._announced.add(key)
            self._found(key, body)

    def _found(self, key: str, finding: dict[str, Any]) -> None:
        if self.recording and finding["live"] and finding["response"] in ("freeze", "kill"):
            self.frozen_by_host |= finding["rule"] in self._host.config.enforced
            with contextlib.suppress(UsageError):
                self.recording.order(finding["response"], finding["rule"])
        self._host.metrics.violation(finding["rule"], finding["severity"])
        self.entry.findings += 1
        if self.entry.findings <= _MOST_FINDINGS or finding["rule"] not in self._rules_logged:
            self._rules_logged.add(finding["rule"])
            self.entry.announced.append(key)
            self.say("finding", **finding)


def _leave_verdict(folder: int, text: str) -> None:
    with contextlib.suppress(OSError):
        file = os.open(_VERDICT_FILE, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with open(file, "w", encoding="utf-8") as stream:
            stream.write(text)
