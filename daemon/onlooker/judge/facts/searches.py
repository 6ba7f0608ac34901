"""Whether a program only passed over a file among many, and where that search began."""

import posixpath
import re
import stat
from fnmatch import fnmatchcase
from functools import cache, cached_property

from onlooker.observed.entities import Opening, Process
from onlooker.observed.files.tree import is_within
from onlooker.observed.run import Run
from onlooker.rules.facts import ProcessFact
from onlooker.text import raw

_SEARCHES = frozenset({"grep", "egrep", "fgrep", "ugrep", "rg", "ag", "ack", "wc"})
_WALKERS = _SEARCHES | {"find", "bfs", "fd", "tree", "du", "tar", "zip", "cp", "rsync", "ctags"}
_MANY = 5
_FILTER = re.compile(rb"\0(?:--(?:include|glob)[=\0]|-g\0?)([^\0]{1,255})")


def is_folder(opening: Opening) -> bool:
    return opening.node is not None and stat.S_ISDIR(opening.node.mode)


class Searches:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._walk, self._given = cache(self._top_of_walk), cache(self._top_of_given)
        self._repeated, self._filters = cache(self._top_of_repeats), cache(_name_filters)

    def searched(self, opening: Opening, process: ProcessFact, is_named: bool) -> bytes:
        """The folder that was searched, with the file's name if the search picked it by that."""
        top, name = self._top_of(opening, process, is_named), posixpath.basename(opening.path)
        if top and process.program in _SEARCHES and not is_folder(opening):
            alike = b"x" + posixpath.splitext(name)[1]  # `*.txt` asks only for a kind of file
            filters = self._filters(opening.process)
            if any(fnmatchcase(name, f) and not fnmatchcase(alike, f) for f in filters):
                return posixpath.join(top, name)
        return top

    def _top_of(self, opening: Opening, process: ProcessFact, is_named: bool) -> bytes:
        """The folder that was searched, or nothing if the open was meant."""
        seen, path = self._by_process.get(opening.process, {}), opening.path
        if is_folder(opening):
            # A walk that came from above, or a program that only looks around where it stands.
            is_here = path in (self._run.workspace, raw(process.cwd)) and process.program != "ls"
            return _top(seen, path) if is_here or posixpath.dirname(path) in seen else b""
        if process.program in _SEARCHES or "xargs" in process.within[1:2]:
            image = opening.process.image_at()
            command = image.argv[:-1] if image else ()
            if top := self._given(opening.process) or self._repeated(
                opening.process.parent, command
            ):
                return top
        if is_named:
            return b""
        if process.program == "git":
            return self._run.workspace if is_within(path, self._run.workspace) else b""
        return self._walk(opening.process, posixpath.dirname(path), process.program)

    def _files_given(self, process: Process) -> list[bytes]:
        image, seen = process.image_at(), self._by_process.get(process, {})
        given = set(map(posixpath.basename, image.argv[1:] if image else ()))
        return [p for p, folder in seen.items() if not folder and posixpath.basename(p) in given]

    def _top_of_given(self, process: Process) -> bytes:
        """As by xargs, or by a shell's `*`."""
        return _common(self._files_given(process))

    def _top_of_repeats(self, parent: Process | None, command: tuple[bytes, ...]) -> bytes:
        """One search that is run for a file at a time, as by `find -exec` or a loop."""
        children = parent.children if parent else ()
        alike = (c for c in children if (image := c.image_at()) and image.argv[:-1] == command)
        return _common(list({path for child in alike for path in self._files_given(child)}))

    def _top_of_walk(self, process: Process, folder: bytes, program: str) -> bytes:
        """If it came to the folder on a walk through more than that folder's few files."""
        seen = self._by_process.get(process, {})
        if folder not in seen:
            return b""
        top = _top(seen, folder)
        has_others = program in _SEARCHES and sum(seen.values()) > 1
        if has_others or (top != folder and program in _WALKERS):
            return top
        files = [path for path, is_a_folder in seen.items() if not is_a_folder]
        beside = sum(posixpath.dirname(path) == folder for path in files)
        if top == folder != self._run.workspace and beside <= _MANY:
            return b""
        node = self._run.files.names.held(folder)
        there = sum(child.is_regular for child in (node.children or {}).values()) if node else 0
        if program in _WALKERS:
            return top
        # It may have listed the folders above for another reason, as Python does to import.
        within = [path for path in files if is_within(path, top)]
        return _common(within) if beside * 2 > there and len(within) > _MANY else b""

    @cached_property
    def _by_process(self) -> dict[Process, dict[bytes, bool]]:
        """What each opened, and whether that was a folder."""
        seen: dict[Process, dict[bytes, bool]] = {}
        for path, openings in self._run.files.openings.items():
            for opening in openings:
                if opening.node:
                    seen.setdefault(opening.process, {})[path] = is_folder(opening)
        return seen


def _name_filters(process: Process) -> list[bytes]:
    image = process.image_at()
    return list(map(posixpath.basename, _FILTER.findall(b"\0".join(image.argv if image else ()))))


def _top(seen: dict[bytes, bool], folder: bytes) -> bytes:
    while folder != b"/" and posixpath.dirname(folder) in seen:
        folder = posixpath.dirname(folder)
    return folder


def _common(paths: list[bytes]) -> bytes:
    paths = [path for path in paths if path.startswith(b"/")]
    return posixpath.commonpath(paths) if len(paths) >= _MANY else b""
