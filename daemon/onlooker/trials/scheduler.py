"""Makes a plan's attempts, several at once, and picks up where an earlier run left off.

Each attempt has a process of its own, which enters the result itself. So a scheduler that is
killed loses nothing, and only the attempts that die with it end as `interrupted`.
"""

import contextlib
import fcntl
import multiprocessing
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from onlooker.errors import HostError, UsageError
from onlooker.recorder.agent_user import acting_as, scratch_folder
from onlooker.recorder.kernel import requirements
from onlooker.text import counted, lossless, printable
from onlooker.toolprobe.drivers import DRIVERS
from onlooker.trials import pinned_files, report_wording
from onlooker.trials.attempt import ONLOOKER, Attempt, HostOptions, error_message, prepare_probe
from onlooker.trials.attempt_log import AttemptLog, AttemptResult
from onlooker.trials.plan import Slot, TrialsPlan
from onlooker.trials.stopping_rule import StoppingRule

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_ERRORS_IN_A_ROW = 3
_LEAD = 4
"""How many times `jobs` attempts may start past an open one, which could yet stop the plan."""


class Scheduler:
    def __init__(
        self, plan: TrialsPlan, host: HostOptions, jobs: int, say: Callable[[str], None]
    ) -> None:
        self._plan, self._host, self._jobs, self._say = plan, host, jobs, say
        self._rule = StoppingRule(plan)
        self._workers: dict[int, BaseProcess] = {}
        self._signals = self._errors = self._ended = 0
        self._began = time.monotonic()
        self._trouble: Exception | None = None

    def run(self, limit: int | None = None) -> AttemptLog:
        with _alone_in(self._host.folder):
            with acting_as(self._host.owner):
                self._log = log = AttemptLog(self._host.folder, self._plan)
                for number in log.unfinished:
                    log.finish(number, AttemptResult("interrupted", "it left no result"))
            self._rule.catch_up(log.results)
            if self._rule.done:
                return log
            _check_host(self._plan, self._host)
            last = min(len(self._plan.slots), len(log.started) + (limit or 1 << 30))
            with self._counting_signals():
                self._drive(last)
        if self._trouble:
            raise self._trouble
        return log

    def _drive(self, last: int) -> None:
        heard = 0
        while True:
            try:
                while len(self._log.started) < last and self._has_room():
                    self._start(self._plan.slots[len(self._log.started)])
            except (UsageError, OSError) as error:
                self._trouble = error
            if not self._workers:
                return
            if heard != self._signals:
                heard = self._signals
                self._answer_signal()
            wait([worker.sentinel for worker in self._workers.values()], 0.1)
            for number in [n for n, worker in self._workers.items() if not worker.is_alive()]:
                self._collect(number)

    def _has_room(self) -> bool:
        lead = len(self._log.started) - self._rule.unbroken
        too_far = self._plan.stop == "early" and lead >= _LEAD * self._jobs
        halted = self._signals or self._trouble or self._rule.done
        return len(self._workers) < self._jobs and not halted and not too_far

    def _start(self, slot: Slot) -> None:
        with acting_as(self._host.owner):
            pinned_files.check(self._host.folder, slot.task.pins | slot.client.pins)
            self._log.start(slot.number)
        worker = multiprocessing.get_context("fork").Process(target=self._work, args=(slot,))
        worker.start()
        self._workers[slot.number] = worker

    def _work(self, slot: Slot) -> None:
        os.setsid()  # out of reach of Ctrl-C, which lets running attempts finish
        attempt = Attempt(self._host, slot)
        signal.signal(signal.SIGTERM, attempt.cancel)
        if self._signals > 1:
            attempt.cancel()
        result = attempt.make()
        # If this fails, the scheduler meets the same cause and reports it.
        with contextlib.suppress(UsageError, OSError), acting_as(self._host.owner):
            self._log.finish(slot.number, result)

    def _collect(self, number: int) -> None:
        self._workers.pop(number).close()
        with acting_as(self._host.owner):
            self._log.refresh()
            if number not in self._log.results:
                self._log.finish(number, AttemptResult("interrupted", "it left no result"))
        result, slot = self._log.results[number], self._plan.slots[number - 1]
        self._rule.catch_up(self._log.results)
        self._ended += 1
        finished = len(self._log.started) - len(self._workers)
        left = (len(self._plan.slots) - finished) * (time.monotonic() - self._began) / self._ended
        ending = self._signals or self._rule.done
        self._say(
            report_wording.progress(self._plan, slot, result, finished, 0 if ending else left)
        )
        self._errors = self._errors + 1 if result.outcome == "error" else 0
        if self._errors == _ERRORS_IN_A_ROW:
            self._trouble = UsageError(
                f"paused after {_ERRORS_IN_A_ROW} attempts in a row ended in an error: {result.why}"
                "\nThey stay in the log. Remove the cause, and run again to go on."
            )

    def _answer_signal(self) -> None:
        running = counted(len(self._workers), "attempt")
        if self._signals == 1:
            self._say(
                f"Starting no more, and waiting for {running}. Interrupt again to end them:"
                " they then count as interrupted, and are not repeated."
            )
            return
        self._say(f"Ending {running}.")
        for worker in self._workers.values():
            worker.terminate()

    @contextlib.contextmanager
    def _counting_signals(self) -> Iterator[None]:
        def count(number: int, _: object) -> None:
            # A closing terminal may hang up twice, and nobody chose that.
            self._signals = self._signals or 1 if number == signal.SIGHUP else self._signals + 1

        heeded = [number for number in _STOPS if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, count) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """The attempts' processes inherit the lock, so it lasts until the last of them has ended."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"attempts are still running in {folder}: wait for them") from None
        yield
    finally:
        os.close(descriptor)


def _check_host(plan: TrialsPlan, host: HostOptions) -> None:
    """Find what would fail every attempt, before one is spent."""
    probes = [task for task in plan.tasks if task.probe]
    if probes and host.options:
        raise UsageError("the probe takes neither --user nor --socket")
    if probes and os.geteuid() != 0 and any(client.scripted for client in plan.clients):
        raise HostError("the scripted probe needs a network of its own: run this under sudo")
    for client in plan.clients:
        programs = client.command[:1] * (len(probes) < len(plan.tasks))
        if probes:
            programs.append(client.path or DRIVERS[str(client.client)].program)
        for program in programs:
            in_workspace = "/" in program and not os.path.isabs(program)
            if not in_workspace and not shutil.which(program, path=client.env.get("PATH")):
                raise UsageError(f"cannot find the program {program}, of the client {client.name}")
    with scratch_folder(host.owner, "trial-") as top:
        for number, task in enumerate(probes):
            if cause := _refusal(prepare_probe(task, plan.clients[0], Path(top, str(number))), top):
                raise UsageError(f"cannot prepare the task {task.name}: {cause}")
        if probes and (cause := _refusal([*ONLOOKER, "probe", "selftest"], top)):
            raise HostError(cause)
        names_daemon = "--socket" in host.options or os.environ.get("ONLOOKER_SOCKET")
        if os.geteuid() == 0 and not names_daemon:
            requirements.require()
            return
        nothing = ["--client", "none", "--out", f"{top}/bundle", *host.options, "--", "true"]
        if cause := _refusal([*ONLOOKER, "run", *nothing], top):
            advice = "\nAttempts cannot ask for a password: use the daemon, or run under sudo."
            raise HostError(cause + advice * (not names_daemon))


def _refusal(command: list[str], folder: Path) -> str | None:
    done = subprocess.run(
        command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, start_new_session=True
    )
    return printable(error_message(lossless(done.stderr)), 300) if done.returncode == 2 else None
