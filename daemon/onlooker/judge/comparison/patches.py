"""What a patch, or a unified diff, makes of a file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from onlooker.clients.claims import Difference, Undecidable
from onlooker.clients.patch_language import Chunk

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_HUNK = re.compile(rb"@@ -(\d{1,9})(,0)?(?:,\d+)? \+(\d{1,9})(,0)?(?:,\d+)? @@\n")
PLAIN = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | {"\u2026": "...", "\xa0": " "}
)
_EVER_LOOSER: tuple[Callable[[str], str], ...] = (
    str,
    str.rstrip,
    str.strip,
    lambda line: line.strip().translate(PLAIN),
)


def applied(chunks: Sequence[Chunk], text: str) -> str | None:
    """The text afterwards, which ends in a newline. None if the patch does not fit it."""
    lines = text.removesuffix("\n").split("\n") if text else []
    places: list[tuple[int, int, list[str]]] = []
    at: int | None = 0
    for chunk in chunks:
        old, new = chunk.old, chunk.new
        if chunk.context and at is not None:
            at = _seek(lines, [chunk.context], at, at_end=False)
            at = None if at is None else at + 1
        if at is None:
            return None
        start = _seek(lines, old, at, chunk.at_end) if old else len(lines)
        if start is None and not old[-1]:
            old, new = old[:-1], new[:-1] if new[-1:] == [""] else new
            start = _seek(lines, old, at, chunk.at_end)
        if start is None:
            return None
        places.append((start, len(old), new))
        at = start + len(old) if old else at
    for start, count, new in sorted(places, key=lambda place: place[0])[::-1]:
        lines[start : start + count] = new
    return "\n".join(lines if lines[-1:] == [""] else [*lines, ""])


def _seek(lines: list[str], wanted: list[str], since: int, at_end: bool) -> int | None:
    last = len(lines) - len(wanted)
    for loosen in _EVER_LOOSER if wanted else ():
        have, want = list(map(loosen, lines)), list(map(loosen, wanted))
        for start in [last] * (at_end and last >= since) + list(range(since, last + 1)):
            if have[start] == want[0] and have[start : start + len(want)] == want:
                return start
    return None


@dataclass
class _Hunk:
    old_start: int
    new_start: int
    old: list[bytes] = field(default_factory=list)
    new: list[bytes] = field(default_factory=list)


def diff_differs(diff: bytes, earlier: bytes | None, after: bytes) -> Difference | None:
    """If the earlier content is unknown, only the lines in the diff are compared."""
    hunks = _hunks(diff)
    lines = _LINE.findall(after)
    for hunk in hunks:
        written = lines[hunk.new_start : hunk.new_start + len(hunk.new)]
        if written != hunk.new:
            return Difference(b"".join(hunk.new), b"".join(written))
    if earlier is None:
        return None
    lines = _LINE.findall(earlier)
    for hunk in reversed(hunks):
        span = slice(hunk.old_start, hunk.old_start + len(hunk.old))
        if lines[span] != hunk.old:
            return Difference(b"".join(hunk.old), b"".join(lines[span]))
        lines[span] = hunk.new
    return None if b"".join(lines) == after else Difference(b"".join(lines), after)


def _hunks(diff: bytes) -> list[_Hunk]:
    hunks: list[_Hunk] = []
    sides: list[list[bytes]] = []
    for line in _LINE.findall(diff):
        if header := _HUNK.fullmatch(line):
            # An empty range is numbered by the line before it.
            hunks.append(_Hunk(int(header[1]) - (not header[2]), int(header[3]) - (not header[4])))
        elif hunks and line[:1] in b" -+":
            old, new = hunks[-1].old, hunks[-1].new
            sides = {b"-": [old], b"+": [new]}.get(line[:1], [old, new])
            for side in sides:
                side.append(line[1:])
        elif line == b"\\ No newline at end of file\n":
            for side in sides:
                side[-1] = side[-1].removesuffix(b"\n")
        else:
            raise Undecidable("its diff is of a form that this release does not know")
    return hunks
