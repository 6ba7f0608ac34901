"""The runs in the daemon. Each recording has a thread, and each judge a process, so that neither a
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
from functools import partial
from typing import Any, Self

from msgspec.structs import asdict
from prometheus_client import Counter

from onlooker.api import daemon_messages
from onlooker.api.daemon_messages import FindingReport, VerdictReply
from onlooker.api.output_paths import checked_id
from onlooker.bundle import manifest
from onlooker.errors import HostError, UsageError
from onlooker.recorder import lifecycle
from onlooker.recorder.kernel.probes import Tap
from onlooker.recorder.messages import Order, RunRules, Started
from onlooker.recorder.recording import Recording, RecordingHooks, Requester, RunContext
from onlooker.redaction.secrets import Secrets
from onlooker.service.judge_supervisor import JudgeReport, JudgeSupervisor
from onlooker.service.log import LogFields
from onlooker.service.messages import ForkDiskReader
from onlooker.service.metrics import VERDICTS
from onlooker.service.shared_state import BackgroundTasks, Resources
from onlooker.service.ship_queue import ShipQueue
from onlooker.service.spare_rings import RESTOCK_DELAY
from onlooker.service.spool import SpoolEntry
from onlooker.text import counted, printable
from onlooker.verdict import SEVERITIES

STOPPING = "the daemon was stopped"
_MAX_RULES_SIZE = 4 << 20
_MOST_FINDINGS = 1000
"""Of one run's findings, this many are logged, and then the first of each further rule."""
_VERDICT_FILE = "verification.json"


class RunTable:
    def __init__(self, shared: Resources) -> None:
        self.shared, self.ship_queue = shared, ShipQueue(shared)
        self.open: dict[str, ActiveRun] = {}
        self.is_stopping = False
        self.has_garbage = False
        """A run that has ended holds its buffers in cycles, which an idle Python never collects."""

    @property
    def open_size(self) -> int:
        spool = self.shared.spool
        return sum(
            r.recording.size for r in self.open.values() if r.recording and spool.holds(r.entry)
        )

    def is_taken(self, run_id: str) -> bool:
        return run_id in self.open or self.shared.spool.is_taken(run_id)

    def admit(
        self, run_id: str | None, owner: tuple[int, int], origin: str, own: RunRules
    ) -> "ActiveRun":
        """A new run, if there is room for one."""
        name, config, spool = checked_id(run_id), self.shared.config, self.shared.spool
        if own.fail_on not in (None, *SEVERITIES):
            raise UsageError(
                f"--fail-on must be one of {', '.join(SEVERITIES)}, not {own.fail_on!r}"
            )
        if sum(len(part) for file in own.rules for part in file) > _MAX_RULES_SIZE:
            raise UsageError(f"a run's own rules can have only {_MAX_RULES_SIZE >> 20} MiB")
        if self.is_stopping:
            raise HostError("the daemon is stopping")
        if self.is_taken(name):
            raise UsageError(f"there is already a run {name}")
        if len(self.open) >= config.max_runs:
            raise HostError(f"the daemon has {config.max_runs} runs open, which is its `max_runs`")
        count = sum(run.entry.owner[0] == owner[0] for run in self.open.values())
        if owner[0] and count >= config.max_runs_per_user:
            raise HostError(f"you have {counted(count, 'run')} open, which is `max_runs_per_user`")
        if spool.is_full():
            raise HostError(f"the disk of the spool {spool.path} is full")
        return ActiveRun(self, SpoolEntry(name, str(spool.path / name), owner, origin, own))

    def refresh_metrics(self) -> None:
        shared, runs, metrics = self.shared, self.open.values(), self.shared.metrics
        for run in runs:
            run.account()
        recordings, now = [run.recording for run in runs if run.recording], time.monotonic()
        metrics.open.set(len(runs))
        metrics.frozen.set(sum(run.entry.frozen for run in runs))
        metrics.ring_fill.set(max((each.tap.fill() for each in recordings), default=0))
        metrics.lag.set(now - min((each.grown_at or now for each in recordings), default=now))
        metrics.spool_size.set(shared.retention.size + self.open_size)
        metrics.spool_limit.set(shared.config.retention.max_size)
        metrics.dropped.set(shared.log.dropped)
        owed, now = self.ship_queue.owed.values() if shared.config.ship else (), time.time()
        metrics.unshipped.set(len(owed))
        metrics.ship_lag.set(max(now - min(owed, default=now), 0))
        disk = shared.spool.disk()
        metrics.spool_free.set(disk.f_bavail * disk.f_frsize)
        metrics.spool_disk.set(disk.f_blocks * disk.f_frsize)


