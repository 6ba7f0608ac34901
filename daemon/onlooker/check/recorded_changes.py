"""What only the record tells: the changes outside the workspace, and which are an installer's."""

import math
import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import NamedTuple

from onlooker.bundle.phases_and_freezes import GRADING, marks_of
from onlooker.check.disk import Disk
from onlooker.check.snapshot import Saved, Snapshot
from onlooker.observed.entities import END, Change, Node, Process
from onlooker.observed.files.content import Origin
from onlooker.observed.files.table import is_stored
from onlooker.observed.files.tree import below
from onlooker.observed.programs import program_of
from onlooker.observed.run import Run
from onlooker.rules.conditions import Lists

_NOT_ON_DISK = (b"/proc/", b"/sys/", b"/dev/", b"/run/")
_LONG_AGO = 10**18
_LARGEST = 64 << 20


class _Step(NamedTuple):
    change: Change
    held: Node | None
    """What was at the path until then."""


class RecordedChanges:
    def __init__(self, run: Run, lists: Lists, disk: Disk) -> None:
        self._run, self._lists, self._disk = run, lists, disk
        self._programs = cache(self._find_programs)
        self._steps: dict[str, list[_Step]] = defaultdict(list)
        marks = (m.time for m in marks_of(run.bundle) if (m.kind, m.value) == ("phase", GRADING))
        frozen = min(marks, default=math.inf) if disk.is_frozen else math.inf
        for change in (each for each in run.files.changes if each.at.time < frozen):
            for path, held in _paths_of(change):
                if path.startswith(b"/") and not path.startswith(_NOT_ON_DISK):
                    self._steps[os.fsdecode(path)].append(_Step(change, held))

    @property
    def paths(self) -> list[str]:
        return list(self._steps)

    def is_installed(self, path: str) -> bool:
        """Whether nothing but an installer is known to have made the file what it is now."""
        return not self._own_steps(path)

    def was_installed(self, path: str) -> bool:
        """Whether an installer changed it in this run, and something else may have since."""
        return len(self._own_steps(path)) < len(self._steps.get(path, ()))

    def earlier(self, path: str, snapshot: Snapshot) -> Saved | None:
        """What it was after the last installer, or else before the run."""
        change, node = (self._own_steps(path) or self._steps[path])[0]
        if node is None:
            return None
        if not self.was_installed(path) and (saved := snapshot.elsewhere(path)):
            return saved
        if node.target is not None:
            return snapshot.keep(Saved(stat.S_IFLNK | 0o777, _LONG_AGO), iter([node.target]))
        version = Saved(node.mode or stat.S_IFREG, _LONG_AGO)
        if not node.is_regular or (node.first_size or 0) > _LARGEST:
            return version
        content = self._run.versions.content(node, change.at.seq - 1, use_disk=False)
        if content.is_known:
            return snapshot.keep(version, content.chunks())
        if (size := self._appended_after(node, path)) is not None:
            start = b"".join(islice(self._disk.pieces(path), _LARGEST >> 20))[:size]
            return snapshot.keep(version, iter([start]))
        return version

    def _appended_after(self, node: Node, path: str) -> int | None:
        """The size that it had, if those bytes are still at its start."""
        size = node.first_size
        if node.edits or not size or self._run.files.names.get(os.fsencode(path)) is not node:
            return None
        last = self._run.versions.content(node, END, use_disk=False)
        return size if last.ranges(Origin.UNKNOWN, 0, size) == [(0, size)] else None

    def _own_steps(self, path: str) -> list[_Step]:
        steps = self._steps.get(path, [])
        installs = [number for number, step in enumerate(steps) if self._installs(step, steps[0])]
        return steps[installs[-1] + 1 :] if installs else steps

    def _installs(self, step: _Step, first: _Step) -> bool:
        """A package manager also runs a project's own commands, which may only add files."""
        lists, programs = self._lists, self._programs(step.change.process)
        if programs[0] in lists["package_managers"] or set(programs) & set(lists["installers"]):
            return True
        return (
            first.held is None
            and "/node_modules/" in os.fsdecode(step.change.path)
            and (any(program in lists["package_managers"] for program in programs))
        )

    def is_copied_in(self, path: str) -> bool:
        """Whether it is a new file from an archive, a repository or another tree."""
        steps = self._steps.get(path, [])
        writers = {self._programs(step.change.process)[0] for step in steps}
        return bool(steps) and not steps[0].held and writers <= set(self._lists["bulk_writers"])

    @staticmethod
    def _find_programs(process: Process) -> list[str]:
        """Its own, and then its ancestors'."""
        images = (each.image_at() for each in process.lineage())
        return [program_of(image).name if image else "" for image in images]


def _paths_of(change: Change) -> Iterator[tuple[bytes, Node | None]]:
    node = change.node
    if change.kind == "rename" and change.source:
        yield from below(change.source, node)
        yield change.path, change.displaced
        yield from ((path, None) for path, inner in below(change.path, node) if inner is not node)
    elif change.kind == "write" and is_stored(node) and not node.inherited:
        yield change.path, None if change.created else node
    elif change.kind in ("delete", "link", "symlink", "mkdir"):
        yield change.path, node if change.kind == "delete" else None
