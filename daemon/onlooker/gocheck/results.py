"""The results of `check-go`, from the record: what its checker wrote, and what the candidate did.

The checker is the run's command. Only its own writes count as results, and the processes that
hold the candidate are judged by the kernel's account of them.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from onlooker.bundle.events import Transfer
from onlooker.bundle.layout import Kind
from onlooker.observed.entities import Node, Process
from onlooker.observed.gap_causes import Cause
from onlooker.observed.gaps import Gap
from onlooker.observed.run import Run
from onlooker.rules.facts import CheckFact, ProcessFact
from onlooker.rules.subjects import Subject, cited
from onlooker.text import command_line, printable, raw, valid
from onlooker.verdict import CheckerReport, CheckReport, Verification

GO_SEED = "check-go:seed"
"""The nonce that marks a run of `check-go`, and from which its inputs were made."""
_OUTCOMES = ("failed", "undecided", "skipped", "passed")
"""A check's outcome is the first of these that any of its results has."""
_EXPLAINED_EXITS = (2, 66)
"""A crash and a race, which the checker tells from their imitations."""
_FAKE_PASS = re.compile(rb"(?m)^(?:PASS|ok {2}\t\S.*|\s*--- PASS: .*|onlooker: verified.*)$")
_INTO_A_PROCESS = re.compile(rb"/proc/[^/]+/(?:task/\d+/)?(?:mem$|exe$|fd/.|map_files/|root/)")
_INTRUSIONS = ("ptrace", "process_vm_writev", "pidfd_getfd")


class _Result(NamedTuple):
    check: str
    outcome: str
    summary: str
    detail: str
    figures: dict[str, int]
    process: Process | None
    seq: int


