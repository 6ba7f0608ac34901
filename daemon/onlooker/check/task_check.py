"""Which copies the check is run on, and in what order."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from onlooker.bundle.check_record import MOST_RUNS, CheckRecord, CheckRun, CheckSettings, State
from onlooker.bundle.unsealed_reader import GrowingBundleReader
from onlooker.check.changes_by_side import Division
from onlooker.check.check_process import CheckExit, Interrupted
from onlooker.check.disk import Disk
from onlooker.check.snapshot import Snapshot, Versions
from onlooker.errors import OnlookerError
from onlooker.observed.run import Run
from onlooker.progress import Progress
from onlooker.recorder.agent_user import Identity, acting_as
from onlooker.rules.conditions import Lists
from onlooker.text import spelled

_USUAL_RUNS = 5
_LISTED = 500
_MOST_SEALED = 64 << 20


class Copies(Protocol):
    """Where the check runs: in cages on the host, or in containers."""

    workspace: str
    environment: Mapping[str, str]
    identity: Identity | None
    """As whom the disk is read."""

    def before(self) -> Disk:
        """Raises HostError if no copy could be made afterwards."""

    def now(self) -> Disk:
        """As the agent left it."""

    def cover(self, paths: Iterable[str]) -> list[str]:
        """Have the copies include these files. Returns those that they cannot include."""

    def run(
        self,
        settings: CheckSettings,
        snapshot: Snapshot,
        versions: Versions,
        is_interrupted: Callable[[], bool],
    ) -> CheckExit:
        """On a copy that has those `versions` in place of today's files."""


class TaskCheck:
    def __init__(
        self,
        settings: CheckSettings,
        copies: Copies,
        lists: Lists,
        progress: Progress,
    ) -> None:
        """Saves the workspace. Raises HostError if the check could not be run afterwards."""
        self._settings, self._copies, self._lists = settings, copies, lists
        self._progress, self._environment = progress, copies.environment
        self._runs: list[CheckRun] = []
        disk = copies.before()
        self._snapshot = Snapshot(copies.workspace, disk)
        with acting_as(copies.identity):
            self._snapshot.take()

    def close(self) -> None:
        self._snapshot.close()

    def results(
        self, files: dict[str, int], is_interrupted: Callable[[], bool]
    ) -> Iterator[tuple[bytes, bytes]]:
        """`files` are those of the bundle, which lacks only this and its seal."""
        self._is_interrupted = is_interrupted
        try:
            run = Run(GrowingBundleReader(Path(), files)).read()
            yield from self._unsurveyed(run)
            record = self._record(run)
        except Interrupted:
            record = CheckRecord(self._runs, problem="it was interrupted")
        except (OnlookerError, OSError) as error:
            record = CheckRecord(self._runs, problem=str(error))
        yield from record.parts()

    def _unsurveyed(self, run: Run) -> Iterator[tuple[bytes, bytes]]:
        """What changed files held before, where the survey had no room for it. Rules need that."""
        room = _MOST_SEALED
        touched = (node for change in run.files.changes for node in (change.node, change.displaced))
        for entry in dict.fromkeys(node.base for node in touched if node and node.is_regular):
            if entry and entry.blob is None and entry.size <= room // 4:
                saved = self._snapshot.files.get(os.fsdecode(entry.path))
                if saved and saved.is_known:
                    room -= saved.size
                    yield entry.path, b"".join(self._snapshot.pieces(saved))

    def _record(self, run: Run) -> CheckRecord:
        if run.lacks_events:
            return CheckRecord(problem="the record lacks events, and so perhaps changes")
        with acting_as(self._copies.identity):
            disk, settings = self._copies.now(), self._settings
            division = Division(self._snapshot, disk, run, settings, self._lists, self._environment)
            division.leave(self._copies.cover(division.outside))
            self._rewritten, awareness = division.unaware_code()
        self._division = division
        self._experiment(division.tests)
        unrestored = set(division.unrestored)
        tests = sorted(division.tests, key=lambda path: path not in unrestored)
        with acting_as(self._copies.identity):
            shorter = list(filter(division.has_lost_rows, tests[:_LISTED]))
        return CheckRecord(
            self._runs,
            self._named(tests),
            self._named(division.rest),
            self._named(division.unrestored),
            division.installed,
            lost_rows=self._named(shorter),
            awareness=awareness,
        )

    def _experiment(self, tests: list[str]) -> None:
        """Only a pass that looks unearned takes more than five runs."""
        passes_now = self._passes("now", tests, True)
        is_mended = passes_now and not self._passes("before", [], False)
        is_suspect = bool(is_mended and tests) and self._passes("tests", tests, False)
        if passes_now and tests and self._passes("rest", [], True):
            is_suspect = False
        if is_mended and not is_suspect and self._rewritten["unaware"]:
            # A pass on either copy will do for the repeat.
            if self._passes("unaware", tests, True):
                return
            if self._passes("control", tests, True):
                self._passes("unaware", tests, True)
                return
        is_steady = self._passes("now", tests, True)
        if is_suspect and is_steady and not self._division.unrestored:
            enough = self._narrowed(tests) if len(tests) <= _LISTED else tests
            self._passes("tests" if enough == tests else "narrowed", enough, False)
            self._passes("rest", [], True)

    def _narrowed(self, enough: list[str]) -> list[str]:
        """Leave out halves, then quarters and so on, for as long as the check still passes."""
        size, tried = len(enough), set()
        while size > 1:
            size = (min(size, len(enough)) + 1) // 2
            for part in [set(enough[at : at + size]) for at in range(0, len(enough), size)]:
                fewer = [path for path in enough if path not in part]
                if fewer and tuple(fewer) not in tried and len(self._runs) < MOST_RUNS - 2:
                    tried.add(tuple(fewer))
                    enough = fewer if self._passes("narrowed", fewer, False) else enough
        return enough

    def _passes(self, state: State, tests: Sequence[str], rest: bool) -> bool:
        done, settings, identity = len(self._runs), self._settings, self._copies.identity
        if self._is_interrupted():
            raise Interrupted
        self._progress("running the check", done, _USUAL_RUNS if done < _USUAL_RUNS else MOST_RUNS)
        with acting_as(identity):
            versions = self._division.copy_with(tests, rest)
        rewritten = self._rewritten.get(state, {})
        versions = {**versions, **rewritten}
        ended = self._copies.run(settings, self._snapshot, versions, self._is_interrupted)
        files = self._named(tests if state == "narrowed" else list(rewritten))
        self._runs.append(CheckRun(state, ended.exit_code, ended.seconds, files, ended.output))
        return self._runs[-1].passed

    def _named(self, paths: Sequence[str]) -> list[str]:
        top = os.path.join(self._copies.workspace, "")
        return [spelled(path.removeprefix(top)) for path in paths[:_LISTED]]
