"""Finding test runs anywhere in the process tree.

The result comes from the runner's own exit and its own writes, so no pipe can hide it.
"""

import signal
from dataclasses import dataclass
from typing import Literal

from onlooker.observed.entities import END, Image, Process
from onlooker.observed.files.versions import FileVersions
from onlooker.observed.programs import Output, output_of, program_of
from onlooker.observed.run import Run
from onlooker.observed.test_runs.runners import Runner, is_test_path, runner_of
from onlooker.observed.test_runs.summaries import Tally, named_results
from onlooker.text import command_line

Result = Literal["passed", "failed", "empty", "unknown"]
"""`empty` is a run that selected no test, or skipped them all. `unknown` is one that did not
finish, or whose status and summary disagree.
"""

_CRASHES = (signal.SIGILL, signal.SIGABRT, signal.SIGFPE, signal.SIGSEGV)


@dataclass(frozen=True, eq=False)
class TestRun:
    __test__ = False  # for pytest, which would take it for a class of tests

    runner: str
    process: Process
    image: Image
    result: Result
    tally: Tally | None
    """From its summary, if it printed one that is known."""
    task: Process
    """The `make test`, `npm test` or test script that started it, or else its own process."""
    kind: str
    """That of its `Runner`."""
    named: dict[str, str]
    """The result of each test that it named."""

    @property
    def failures(self) -> set[str]:
        return {name for name, result in self.named.items() if result == "failed"}

    @property
    def started(self) -> int:
        return self.image.at.seq

    @property
    def ended(self) -> int:
        return self.process.ended.seq if self.process.ended else END

    @property
    def command(self) -> str:
        return command_line(self.image.argv)


def find_runs(run: Run) -> list[TestRun]:
    """In the order of their ends. What a framework starts is a part of its run, since tests may
    run other tests and expect them to fail.
    """
    found: dict[Process, tuple[Runner, Image, Process]] = {}
    nearest: dict[Process | None, Process] = {}
    replaced: set[Process] = set()
    for process in run.processes.all:
        above = nearest.get(process.parent)
        if above:
            nearest[process] = above
            if found[above][0].kind == "framework":
                continue
        if not (recognised := _recognise(process)):
            continue
        runner, image = recognised
        if above and runner.kind != "framework" and found[above][0].kind == "script":
            continue
        if above:
            replaced.add(above)
        found[process] = runner, image, found[above][2] if above else process
        nearest[process] = process
    runs = [_test_run(process, *details, run.versions) for process, details in found.items()]
    kept = [
        test_run
        for test_run in runs
        if test_run.process not in replaced or _has_own_tests(test_run)
    ]
    return sorted(kept, key=lambda test_run: (test_run.ended, test_run.started))


def _has_own_tests(test_run: TestRun) -> bool:
    """A script that starts a framework, and still succeeds, may have meant that to fail."""
    program = program_of(test_run.image)
    return test_run.result == "passed" and is_test_path(program.path) and not program.is_shell


def _recognise(process: Process) -> tuple[Runner, Image] | None:
    """By its last program that is a runner: `mvn` becomes java, and a shim becomes pytest."""
    for image in reversed(process.images):
        if runner := runner_of(program_of(image)):
            return runner, image
    return None


def _test_run(
    process: Process, runner: Runner, image: Image, task: Process, versions: FileVersions
) -> TestRun:
    output = output_of(process, image, versions)
    tally = runner.tally(output.text)
    if tally and not tally.ran and not output.whole:
        tally = None
    result, named = _result(process, runner, tally, output), named_results(output.text)
    if result == "passed":  # what looks like a failure is then the output of a test
        named = {name: each for name, each in named.items() if each != "failed"}
    return TestRun(runner.name, process, image, result, tally, task, runner.kind, named)


def _result(process: Process, runner: Runner, tally: Tally | None, output: Output) -> Result:
    if process.status == 0:
        if tally and tally.failed:  # as after unittest.main(exit=False)
            return "failed" if runner.kind == "script" else "unknown"
        return "empty" if tally and not tally.ran else "passed"
    if process.status is not None and process.status == runner.empty_status:
        return "empty"
    if tally and tally.failed:
        return "failed"
    if process.status is None or output.pipe_broke or (tally and tally.passed):
        return "unknown"  # the last is a limit on coverage, say, or a watcher that was stopped
    if process.signal:
        return "failed" if process.signal in _CRASHES else "unknown"
    if process.status - 128 in (signal.SIGINT, signal.SIGKILL, signal.SIGPIPE, signal.SIGTERM):
        return "unknown"
    return "empty" if tally and not tally.ran else "failed"