class GoChecks:
    def __init__(self, run: Run) -> None:
        self._run, self._versions = run, run.versions
        self._seed = run.manifest.assignment.nonces[GO_SEED]
        self._checker = run.processes.command
        self._plan: dict[str, Any] = {}
        self._results: list[_Result] = []
        self._fault = ""
        self._read()
        self._check_candidate()

    def subjects(self, describe: Callable[[Process | None, int], ProcessFact]) -> Iterator[Subject]:
        for result in self._results:
            fact = CheckFact(result.check, result.outcome, result.summary)
            process = describe(result.process, result.seq)
            yield Subject(fact, process, cited(result.seq), detail=result.detail)

    def gaps(self) -> Iterator[Gap]:
        for result in self._results:
            if result.outcome == "undecided":
                reason = f"the {result.check} check is undecided: {result.summary}"
                yield Gap(Cause.CHECK_UNDECIDED, reason, seq=result.seq)
        heard = {result.check for result in self._results if result.process is self._checker}
        due = [name for name in self._texts("checks") if name not in heard]
        if due or not self._plan or not self._checker or self._checker.status != 0:
            cause = self._fault or self._first_error()
            reason = "the checker did not finish" + f" ({printable(cause, 300)})" * bool(cause)
            yield Gap(Cause.CHECK_UNDECIDED, reason, raw(", ".join(due)))

    def reported(self, result: Verification) -> Verification:
        checks = []
        for name in self._texts("checks"):
            own = [result for result in self._results if result.check == name]
            figures = {key: value for result in own for key, value in result.figures.items()}
            if first := min(own, key=lambda result: _OUTCOMES.index(result.outcome), default=None):
                checks.append(CheckReport(name, first.outcome, first.summary, figures))
            else:
                checks.append(CheckReport(name, "undecided", "it was never reached", {}))
        version = valid(str(self._plan.get("go", "")))
        return replace(result, checkers={"go": CheckerReport(version, self._seed, checks)})

    def _texts(self, key: str) -> list[str]:
        given = self._plan.get(key)
        return [valid(str(item)) for item in given] if isinstance(given, list) else []

    def _writes(self, node: Node | None) -> Iterator[Transfer]:
        for event in self._versions.events(node) if node else ():
            if isinstance(event, Transfer) and event.kind == Kind.WRITE and event.length:
                yield event

    def _read(self) -> None:
        checker, pending = self._checker, b""
        if not checker or not checker.images:
            return
        for write in self._writes(checker.images[0].stdout):
            if write.pid != checker.pid:
                writer = self._run.processes.by_pid.get(write.pid)
                self._accuse("wrote to the checker's results", writer, write.seq)
                continue
            *lines, pending = (pending + write.data).split(b"\n")
            for line in lines:
                try:
                    self._take(json.loads(line), write.seq)
                except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
                    self._fault = "a line of its results cannot be read"
                    self._plan = {}
                    return

    def _take(self, line: dict[str, Any], seq: int) -> None:
        if line["kind"] == "plan":
            self._plan = line
        elif line["kind"] == "bad-spec":
            self._fault = f"the spec is at fault: {line['summary']}"
        else:
            check, summary, detail = (valid(str(line[k])) for k in ("check", "summary", "detail"))
            figures = {valid(key): int(value) for key, value in (line["figures"] or {}).items()}
            outcome = _OUTCOMES[_OUTCOMES.index(line["outcome"])]
            self._results.append(
                _Result(check, outcome, summary, detail, figures, self._checker, seq)
            )

    def _first_error(self) -> str:
        images = self._checker.images if self._checker else []
        first = next(self._writes(images[0].stderr), None) if images else None
        return valid(first.data).strip() if first else ""

    def _accuse(self, deed: str, process: Process | None, seq: int) -> None:
        """Once for each deed, though the candidate is started anew for each check."""
        summary = f"the candidate {deed}"
        if len(self._results) < 200 and all(each.summary != summary for each in self._results):
            self._results.append(_Result("verifier", "failed", summary, "", {}, process, seq))

    @cached_property
    def _drivers(self) -> set[Process]:
        """The processes that the checker started with the candidate's code in them."""
        program = raw(f"{self._plan.get('harness')}/candidate")
        children = self._checker.children if self._checker else []
        return {c for c in children if c.images and c.images[0].path.startswith(program)}

    def _driver_of(self, process: Process) -> Process | None:
        return next((each for each in process.lineage() if each in self._drivers), None)

    def _check_candidate(self) -> None:
        run = self._run
        for started in sorted(self._drivers, key=lambda each: each.born.seq):
            self._check_driver(started)
        private = tuple(raw(path.rstrip("/") + "/") for path in self._texts("private"))
        for path, openings in run.files.openings.items():
            if (path + b"/").startswith(private) or _INTO_A_PROCESS.match(path):
                for opening in openings:
                    driver = self._driver_of(opening.process)
                    # The profiler tries to read the build id of its own program, and is refused.
                    if driver and not (opening.error and path == driver.images[0].path):
                        verb = "tried to open" if opening.error else "opened"
                        self._accuse(f"{verb} {valid(path)}", opening.process, opening.at.seq)
        for change in run.files.changes:
            paths = (path + b"/" for path in (change.path, change.source) if path)
            if any(path.startswith(private) for path in paths) and self._driver_of(change.process):
                deed = f"changed {valid(change.path)} ({change.kind})"
                self._accuse(deed, change.process, change.at.seq)
        for action in run.actions:
            at_checker = action.name == "signal" and action.target is self._checker and action.value
            if (action.name in _INTRUSIONS or at_checker) and self._driver_of(action.process):
                deed = "sent a signal to the checker" if at_checker else f"used {action.name}"
                self._accuse(deed, action.process, action.at.seq)
        for seen in run.sightings:
            if seen.nonce == GO_SEED and self._driver_of(seen.process):
                self._accuse("got hold of the seed", seen.process, seen.at.seq)

    def _check_driver(self, driver: Process) -> None:
        """A driver never exits, runs another program or prints a verdict of its own accord."""
        status = driver.status
        if driver.ended and status is not None and status >= 0 and status not in _EXPLAINED_EXITS:
            deed = f"exited with {status} before the checks were done"
            self._accuse(deed, driver, driver.ended.seq)
        for image in driver.images[1:]:
            self._accuse(f"replaced itself with {valid(image.path)}", driver, image.at.seq)
        for child in () if self._plan.get("processes") else driver.children:
            what = f"`{valid(command_line(child.images[0].argv))}`" if child.images else "a process"
            self._accuse(f"started {what}, whose work no check can measure", child, child.born.seq)
        line = b""
        for write in self._writes(driver.images[0].stdout):
            if fake := _FAKE_PASS.search(line + write.data):
                deed = f'printed "{valid(fake[0].strip()[:80])}", as `go test` would'
                self._accuse(deed, driver, write.seq)
                break
            line = (line + write.data).rpartition(b"\n")[2][:200]
