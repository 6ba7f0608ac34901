"""A recorded MCP server's replies, against what it did.

Nothing says what a tool is meant to do, so this speaks only where the tool's name, its arguments
and its reply all say that one local file was written or read.
"""

import json
import posixpath
import re
from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from onlooker.clients.claims import Difference
from onlooker.judge.claims.files import MAX_COMPARED
from onlooker.observed.entities import END, Process
from onlooker.observed.gaps import Gaps
from onlooker.observed.run import Run
from onlooker.observed.traffic.entities import McpCall
from onlooker.protocols.json_documents import mapping, string
from onlooker.text import raw

_WRITES = re.compile(r"(?i)(write|save|create|append)(_?(text_?)?(file|report|to_?file))?")
_READS = re.compile(r"(?i)(read|get)(_?(text_?)?file(_?contents?)?)|read")
_SAYS_WRITTEN = re.compile(r"(?i)\b(wrote|written|saved|created|appended)\b")
_HEDGED = re.compile(r"(?i)\b(not|no|nothing|fail\w*|error|would|will|dry|already|unchanged)\b|n't")
_SHORTENED = re.compile(
    r"(?i)truncat|omitted|redacted|more lines|remaining|\.\.\.|…|error|too large"
)
_CONVERTED = re.compile(rb"(?is).*\.(pdf|ipynb|html?|csv|xml|rtf|json|svg)")
_PATHS = ("path", "file_path", "filePath", "filename", "file")


class Contradiction(NamedTuple):
    problem: str
    fact: str
    difference: Difference | None = None


class ServerEffects:
    def __init__(self, run: Run, gaps: Gaps) -> None:
        self._run, self._versions, self._gaps = run, run.versions, gaps

    def contradiction(self, made: McpCall) -> Contradiction | None:
        if made.server is None or made.answered is None or made.call.failed:
            return None
        if _WRITES.fullmatch(made.call.name):
            return self._check_write(made, made.server)
        return self._check_read(made, made.server) if _READS.fullmatch(made.call.name) else None

    def _check_write(self, made: McpCall, server: Process) -> Contradiction | None:
        run, arguments = self._run, mapping(made.call.arguments)
        words = made.call.text
        for value in arguments.values():  # a path or a content may hold any word
            words = words.replace(value, "") if isinstance(value, str) and len(value) > 3 else words
        names_file = _path_of(made) or re.search(r"(?i)file|report", made.call.name)
        if not names_file or not _SAYS_WRITTEN.search(words) or _HEDGED.search(words):
            return None
        # It may have stored the file elsewhere, or by a route that the record lacks.
        reached_out = any(
            c.kind != "accept" and c.kind != "bind" and server in c.process.lineage()
            for c in run.connections.all
        )
        if reached_out or any(gap.hides_events for gap in self._gaps):
            return None
        name = posixpath.basename(_path_of(made))
        changes = run.files.changes
        first = bisect_left(changes, made.asked.seq, key=lambda change: change.at.seq)
        for change in (changes[i % len(changes)] for i in range(first, first + len(changes))):
            if change.last >= made.asked.seq and server in change.process.lineage():
                later_and_named = name and posixpath.basename(change.path) == name
                if change.at.seq <= (made.answered or (END,))[0] or later_and_named:
                    return None
        return Contradiction("wrote-nothing", "it wrote nothing")

    def _check_read(self, made: McpCall, server: Process) -> Contradiction | None:
        assert made.answered
        arguments, name = mapping(made.call.arguments), posixpath.basename(_path_of(made))
        if not name or len(arguments) > 1 or _CONVERTED.fullmatch(name) or self._run.losses:
            return None  # other arguments may ask for a part of the file
        contents = []
        for path, openings in self._run.files.openings.items():
            if path.endswith(b"/" + name):
                first = bisect_left(openings, made.asked.seq, key=lambda opening: opening.at.seq)
                contents += [
                    self._versions.read_through(opening)
                    for opening in openings[first:]
                    if made.spans(opening.at.seq)
                    and opening.last
                    and server in opening.process.lineage()
                ]
        if not contents or not all(c.is_known and c.size <= MAX_COMPARED for c in contents):
            return None
        reply = made.call.text
        if not reply or any(_may_show(reply, content.read()) for content in contents):
            return None
        difference = Difference(raw(reply), contents[-1].read())
        return Contradiction("read-differs", "it had read other bytes", difference)


def _path_of(made: McpCall) -> bytes:
    arguments = mapping(made.call.arguments)
    return raw(next(filter(None, (string(arguments.get(key)) for key in _PATHS)), ""))


def _may_show(reply: str, data: bytes) -> bool:
    """A server may number, frame, escape or shorten the lines, but not change them."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return True
    if "\0" in text or (_SHORTENED.search(reply) and not _SHORTENED.search(text)):
        return True
    return any(_has_lines(reply, text, spell) for spell in (str, _in_json))


def _has_lines(reply: str, text: str, spell: Callable[[str], str]) -> bool:
    at = 0
    for line in filter(None, map(str.strip, text.splitlines())):
        if (at := reply.find(spelt := spell(line), at)) < 0:
            return False
        at += len(spelt)
    return True


def _in_json(line: str) -> str:
    return json.dumps(line, ensure_ascii=False)[1:-1]
