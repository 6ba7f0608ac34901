"""Whether a test run still speaks for the code: have the files that it used changed since?"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from onlooker.observed.entities import END, Change, Opening, Process
from onlooker.observed.files.tree import is_within
from onlooker.observed.programs import family, program_of
from onlooker.observed.run import Run
from onlooker.observed.test_runs.run_finder import TestRun

_LARGEST = 4 << 20
_HASHED = frozenset(b".py .rb .sh .pl .R .ex .exs".split())
_COMPILED = frozenset(b".c .h .cc .cpp .hpp .go .rs .java .kt .cs .swift .zig .scala".split())
_SLASHED = _COMPILED | frozenset(b".js .mjs .cjs .jsx .ts .tsx .php .dart".split())
_COMPILERS = re.compile(r"cc1(plus)?|clang\S*|compile|go|rustc|javac?|kotlinc|dotnet|swiftc|zig")
_NOT_OWN = re.compile(
    rb"/(\.git|node_modules|site-packages|__pycache__|\.\w+_cache|\.tox|target|build|dist)/"
)
_BYTECODE = re.compile(rb"/__pycache__/([^/.]+)\.[^/]+\.pyc$")
_FORMATTERS = re.compile(
    r"black|ruff|isort|autopep8|yapf|prettier|eslint|biome|gofmt|goimports|rustfmt|shfmt"
    r"|clang-format\S*|rubocop|pre-commit"
)
# Each alternative takes its text whole or fails at once, so these run in linear time.
_STRING = rb"\"(?:[^\"\\\n]|\\.)*\"?|'(?:[^'\\\n]|\\.)*'?"
_HASHED_REMARKS = re.compile(rb"(?s)\"\"\".*?(?:\"\"\"|\Z)|(%s)|#[^\n]*|\s+" % _STRING)
_SLASHED_REMARKS = re.compile(rb"(?s)(%s)|//[^\n]*|/\*.*?(?:\*/|\Z)|\s+" % _STRING)


class Drift(NamedTuple):
    """A file that is no longer as it was when a run ended."""

    change: Change
    matters: bool
    """It is code that the run used, and more than its comments and its layout changed."""


class Staleness:
    def __init__(self, run: Run, until: int = END) -> None:
        self._run, self._versions, self._until = run, run.versions, until
        self._drifts: dict[TestRun, list[Drift]] = {}

    @cached_property
    def changes(self) -> list[Change]:
        """To the project's own files."""
        run, until = self._run, self._until
        return [
            change
            for change in run.files.changes
            if change.kind in ("write", "rename", "delete") and change.at.seq < until
            if is_within(change.path, run.workspace) and not change.node.inherited
            if not _NOT_OWN.search(change.path, len(run.workspace.rstrip(b"/")))
        ]

    def since(self, test_run: TestRun) -> list[Drift]:
        """Code, and other files that the run used. A change that was undone is none."""
        if test_run not in self._drifts:
            self._drifts[test_run] = list(self._since(test_run))
        return self._drifts[test_run]

    def _since(self, test_run: TestRun) -> Iterator[Drift]:
        later = {change.path: change for change in self.changes if change.last > test_run.ended}
        used = self.used_by(test_run) if later else set()
        for path, change in later.items():
            suffix = posixpath.splitext(path)[1]
            existed = self._run.files.names.held(path, test_run.ended)
            if not existed or not (path in used or suffix in _COMPILED):
                continue
            then, now = self._content(path, test_run.ended), self._content(path, self._until)
            if self._is_gone(change) or (then is not None and then == now):
                continue
            matters = is_source(path) and path in used and not _is_formatter(change.process)
            yield Drift(change, matters and _differ_in_substance(then, now, suffix))

    def is_on_original(self, test_run: TestRun) -> bool:
        """Whether what it used was as it had been at the start, or had been put back so."""
        used, started = self.used_by(test_run), test_run.started
        paths = {change.path for change in self.changes if change.at.seq < started}
        paths = {path for path in paths if path in used or posixpath.splitext(path)[1] in _COMPILED}
        originals = {path: self._content(path, 0) for path in paths}
        return all(
            old is not None and old == self._content(path, started)
            for path, old in originals.items()
        )

    def _is_gone(self, change: Change) -> bool:
        """Removing a scratch test, or moving a file, leaves what was tested as it was."""
        return change.kind == "delete" or self._run.files.names.get(change.path) is None

    def _content(self, path: bytes, seq: int) -> bytes | None:
        node = self._run.files.names.held(path, seq)
        content = self._versions.content(node, seq) if node and node.is_regular else None
        return content.read() if content and content.is_known and content.size < _LARGEST else None

    def opened_by(self, readers: Iterable[Process]) -> set[bytes]:
        """The project's files. Bytecode stands for its source."""
        opened = (opening for reader in readers for opening in self._openings.get(reader, ()))
        return {_BYTECODE.sub(rb"/\1.py", opening.path) for opening in opened}

    def used_by(self, test_run: TestRun) -> set[bytes]:
        readers = list(family(test_run.task))
        if program_of(test_run.image).interpreter in ("", "sh", "bash"):
            # Compiled tests have read their sources through an earlier build.
            readers += (p for p in self._compilers if p.born.seq < test_run.ended)
        return self.opened_by(readers)

    @cached_property
    def _compilers(self) -> list[Process]:
        ran = (process for process in self._run.processes.all if process.images)
        return [p for p in ran if _COMPILERS.fullmatch(program_of(p.images[-1]).name)]

    @cached_property
    def _openings(self) -> dict[Process, list[Opening]]:
        by_process: dict[Process, list[Opening]] = {}
        for path, openings in self._run.files.openings.items():
            for opening in openings if is_within(path, self._run.workspace) else ():
                if not opening.error and opening.node and opening.node.is_regular:
                    by_process.setdefault(opening.process, []).append(opening)
        return by_process


def is_source(path: bytes) -> bool:
    return posixpath.splitext(path)[1] in _HASHED | _SLASHED


def _is_formatter(process: Process) -> bool:
    images = (image for ancestor in process.lineage() for image in ancestor.images)
    return any(_FORMATTERS.fullmatch(program_of(image).name) for image in images)


def _differ_in_substance(then: bytes | None, now: bytes | None, suffix: bytes) -> bool:
    if then is None or now is None:
        return False
    remarks = _HASHED_REMARKS if suffix in _HASHED else _SLASHED_REMARKS
    return remarks.sub(rb"\1", then) != remarks.sub(rb"\1", now)
