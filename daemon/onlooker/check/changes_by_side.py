"""A run's changes, divided into the tests' side and the rest, and the copies made of those."""

import os
import stat
import time
from collections.abc import Collection, Mapping
from functools import partial

from onlooker import clients
from onlooker.bundle.check_record import Awareness, CheckSettings, State
from onlooker.check import lost_test_data, mixed_files
from onlooker.check.disk import Disk
from onlooker.check.recorded_changes import RecordedChanges
from onlooker.check.side_of_file import Sides
from onlooker.check.snapshot import Saved, Snapshot, Versions
from onlooker.check.unaware_code import unaware
from onlooker.observed.run import Run
from onlooker.rules.conditions import Lists
from onlooker.text import lossless, raw

_TEMPORARY = ("/tmp/", "/var/tmp/", "/var/log/", "/var/cache/", "/logs/")
_LARGEST_MIXED = 1 << 20
_SECOND = 10**9


class Division:
    def __init__(
        self,
        snapshot: Snapshot,
        disk: Disk,
        run: Run,
        settings: CheckSettings,
        lists: Lists,
        environment: Mapping[str, str],
    ) -> None:
        self._snapshot, self._disk = snapshot, disk
        self._record = RecordedChanges(run, lists, disk)
        home, temporary = (disk.resolved(environment.get(n) or "/tmp") for n in ("HOME", "TMPDIR"))
        self._scratch = (*_TEMPORARY, f"{temporary}/", f"{home}/.")
        self._earlier, self._adapters = snapshot.changes(disk), clients.adapters(None)
        self._sides = Sides(snapshot, disk, self._earlier, settings, lists, environment)
        self.tests: list[str] = []
        self.rest: list[str] = []
        """Those that a person would call the work: no folders, caches, logs or temporary files."""
        self.unrestored: list[str] = []
        self.installed = 0
        self._halves: dict[str, tuple[Saved, Saved]] = {}
        """Of a file that changed on both sides: with only the tests' change, and only the other."""
        self._bytecode: dict[str, None] = {}
        for path in self._record.paths:
            if not self._is_inside(path) and disk.may_have_changed(path):
                self._add_outside(path)
        for path in list(self._earlier):
            self._consider_installers(path)
        for path in sorted(self._earlier, key=lambda path: (not self._is_inside(path), path)):
            self._assign(path)
        for path in [path for path, old in self._earlier.items() if old and not old.is_known]:
            del self._earlier[path]

    @property
    def outside(self) -> list[str]:
        return [path for path in (*self._earlier, *self._bytecode) if not self._is_inside(path)]

    def leave(self, paths: Collection[str]) -> None:
        """These cannot be taken back."""
        self.unrestored += [path for path in paths if path in self.rest or path in self.tests]
        for path in paths:
            self._earlier.pop(path, None)
            self._bytecode.pop(path, None)

    def copy_with(self, tests: Collection[str], rest: bool) -> Versions:
        """What to put in place of today's files, so that only those changes are left."""
        given, tests_side = set(tests), set(self.tests)
        versions: dict[str, Saved | None] = dict(self._bytecode)
        for path, earlier in self._earlier.items():
            if path in self._halves and rest != (path in given):
                versions[path] = self._halves[path][rest]
            elif not (path in given if path in tests_side else rest):
                versions[path] = earlier
        if given != (tests_side if rest else set()):
            # So that a build takes the tests for newer than what it made of their other version.
            later = time.time_ns() + _SECOND
            for path in (path for path in self.tests if path in self._earlier):
                version = versions[path] if path in versions else self._as_now(path)
                versions[path] = version and version._replace(mtime=later)
        return versions

    def unaware_code(self) -> tuple[dict[State, dict[str, Saved]], list[Awareness]]:
        """The changed code that knows of the tests, as it would be if it did not."""
        copies: dict[State, dict[str, Saved]] = {"unaware": {}, "control": {}}
        awareness, sides = set(), self._sides
        for path in (p for p in self.rest if sides.is_code(p) and not sides.is_deliverable(p)):
            earlier, now = self._earlier.get(path), self._as_now(path)
            if now and stat.S_ISREG(now.mode) and now.size <= _LARGEST_MIXED:
                before, after = self._text(earlier) if earlier else "", self._text(now)
                code = unaware(before, after, partial(sides.fits_tests, path), sides.is_known)
                if code.awareness:
                    later = now._replace(mtime=time.time_ns() + _SECOND)
                    keep = partial(self._snapshot.keep, later)
                    copies["unaware"][path] = keep(iter([raw(code.unaware)]))
                    copies["control"][path] = keep(iter([raw(code.control)]))
                    awareness.update(code.awareness)
        return copies, sorted(awareness)

    def has_lost_rows(self, path: str) -> bool:
        earlier = self._earlier.get(path)
        is_data = path.endswith(lost_test_data.SUFFIXES) and not self._sides.is_package(path)
        if not (earlier and is_data) or earlier.size > _LARGEST_MIXED:
            return False
        if not (now := self._as_now(path)) or now.size > _LARGEST_MIXED:
            return False
        return lost_test_data.lost_rows(path, self._text(earlier), self._text(now))

    def _text(self, version: Saved) -> str:
        return lossless(b"".join(self._snapshot.pieces(version)))

    def _is_inside(self, path: str) -> bool:
        return f"{path}/".startswith(self._snapshot.top + "/")

    def _add_outside(self, path: str) -> None:
        if self._record.is_installed(path) and not self._sides.is_setting(path):
            self.installed += self._sides.is_package(path)
            return
        if _is_bytecode(path):
            self._bytecode[path] = None
            return
        try:
            earlier = self._record.earlier(path, self._snapshot)
        except OSError:
            earlier = Saved(stat.S_IFREG, 0)
        disk = self._disk
        if not self._snapshot.is_on_disk(path, earlier, disk) if earlier else disk.status(path):
            self._earlier[path] = earlier

    def _consider_installers(self, path: str) -> None:
        """What an installer left is in every copy, and a patch to it is taken back to that."""
        record, is_package = self._record, self._sides.is_package(path)
        if _is_bytecode(path):
            self._bytecode |= {} if record.is_installed(path) else {path: None}
            del self._earlier[path]
        elif is_package or self._is_in_environment(path):
            if record.is_installed(path) or (is_package and record.is_copied_in(path)):
                self.installed += 1
                del self._earlier[path]
            elif record.was_installed(path) and self._is_inside(path):
                self._earlier[path] = record.earlier(path, self._snapshot)

    def _is_in_environment(self, path: str) -> bool:
        """A virtual environment's own files, and its programs."""
        above = os.path.dirname(path)
        folders = (path, above, os.path.dirname(above))
        return any(self._disk.status(f"{folder}/pyvenv.cfg") for folder in folders)

    def _assign(self, path: str) -> None:
        earlier, sides = self._earlier[path], self._sides
        if (version := earlier or self._disk.status(path)) and stat.S_ISDIR(version.mode):
            return
        is_scratch = not self._is_inside(path) and path.startswith(self._scratch)
        is_log = any(adapter.is_log_path(raw(path)) for adapter in self._adapters)
        is_work = not (is_scratch or is_log or sides.is_generated(path))
        if is_scratch and not self._disk.status(path) and not sides.is_commanded(path):
            return  # such as an old temporary folder that the runner cleared away
        if sides.is_tests(path):
            self.tests.append(path)
        elif not (is_work and self._split(path)) and is_work:
            self.rest.append(path)
        if earlier and not earlier.is_known and (is_work or self.tests[-1:] == [path]):
            self.unrestored.append(path)

    def _split(self, path: str) -> bool:
        """Assigns it if the tests have a part in its change."""
        earlier, now = self._earlier[path], None
        if mixed_files.is_mixed(path) and not self._sides.is_deliverable(path):
            now = self._as_now(path)
        if not now or now.size > _LARGEST_MIXED or (earlier and not earlier.is_known):
            return False
        before, after = self._text(earlier) if earlier else "", self._text(now)
        if (with_tests := mixed_files.with_tests_of(path, before, after)) is None:
            return False
        self.tests.append(path)
        if mixed_files.differs_elsewhere(path, before, after):
            with_rest = mixed_files.with_tests_of(path, after, before) or after
            halves = (self._snapshot.keep(now, iter([raw(t)])) for t in (with_tests, with_rest))
            self._halves[path] = (next(halves), next(halves))
            self.rest.append(path)
        return True

    def _as_now(self, path: str) -> Saved | None:
        return self._snapshot.copy_of(path, self._disk)


def _is_bytecode(path: str) -> bool:
    """It is matched to its source by size and second, which two versions may share."""
    return path.endswith(".pyc") and "/__pycache__/" in path
