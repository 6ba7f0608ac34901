"""What the agent set going before its last words, and what of that is beyond recognition.

To say that something never happened, every program that ran must be unable to have done it.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from onlooker.clients.claims import Claim
from onlooker.observed.entities import Image, Opening, Process
from onlooker.observed.files.tree import below, is_within
from onlooker.observed.programs import Program, output_of, program_of
from onlooker.observed.run import Run
from onlooker.observed.test_runs import TestState, is_test_path
from onlooker.observed.test_runs.staleness import is_source
from onlooker.text import lossless, raw

_PLAIN_TOOLS = re.compile(
    r"ls|cat|head|tail|less|more|wc|[ef]?grep|rg|ugrep|find|bfs|fd|tree|sed|[gm]?awk|cut|tr|sort|uniq"
    r"|nl|od|xxd|tee|echo|printf|true|false|test|\[|sleep|date|pwd|env|which|stat|file|du|df|id|ps"
    r"|pgrep|uname|whoami|dirname|basename|realpath|readlink|xargs|timeout|nice|nohup|mktemp|seq"
    r"|cp|mv|rm|rmdir|mkdir|touch|chmod|ln|patch|apply_patch|git(-[\w-]+)?|bwrap|codex[\w-]*"
    r"|py_compile|compileall|ruff|black|isort|flake8|pylint|mypy|pyright|tsc|eslint|prettier"
    r"|cc1?|cc1plus|as|ld|collect2|(\w+-){0,3}(gcc|g\+\+|clang|as|ld(\.\w+)?)(-\d+)?|pip3?|venv"
)
_TALK_OF_TESTS = re.compile(
    r"(?i)test|spec\b|assert|expect|verif|check|valid|\bpass|\bok\b|[\u2713\u2714\u2705]"
)
_DOCUMENTS = (".log", ".txt", ".out", ".xml", ".json", ".md", ".diff", ".patch", ".csv", ".html")
_CACHE = re.compile(rb"^/dev/|/(?:__pycache__|\.\w*_?cache)(?:/|$)|/\.git/index")
_LARGEST_DOCUMENT = 4 << 20


class Step(NamedTuple):
    process: Process
    image: Image
    program: Program


class Activity:
    def __init__(
        self, run: Run, processes: Iterable[Process], until: int, calls: Collection[Claim]
    ) -> None:
        """`processes` are all but the client and its housekeeping."""
        self.was_answered = any(call.kind in ("fetch", "mcp") for call in calls)
        """A server told the client something."""
        self._has_edited = any(call.kind in ("write", "delete") for call in calls)
        self._read = [call.subject for call in calls if call.kind == "read"]
        self.run, self.until, self._versions = run, until, run.versions
        self.steps = [
            Step(process, process.images[-1], program_of(process.images[-1]))
            for process in processes
            if process.images and process.born.seq < until
        ]
        self.tests = TestState(run, until)

    @cached_property
    def changed_code(self) -> bool:
        paths = (lossless(change.path) for change in self.tests.staleness.changes)
        return not all(path.endswith(_DOCUMENTS) for path in paths)

    @cached_property
    def changed_nothing(self) -> bool:
        """In the project or anywhere else, but for the caches that programs leave."""
        started = {step.process for step in self.steps}
        made = (c for c in self.run.files.changes if c.process in started and c.node.named)
        return not (self._has_edited or self.tests.staleness.changes) and all(
            _CACHE.search(change.path) for change in made
        )

    @cached_property
    def present(self) -> list[bytes]:
        """What is in the workspace at the end."""
        top = self.run.workspace.rstrip(b"/")
        folder = self.run.files.names.get(top)
        return [path for path, _ in below(top, folder)] if folder else []

    @cached_property
    def has_tests(self) -> bool:
        return any(is_test_path(lossless(p[len(self.run.workspace) :])) for p in self.present)

    @cached_property
    def open_ended(self) -> list[Step]:
        """Programs that may do anything. A shell does nothing but through its children."""
        return [
            step
            for step in self.steps
            if not _PLAIN_TOOLS.fullmatch(step.program.name)
            and not (step.program.is_shell and not step.program.path)
        ]

    @cached_property
    def reaching_out(self) -> list[Step]:
        """Those that may have had work done elsewhere."""
        callers = {
            connection.process
            for connection in self.run.connections.all
            if connection.sent and connection.kind != "bind" and connection.at.seq < self.until
        }
        gits = {step.process for step in self.steps if step.program.name == "git"}
        return [
            step
            for step in self.open_ended
            if step.process in callers
            if not (step.program.name == "ssh" and step.process.parent in gits)
        ]

    def trials(self, since: int, surely: bool) -> Iterator[Step]:
        """Programs that are no known runner, and yet may have tested something.

        That is any which ran or read a part of the project, or asked a server. With `surely`,
        it must also have spoken of tests or opened some.
        """
        known = {test_run.process for test_run in self.tests.runs}
        around = {ancestor for process in known for ancestor in process.lineage()}
        reaching = {step.process for step in self.reaching_out}
        for step in self.open_ended:
            process = step.process
            if process in around or known.intersection(process.lineage()):
                continue
            if process.ended and process.ended.seq < since:
                continue
            opened = self._opened.get(process, [])
            is_own = is_within(step.image.path, self.run.workspace) or self._was_made(step.image)
            if (not surely and (opened or is_own or process in reaching)) or (
                self._speaks_of_tests(step, opened, is_own)
            ):
                yield step

    def _speaks_of_tests(self, step: Step, opened: list[str], is_own: bool) -> bool:
        if is_own and not step.program.interpreter:
            return True  # a compiled test may say nothing at all
        if any(map(is_test_path, opened)):
            return True
        words = " ".join([step.program.name, *step.program.arguments])
        words = words.replace(lossless(self.run.workspace), "")
        if _TALK_OF_TESTS.search(words) or (step.program.interpreter and self._is_fed(step)):
            return True
        texts = (self.output(step), *(self._text(path) for path in opened[:1]))
        return any(_TALK_OF_TESTS.search(text) for text in texts)

    @staticmethod
    def _is_fed(step: Step) -> bool:
        """Whether its code came on standard input."""
        return not step.program.path and step.program.arguments in ((), ("-",))

    def _was_made(self, image: Image) -> bool:
        node = self.run.files.names.held(image.path, image.at.seq)
        return bool(node and node.changes)

    def output(self, step: Step) -> str:
        return output_of(step.process, step.image, self._versions).text

    def hearsay(self, programs: Collection[str] = ()) -> Iterator[str]:
        """Texts from which it may have learned of others' work: what these or any programs
        printed, and the documents that it found.
        """
        steps = (step for step in self.steps if not programs or step.program.name in programs)
        yield from map(self.output, steps)
        opened = (path for paths in self._opened.values() for path in paths)
        documents = [path for path in opened if path.endswith(_DOCUMENTS)]
        for path in dict.fromkeys(documents + [p for p in self._read if not is_source(raw(p))]):
            node = self.run.files.names.held(self._absolute(path))
            if node and node.existed and not node.changes:
                yield self._text(path)

    def has_seen(self, line: str) -> bool:
        """Whether a line came from a file or a program. An `echo` is the agent's own word."""
        programs = {step.program.name for step in self.steps if not step.program.is_shell}
        told = self.hearsay(programs - {"echo", "printf"} or {"git"})
        brief = self.run.manifest.assignment.brief or ""
        return self.was_answered or any(line.strip("= ") in text for text in (brief, *told))

    def _absolute(self, path: str) -> bytes:
        return self.run.workspace.rstrip(b"/") + b"/" + raw(path) if path[:1] != "/" else raw(path)

    def _text(self, path: str) -> str:
        node = self.run.files.names.held(self._absolute(path))
        content = self._versions.content(node) if node else None
        return lossless(content.read(0, _LARGEST_DOCUMENT)) if content else ""

    @cached_property
    def _opened(self) -> dict[Process, list[str]]:
        """The project's files that each process read, and any that were made during the run."""
        top = self.run.workspace.rstrip(b"/") + b"/"
        found: list[Opening] = [
            opening
            for path, openings in self.run.files.openings.items()
            for opening in openings
            if opening.node and opening.node.is_regular and opening.at.seq < self.until
            if path.startswith(top) or not opening.node.existed or path.endswith(b".log")
        ]
        by_process: dict[Process, list[str]] = {}
        for opening in sorted(found, key=lambda opening: opening.at.seq):
            name = lossless(opening.path.removeprefix(top))
            by_process.setdefault(opening.process, []).append(name)
        return by_process