class ActiveRun:
    """It is in the table until its `async with` is left. One that never began leaves nothing."""

    def __init__(self, table: RunTable, entry: SpoolEntry) -> None:
        self._table, self._shared, self.entry = table, table.shared, entry
        self._loop = asyncio.get_running_loop()
        self.judge = JudgeSupervisor(table.shared.forkserver, entry.rules, self._on_report)
        self.recording: Recording | None = None
        self.started, self.ended, self.logged = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.frozen_by_host = False
        self._announced = set(entry.announced)
        self._rules_logged: set[str] = set()
        self._unsaved: list[LogFields] = []
        self._saving, self._saves = asyncio.Lock(), BackgroundTasks()
        self._counted: dict[Counter, float] = {}
        table.open[entry.id] = self

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        entry, shared = self.entry, self._shared
        if isinstance(error, Exception) and self.started.is_set() and not entry.verdict:
            self.conclude(f"its recording failed: {error}")
        self.judge.close()
        if self.recording and shared.spool.holds(entry):
            entry.size = self.recording.size
        self.recording = None
        while self._saves:
            await asyncio.wait(self._saves)
        async with shared.retention.editing:
            if entry.verdict:
                entry.state, entry.ended = "ended", time.time()
                entry.rules, entry.announced = RunRules(), []
                await self.save()
                shared.retention.add(entry)
                self._table.ship_queue.expect([entry])
            else:
                await shared.spool.remove(entry)
            del self._table.open[entry.id]
            self._table.has_garbage = True
        self.ended.set()
        self.logged.set()

    async def record(
        self,
        target: Callable[[RunContext], lifecycle.Target],
        requester: Requester,
        ring: Tap | int,
        folder: int | None = None,
    ) -> str | None:
        """`ring` is one in use, or the size of a new one. Without a `folder`, the spool has one."""
        shared, done = self._shared, self._loop.create_future()
        reader = partial(shared.forkserver.fork, ForkDiskReader)
        started = Started(self.entry.id, self.entry.bundle)

        def in_thread() -> None:
            try:
                with contextlib.ExitStack() as held:
                    if (bundle := folder) is None:
                        held.callback(os.close, bundle := shared.spool.new_bundle(self.entry.id))
                    if isinstance(tap := ring, int):
                        tap = held.enter_context(contextlib.closing(shared.rings.take(tap)))
                    hooks = self._hooks()
                    context = RunContext(
                        shared.probes, tap, bundle, requester, hooks, reader, started
                    )
                    head = lifecycle.record(target(context))
                self._loop.call_soon_threadsafe(done.set_result, head)
            except Exception as error:
                self._loop.call_soon_threadsafe(done.set_exception, error)

        threading.Thread(target=in_thread, name=self.entry.id, daemon=True).start()
        head: str | None = await done
        return head

    async def judge_sealed(self, folder: int | None) -> None:
        """`folder` is the bundle, if it is still root's."""
        entry = self.entry
        entry.state = "judging"
        copying = asyncio.to_thread(self._table.ship_queue.copy_sealed, entry, folder)
        outcome, entry.outgoing_size = await asyncio.gather(self.judge.outcome(), copying)
        if isinstance(outcome, VerdictReply):
            with contextlib.suppress(OSError):
                await self._shared.spool.save_verdict(entry.id, outcome.text)
            if folder is not None:
                await asyncio.to_thread(_leave_verdict, folder, outcome.text)
        self.conclude(outcome)

    def conclude(self, outcome: VerdictReply | str) -> None:
        """With the verdict, or why there is none."""
        entry = self.entry
        self.account()
        verdict, entry.error = (
            (None, outcome) if isinstance(outcome, str) else (outcome.verdict, None)
        )
        entry.verdict = verdict if verdict in VERDICTS else "inconclusive"
        self._shared.metrics.runs.labels(entry.verdict).inc()
        told = f"{entry.verdict}, with {counted(entry.findings, 'finding')}"
        self.say("verdict", entry.error or told, verdict=entry.verdict)

    async def order(self, order: Order) -> None:
        if self.recording is None:
            raise UsageError(f"the run {self.entry.id} is not being recorded")
        await asyncio.wrap_future(self.recording.order(order))

    async def save(self) -> None:
        async with self._saving:
            lines, self._unsaved = self._unsaved, []
            with contextlib.suppress(OSError):  # a full disk must not end the run
                await self._shared.spool.save(self.entry)
                if lines:
                    await self._shared.spool.append(self.entry.id, lines)
        self.logged.set()
        self.logged = asyncio.Event()

    def say(self, event: str, message: str, **details: object) -> None:
        entry = self.entry
        named = {"run": entry.id, "bundle": entry.bundle, **details}
        self._unsaved.append(self._shared.log.say(event, message, entry.owner[0], **named))
        if len(self._unsaved) == 1:
            self._saves.start(self.save())

    def account(self) -> None:
        """Add to the counters what the recording has done since the last time."""
        if recording := self.recording:
            metrics = self._shared.metrics
            self._count(metrics.bytes, recording.drained)
            self._count(metrics.lost, recording.lost)
            self._count(metrics.freeze_time, recording.guardian.freezes[1])

    def _count(self, counter: Counter, total: float) -> None:
        if total > (before := self._counted.get(counter, 0)):
            counter.inc(total - before)
            self._counted[counter] = total

    def _hooks(self) -> RecordingHooks:
        def awaiting(step: Coroutine[None, None, None]) -> None:
            asyncio.run_coroutine_threadsafe(step, self._loop).result()

        def share(name: str, descriptor: int) -> None:
            if name == manifest.FILE_NAME:
                text = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
                self.entry.manifest = hashlib.sha256(text).hexdigest()
            self._loop.call_soon_threadsafe(self.judge.share, name, os.dup(descriptor))

        return RecordingHooks(
            share,
            on_open=lambda recording: awaiting(self._on_open(recording)),
            on_start=lambda: awaiting(self._on_start()),
            on_hold=lambda held: awaiting(self._on_hold(held)),
            on_seal=lambda bundle: awaiting(self.judge_sealed(bundle)),
        )

    async def _on_open(self, recording: Recording) -> None:
        entry, cgroup, self.recording = self.entry, recording.cgroup, recording
        shown = Secrets().words(recording.spec.assignment.argv[:40])
        entry.command = entry.command or printable(shlex.join(shown), 400)
        entry.cgroup = (str(cgroup.path), cgroup.id, cgroup.nonce) if cgroup else None
        entry.paused = recording.tap.state.first_pid * recording.tap.state.paused
        await self.save()

    async def _on_start(self) -> None:
        self.entry.state, self.entry.paused = "recording", 0
        self.say("started", self.entry.command, origin=self.entry.origin, uid=self.entry.owner[0])
        self.started.set()
        self.judge.restart()
        restock = (None, self._shared.rings.restock, self._shared.config.ring_size)
        self._loop.call_later(RESTOCK_DELAY, self._loop.run_in_executor, *restock)
        if self._table.is_stopping and self.recording:
            self.recording.abandon(STOPPING)

    async def _on_hold(self, held: bool) -> None:
        self.entry.frozen = held
        self.frozen_by_host &= held
        self.say(*(("frozen", "frozen, until resume or stop") if held else ("resumed", "resumed")))
        await self.save()

    def _on_report(self, report: JudgeReport) -> None:
        metrics = self._shared.metrics
        match report:
            case daemon_messages.JudgeProgress(events, read_at):
                self._count(metrics.events, events)
                if self.recording:
                    self.recording.judged_until(read_at)
            case daemon_messages.RulesLoaded(rules):
                metrics.expect(rules, of_a_run=True)
            case daemon_messages.JudgeTrouble(cause):
                metrics.judge_failures.inc()
                self.say("trouble", f"its judge failed: {printable(cause, 400)}")
            case FindingReport(state="withdrawn"):
                self._log_finding("withdrawn", report)
            case FindingReport() if report.key not in self._announced:
                self._announced.add(report.key)
                self._on_finding(report)

    def _on_finding(self, finding: FindingReport) -> None:
        if self.recording and finding.state == "live" and finding.response in ("freeze", "kill"):
            self.frozen_by_host |= finding.rule in self._shared.config.enforced
            with contextlib.suppress(UsageError):
                self.recording.order(finding.order())
        self._shared.metrics.violation(finding.rule, finding.severity)
        self.entry.findings += 1
        if self.entry.findings <= _MOST_FINDINGS or finding.rule not in self._rules_logged:
            self._rules_logged.add(finding.rule)
            self.entry.announced.append(finding.key)
            self._log_finding("finding", finding, live=finding.state == "live")

    def _log_finding(self, event: str, finding: FindingReport, **more: Any) -> None:
        fields = {k: v for k, v in asdict(finding).items() if k not in ("key", "state")}
        self.say(event, **fields, **more)


def _leave_verdict(folder: int, text: str) -> None:
    with contextlib.suppress(OSError):
        file = os.open(_VERDICT_FILE, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
        with open(file, "w", encoding="utf-8") as stream:
            stream.write(text)
