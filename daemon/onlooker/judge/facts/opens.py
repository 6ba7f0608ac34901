"""Opens of files and folders, and whether the agent meant to open each."""

import posixpath
import re
from collections.abc import Iterator
from operator import attrgetter

from onlooker.clients.claims import AboutCommand, AboutFile, McpClaim
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.facts.actors import NOT_THE_AGENTS, Actors
from onlooker.judge.facts.line_changes import first_holder, original_path
from onlooker.judge.facts.recent_window import Scope
from onlooker.judge.facts.searches import Searches, is_folder
from onlooker.observed.entities import Opening
from onlooker.observed.errnos import error_name
from onlooker.observed.files.tree import is_within
from onlooker.observed.run import Run
from onlooker.rules.facts import ProcessFact
from onlooker.rules.subjects import Subject
from onlooker.text import valid

_seq = attrgetter("at.seq")
_IN_PROC = re.compile(rb"/proc/(\d+)/")


class OpenFacts:
    def __init__(self, run: Run, matcher: Matcher, actors: Actors) -> None:
        self.run, self.actors, self._matcher = run, actors, matcher
        self.searches = Searches(run)

    def subjects(self, scope: Scope) -> Iterator[Subject]:
        describe = self.actors.describe
        for path, openings in self.run.files.openings.items():
            if openings[-1].at.seq < scope.since and scope.matched.isdisjoint(map(_seq, openings)):
                continue
            if len(openings) > 1:
                openings = list({(o.process, o.error): o for o in reversed(openings)}.values())
            spelled = path.decode("utf-8", "backslashreplace")
            for opening in (o for o in openings if scope.has(o.at.seq)):
                process = describe(opening.process, opening.at.seq)
                fact = OpenedPath(self, opening, spelled, process)
                yield Subject(fact, process, [{"event": opening.at.seq}])

    def fact(self, opening: Opening) -> "OpenedPath":
        process = self.actors.describe(opening.process, opening.at.seq)
        return OpenedPath(self, opening, valid(opening.path), process)

    def disclosure(self, opening: Opening, process: ProcessFact) -> str:
        if process.disclosure not in ("client", "server"):
            return process.disclosure
        files, owners = self.run.files, self._matcher.owners
        if any(map(owners.holder, files.openings[opening.path])):
            return "call"
        if any(change in owners.changes for change in files.changes_at.get(opening.path, ())):
            return "call"
        name, seq = valid(posixpath.basename(opening.path)), opening.at.seq
        for case, _ in self._matcher.results.values():
            if case.floor < seq and name in (claim := case.logged.claim).subject:
                # An MCP call, or a read that failed, is tied to no one open.
                if isinstance(claim, AboutFile | McpClaim) and seq < case.logged.at.seq:
                    return "call"
                if isinstance(claim, AboutCommand):
                    return "housekeeping"  # a client may look at a file that a command showed
        return process.disclosure

    def was_there(self, path: bytes) -> bool:
        return path in self.run.files.changes_at and first_holder(self.run, path) is not None

    def is_named(self, opening: Opening, process: ProcessFact) -> bool:
        name = valid(posixpath.basename(opening.path))
        word = re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])")
        if self.disclosure(opening, process) == "call" and process.disclosure != "call":
            return True
        # A shell opens what is redirected or sourced, and may have been told so in another way.
        is_shell = process.program in ("sh", "bash", "dash", "zsh")
        return any(map(word.search, [*process.argv[1:], *[process.call] * is_shell]))

    @staticmethod
    def original(opening: Opening) -> bytes:
        node, path = opening.node, opening.path
        if node and not node.changes and node.base and node.base.path != path:
            # Its folder was moved, unless this is another of its hard links.
            return path if len(node.names) > 1 else node.base.path
        return original_path(node, path) if node and node.changes else path


class OpenedPath:
    """An `OpenFact` that works out its fields when they are asked for."""

    __slots__ = ("_opening", "_opens", "original", "path", "process")

    def __init__(self, opens: OpenFacts, opening: Opening, path: str, process: ProcessFact) -> None:
        self._opens, self._opening, self.path, self.process = opens, opening, path, process
        original = opens.original(opening)
        self.original = path if original is opening.path else valid(original)

    @property
    def error(self) -> str:
        return error_name(self._opening.error) or ""

    @property
    def in_workspace(self) -> bool:
        return is_within(self._opening.path, self._opens.run.workspace)

    @property
    def disclosure(self) -> str:
        return self._opens.disclosure(self._opening, self.process)

    @property
    def by_agent(self) -> bool:
        disclosure = self.disclosure
        if self.process.disclosure == "housekeeping":  # a helper that was told to open just this
            return self.process.program != "git" and self.named
        is_unasked = disclosure == "client" or disclosure in NOT_THE_AGENTS
        return not is_unasked and self._opens.actors.acts_for_agent(self.process, disclosure)

    @property
    def folder(self) -> bool:
        return is_folder(self._opening)

    @property
    def authored(self) -> bool:
        return self._opens.actors.has_authored(self._opening.node, self._opening.at.seq)

    @property
    def existed(self) -> bool:
        node, opening = self._opening.node, self._opening
        return bool(node and node.existed) or self._opens.was_there(opening.path)

    @property
    def named(self) -> bool:
        return self._opens.is_named(self._opening, self.process)

    @property
    def swept(self) -> bool:
        return bool(self.searched)

    @property
    def searched(self) -> str:
        return valid(self._opens.searches.searched(self._opening, self.process, self.named))

    @property
    def other_process(self) -> bool:
        found = _IN_PROC.match(self._opening.path)
        opener = self._opening.process
        return bool(found and int(found[1]) not in (opener.pid, opener.inner_pid))
