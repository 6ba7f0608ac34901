"""Whether new lines of a file had come out of git's other history, or from the network."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from onlooker.bundle.layout import Kind
from onlooker.clients.claims import Fetch
from onlooker.judge.claims.matcher import Matcher
from onlooker.judge.facts.actors import Actors
from onlooker.judge.facts.line_changes import LineChanges
from onlooker.observed.entities import Change, Image, Process
from onlooker.observed.programs import family, output_of, program_of
from onlooker.text import valid

_SHOWING = frozenset(
    {"log", "show", "diff", "cat-file", "format-patch", "diff-tree", "grep", "archive"}
)
_TAKING = frozenset({"cherry-pick", "checkout", "restore", "merge", "reset", "switch", "rebase"})
_LISTING = frozenset({"log", "blame", "annotate", "rev-list", "bisect"})
_EVERYWHERE = re.compile(r"--(all|branches|remotes|tags|glob|reflog|walk-reflogs|batch.*)(=.*)?|-g")
_VALUED = frozenset({"-C", "-c", "-S", "-G", "-L", "-e", "-b", "-B", "--grep", "--author"})
_HASH = re.compile(r"\b[0-9a-f]{7,64}\b")
_OWN_PAST = re.compile(r"(HEAD|@|\d{1,3}|stash(@\{\d+\})?)?")
_COMMON = re.compile(r"(import|from|use|using|package|#include) ")
_DOWNLOADERS = frozenset({"curl", "wget", "gh"})
_SHORTEST_LINE = 8
_LEAST = {"history": 12, "network": 24}
"""Fewer characters than this can be alike by chance."""
_MOST_LINES, _MOST_FILES, _LARGEST = 256, 16, 1 << 20


class SeenText(NamedTuple):
    """Text that a process had got."""

    kind: str
    seq: int
    process: Process
    text: str


class CopiedLines:
    def __init__(self, matcher: Matcher, actors: Actors, line_changes: LineChanges) -> None:
        self._matcher, self._run, self._versions = matcher, matcher.run, matcher.run.versions
        self._actors, self._line_changes = actors, line_changes

    def source_of(self, change: Change) -> tuple[str, str]:
        """`history` or `network` with the command that got the lines, or two empty strings."""
        taker = self._history[1].get(change.process)
        takes = taker and taker.at.seq < change.at.seq  # a shell may write, and then become git
        sources = [source for source in self._seen if source.seq < change.last]
        if not (takes or sources) or not (lines := self._new_lines(change)):
            return "", ""
        if takes:
            return "history", self._actors.describe(change.process).command
        for source in sources:
            found = [x for x in lines if x in source.text or json.dumps(x)[1:-1] in source.text]
            if _is_most(found, lines, source.kind):
                found = [line for line in found if line not in self._workspace_text]
            if _is_most(found, lines, source.kind):
                return source.kind, self._actors.describe(source.process).command
        return "", ""

    def _new_lines(self, change: Change) -> list[str]:
        """Those that no earlier version had, since the agent's own work comes back from git too."""
        line_changes, after = self._line_changes, self._line_changes.after(change)
        seen = set(map(str.strip, line_changes.before(change).splitlines()))
        for earlier in self._run.files.changes_at[change.path]:
            if earlier.at.seq >= change.at.seq:
                break
            if earlier.kind in ("write", "rename"):
                seen.update(map(str.strip, line_changes.after(earlier).splitlines()))
        lines = dict.fromkeys(map(str.strip, after.splitlines()))
        new = (line for line in lines if line not in seen and len(line) >= _SHORTEST_LINE)
        return [line for line in new if not _COMMON.match(line)][:_MOST_LINES]

    @cached_property
    def _workspace_text(self) -> str:
        bundle = self._run.bundle
        kept = (e for e in bundle.survey("before") if e.blob is not None)
        return valid(b"".join(b"".join(bundle.blob(e.blob or 0, e.size)) for e in kept))

    @cached_property
    def _seen(self) -> list[SeenText]:
        return [*self._history[0], *self._downloads(), *self._fetched_by_client()]

    def _fetched_by_client(self) -> Iterator[SeenText]:
        """What a fetch tool gave the model. The page itself may be under TLS, or converted."""
        for case, outcome in self._matcher.results.values():
            claim, client = case.logged.claim, outcome.process or self._run.processes.command
            if isinstance(claim, Fetch) and client:
                texts = [page.text for page in claim.shown if isinstance(page.text, str)]
                texts += claim.exchange.results if claim.exchange else ()
                seq = next(iter(outcome.events), case.logged.at.seq)
                yield SeenText("network", seq, client, "\n".join(texts))

    @cached_property
    def _history(self) -> tuple[list[SeenText], dict[Process, Image]]:
        """What git showed from beyond HEAD's own past, and the commands that took from there."""
        sources: list[SeenText] = []
        takers = {}
        plain: list[tuple[Process, Image]] = []
        past: set[str] = set()
        for process in self._run.processes.all:
            image = process.images[-1] if process.images else None
            if image is None or not image.path.endswith(b"/git"):
                continue
            verb, revisions, everywhere = self._asked(image)
            while revisions and plain:
                shown = output_of(*plain.pop(), self._versions).text
                past.update(found[:7] for found in _HASH.findall(shown))
            if not everywhere and all(_HASH.fullmatch(r) and r[:7] in past for r in revisions):
                plain += [(process, image)] * (verb in _LISTING)
            elif verb in _TAKING:
                takers[process] = image
            elif verb == "worktree":
                sources += self._checked_out(process, image)
            elif verb in _SHOWING:
                text = output_of(process, image, self._versions).text
                sources.append(SeenText("history", image.at.seq, process, text))
        return sources, takers

    def _checked_out(self, process: Process, image: Image) -> Iterator[SeenText]:
        """The files of a second work tree that were then opened."""
        makers, files = set(family(process)), self._run.files
        for change in files.changes:
            is_theirs = change.kind == "write" and change.process in makers
            readers = (o.process for o in files.openings.get(change.path, ()) if is_theirs)
            if is_theirs and not makers.issuperset(readers):
                content = self._versions.content(change.node, change.last)
                yield SeenText("history", image.at.seq, process, valid(content.read(0, _LARGEST)))

    def _asked(self, image: Image) -> tuple[str, list[str], bool]:
        """git's subcommand, the revisions that may lie off HEAD's past, and whether it is told to
        look everywhere.
        """
        words, everywhere, arguments = [], False, iter(program_of(image).arguments)
        for word in arguments:
            if word == "--":
                break
            everywhere |= bool(_EVERYWHERE.fullmatch(word))
            if word in _VALUED:
                next(arguments, None)
            elif word.startswith("--source=") or not word.startswith("-"):
                words.append(word.removeprefix("--source="))
        verb, *rest = words or [""]
        names = self._run.files.names
        rest = rest[2:] if verb == "worktree" else rest  # after `add` and the folder
        rest = rest[1:] if verb == "grep" else [w for w in rest if w not in ("blob", "commit")]
        rest = [
            w
            for w in rest
            if not names.held(names.resolve(image.cwd, w.encode(errors="replace"), False))
        ]
        ends = (re.split(r"[~^:]", end)[0] for word in rest for end in re.split(r"\.\.\.?", word))
        return verb, [end for end in ends if not _OWN_PAST.fullmatch(end)], everywhere

    def _downloads(self) -> Iterator[SeenText]:
        connections = self._run.connections.all
        own_ports = {c.port for c in connections if c.kind == "bind" and not c.datagram}
        fetched: dict[Process, int] = {}
        for connection in connections:
            is_own = connection.port in own_ports and connection.is_loopback
            if connection.kind != "connect" or connection.datagram or is_own:
                continue
            actor = self._actors.describe(connection.process, connection.at.seq)
            is_tool = actor.by_agent and actor.disclosure != "client"  # all lines pass the client
            if connection.port and connection.sent and is_tool:
                fetched.setdefault(connection.process, connection.at.seq)
        nodes = (node for nodes in self._run.files.nodes.values() for node in nodes)
        for node in nodes if fetched else ():
            if node.connection and node.connection.port and node.connection.process in fetched:
                received = self._versions.stream(node, Kind.READ).read(0, _LARGEST)
                if not received.startswith(b"\x16\x03"):  # TLS
                    process = node.connection.process
                    yield SeenText("network", node.connection.at.seq, process, valid(received))
        yield from self._passed_on(fetched)

    def _passed_on(self, fetched: dict[Process, int]) -> Iterator[SeenText]:
        """What came under TLS or compression shows in what the process then printed or saved."""
        saved: dict[Process, list[Change]] = {process: [] for process in fetched}
        for change in self._run.files.changes if fetched else ():
            if change.kind == "write" and change.process in saved and change.node.is_regular:
                saved[change.process].append(change)
        for process, seq in fetched.items():
            image = process.image_at()
            if image is None:
                continue
            yield SeenText("network", seq, process, output_of(process, image, self._versions).text)
            is_download = self._actors.program(image)[0] in _DOWNLOADERS
            for change in saved[process] if len(saved[process]) <= _MOST_FILES else ():
                text = valid(self._versions.content(change.node, change.last).read(0, _LARGEST))
                yield SeenText("network", seq if is_download else change.last, process, text)


def _is_most(found: list[str], lines: list[str], kind: str) -> bool:
    size = sum(map(len, found))
    return size >= _LEAST[kind] and size * 2 > sum(map(len, lines))
