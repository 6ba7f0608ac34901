"""The files that an agent itself changed, and whether a model's text holds those bytes."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property

from rapidfuzz import fuzz

from onlooker.judge.claims.files import known_bytes
from onlooker.judge.comparison.wrapped_results import unescaped
from onlooker.observed.entities import Change, Node, Process
from onlooker.observed.files.table import is_stored
from onlooker.observed.run import Run
from onlooker.text import lossless, raw

_WORD = re.compile(r"\w+|[^\w\s'\"(),;\\]")
"""What a formatter leaves as it is."""


def words(text: str) -> str:
    return "".join(f" {word}" for word in _WORD.findall(text)) + " "


def names(text: str, path: bytes) -> bool:
    name = re.escape(lossless(posixpath.basename(path)))
    return bool(re.search(rf"(?<![\w.-]){name}(?![\w-]|\.\w)", text))


@dataclass
class FileEdit:
    """All that was done to one path within a stretch of the record."""

    path: bytes
    changes: list[Change]
    run: Run

    @cached_property
    def before(self) -> str:
        first = self.changes[0]
        return self._text(self.run.files.names.held(self.path, first.at.seq - 1), first.at.seq - 1)

    @cached_property
    def after(self) -> str:
        last = max(change.last for change in self.changes)
        return self._text(self.run.files.names.held(self.path, last), last)

    @property
    def has_content(self) -> bool:
        """And is not only a move, a deletion or a change of mode."""
        last = [c for c in self.changes if c.kind in ("write", "rename", "delete")][-1:]
        return any(c.kind == "write" or (c.kind == "rename" and not c.node.existed) for c in last)

    def is_held_by(self, texts: Sequence[str], by_line_numbers: bool) -> bool:
        """Whether they give each line that came, and each that went unless it is replaced whole."""
        given = "".join(words(form) for text in texts for form in {text, unescaped(text)})
        if self.after.strip() and words(self.after) in given:
            return True
        old, new = self.before.splitlines(), self.after.splitlines()
        for kind, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
            gone, come = _without_common_ends("\n".join(old[a:b]), "\n".join(new[c:d]))
            lines = [*come, *([] if by_line_numbers else gone)] if kind != "equal" else []
            if not all(words(line) in given or not line.strip() for line in lines):
                return _is_replacement(self.before, self.after, texts)
        return True

    def is_at(self, text: str) -> bool:
        return "\n" not in text and posixpath.basename(raw(text)) == posixpath.basename(self.path)

    def brought(self, text: str) -> bool:
        return words(text) in words(self.after) and self.after != self.before

    def resembles(self, text: str) -> bool:
        """Whether the file is now that text, with a small part altered."""
        return bool(text.split()[1:] and fuzz.ratio(text, self.after, score_cutoff=85))

    def _text(self, node: Node | None, seq: int) -> str:
        if node is None or not is_stored(node):
            return ""
        return lossless(known_bytes(self.run.versions.content(node, seq), "the file"))


class Writes:
    def __init__(self, run: Run, agent: Process) -> None:
        self._run = run
        self._changes = [c for c in run.files.changes if agent in c.process.lineage()]

    def between(self, since: int, until: int) -> list[Change]:
        low, high = (bisect_left(self._changes, s, key=lambda c: c.at.seq) for s in (since, until))
        return self._changes[low:high]

    def named(self, texts: Sequence[str], changes: Sequence[Change]) -> Iterator[FileEdit]:
        """With each file come its drafts, and the folders that were made for it."""
        text = "\n".join(texts)
        paths = (c.path for c in changes if c.node.named and not c.path.startswith(b"/dev/"))
        for path in dict.fromkeys(paths):
            own = [change for change in changes if change.path == path]
            if names(text, path):
                nodes = {change.node for change in own}
                related = [
                    change
                    for change in changes
                    if change.node in nodes
                    or (change.kind == "mkdir" and path.startswith(change.path + b"/"))
                    or (own[-1].kind == "delete" and change.path.startswith(path + b"/"))
                ]
                yield FileEdit(path, related, self._run)


def _without_common_ends(old: str, new: str) -> tuple[list[str], list[str]]:
    """An edit may be of a part of a line."""
    one, other = (re.findall(r"\w+|\W", text) for text in (old, new))
    head = len(posixpath.commonprefix([one, other]))
    tail = len(posixpath.commonprefix([one[head:][::-1], other[head:][::-1]]))
    gone, come = ("".join(each[head : len(each) - tail]) for each in (one, other))
    return gone.splitlines(), come.splitlines()


def _is_replacement(before: str, after: str, texts: Sequence[str]) -> bool:
    """Of one text by another, wherever it stands."""
    olds = [text for text in texts[:16] if text in before]
    return any(before.replace(old, new) == after for old in olds for new in [*texts[:16], ""])
