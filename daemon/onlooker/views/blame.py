"""Who wrote each line of a file.

A file's life is cut where bytes were overwritten or it was emptied. Within each stretch the
positions of the writes say who wrote what. Between two, a line that stayed keeps its author, as
does one that survives a save through a temporary file.
"""

import heapq
from bisect import bisect_right
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from onlooker.bundle.events import Transfer
from onlooker.bundle.frames import DiskEntry
from onlooker.bundle.layout import Kind
from onlooker.errors import UsageError
from onlooker.judge.judgement import Judgement
from onlooker.observed.entities import Change, Moment, Node
from onlooker.observed.files.content import Content, Origin
from onlooker.redaction.view_masker import Masker
from onlooker.views.claim_links import ClaimLinks

_MAX_SIZE = 64 << 20
_MAX_PAIRS = 25_000_000


class LineAuthor(NamedTuple):
    change: Change
    at: Moment


class Line(NamedTuple):
    text: bytes
    author: LineAuthor | None
    is_known: bool


class _Revision(NamedTuple):
    seq: int
    author: LineAuthor
    start: int = 0
    end: int = 0
    is_overwrite: bool = False
    replaced: Node | None = None


def blame(
    found: tuple[Node, int] | DiskEntry, judgement: Judgement, masker: Masker
) -> list[dict[str, Any]]:
    if isinstance(found, DiskEntry):
        lines, source = _lines(judgement.run.versions.kept(found), []), "outside the record"
    else:
        lines, source = _History(judgement).lines(*found), "before the run"
    links = ClaimLinks(judgement)
    authors: dict[Change, dict[str, Any]] = {}
    rows: list[dict[str, Any]] = []
    for line, text in zip(lines, masker.lines([line.text for line in lines]), strict=True):
        row = {"line": len(rows) + 1, "text": text if line.is_known else None, "origin": source}
        rows.append(row | dict.fromkeys(("event", "time", "pid", "program", "call")))
        if line.author:
            change, at = line.author
            if change not in authors:
                authors[change] = _described(change, judgement, links, masker)
            rows[-1] |= authors[change] | {"event": at.seq, "time": links.seconds(at.time)}
    return rows


def _described(
    change: Change, judgement: Judgement, links: ClaimLinks, masker: Masker
) -> dict[str, Any]:
    image, number = change.process.image_at(change.last), links.of_change(change)
    row: dict[str, Any] = {
        "origin": judgement.attribution.of_change(change),
        "pid": change.process.pid,
    }
    row["program"] = masker.text(image.path if image else b"")
    if number is not None:
        case, outcome = links.claims[number]
        claim = case.logged.claim
        names = {"id": claim.id, "tool": claim.tool, "subject": claim.subject}
        row["call"] = {key: masker.text(value, 200) for key, value in names.items()}
        row["call"] |= {"line": claim.line, "outcome": outcome.status}
        row["call"]["source"] = case.logged.log.source
    return row


class _History:
    def __init__(self, judgement: Judgement) -> None:
        self._judgement = judgement

    def lines(self, node: Node, until: int) -> list[Line]:
        # Each save through a temporary file is a new file, so the chain is followed back first.
        chain = [(node, until)]
        while move := _last_replacement(*chain[-1]):
            assert move.displaced
            chain.append((move.displaced, move.at.seq - 1))
        lines: list[Line] = []
        for link in reversed(chain):
            lines = self._own(*link, replaced=lines)
        return lines

    def _own(self, node: Node, until: int, replaced: list[Line]) -> list[Line]:
        content = self._judgement.run.versions.content
        steps = self._steps(node, until)
        lines: list[Line] | None = None
        stretch: list[_Revision] = []
        reached, seq = 0, 0
        for step in steps:
            if lines is None:
                lines = _lines(content(node, step.seq - 1), [])
            overwrites = (
                step.start < reached and step.author.change is not stretch[-1].author.change
            )
            if stretch and (step.is_overwrite or step.replaced or overwrites):
                lines = _inherit(_lines(content(node, step.seq - 1), stretch), lines)
                stretch, reached = [], 0
            if step.replaced:
                lines = _inherit([_or_by(line, step.author) for line in lines], replaced)
            else:
                stretch.append(step)
                reached, seq = max(reached, step.end), step.seq
        last = _lines(content(node, until), stretch if seq else [])
        return _inherit(last, lines or [])

    def _steps(self, node: Node, until: int) -> Iterator[_Revision]:
        writes: dict[int, list[Change]] = {}
        for change in node.changes:
            if change.kind == "write":
                writes.setdefault(change.process.pid, []).append(change)

        def author(pid: int, seq: int, time: int) -> LineAuthor:
            own = writes[pid]
            index = max(bisect_right(own, seq, key=lambda change: change.at.seq) - 1, 0)
            return LineAuthor(own[index], Moment(seq, time))

        def transfers() -> Iterator[_Revision]:
            for event in self._judgement.run.versions.events(node, 0, until):
                if event.kind != Kind.READ and event.file == node.id and event.pid in writes:
                    start = event.position + (event.at if isinstance(event, Transfer) else 0)
                    by = author(event.pid, event.seq, event.time)
                    yield _Revision(event.seq, by, start, start + event.length)

        edits = (
            _Revision(e.seq, author(e.author.pid, e.seq, e.time), is_overwrite=not e.start)
            for e in node.edits
            if e.seq <= until
        )
        move = _last_replacement(node, until)
        moves = (
            [_Revision(move.at.seq, LineAuthor(move, move.at), replaced=move.displaced)]
            if move
            else []
        )
        return heapq.merge(transfers(), edits, moves, key=lambda step: step.seq)


def _last_replacement(node: Node, until: int) -> Change | None:
    moves = (c for c in reversed(node.changes) if c.at.seq <= until and c.kind == "rename")
    return next((move for move in moves if move.displaced and move.displaced.is_regular), None)


def _or_by(line: Line, author: LineAuthor) -> Line:
    return line if line.author else line._replace(author=author)


def _lines(content: Content, stretch: list[_Revision]) -> list[Line]:
    """Each goes to the last write that touched it, or else to whoever last reshaped the file."""
    if content.size > _MAX_SIZE:
        raise UsageError(f"the file grew past {_MAX_SIZE >> 20} MiB, which is too large to blame")
    texts = content.read().split(b"\n")
    texts = texts if texts[-1] else texts[:-1]
    starts = [0]
    for text in texts:
        starts.append(starts[-1] + len(text) + 1)

    def touched(start: int, end: int) -> range:
        return range(
            bisect_right(starts, start) - 1, min(bisect_right(starts, end - 1), len(texts))
        )

    authors: list[LineAuthor | None] = [stretch[-1].author if stretch else None] * len(texts)
    for step in stretch:
        for index in touched(max(step.start, 0), step.end) if step.end > step.start else ():
            authors[index] = step.author
    unknown = {index for span in content.ranges(Origin.UNKNOWN) for index in touched(*span)}
    lines = [Line(text, authors[i], i not in unknown) for i, text in enumerate(texts)]
    return lines if content.size_known else [*lines, Line(b"", None, False)]


def _inherit(new: list[Line], old: list[Line]) -> list[Line]:
    lines = list(new)
    for was, now, count in matching([line.text for line in old], [line.text for line in new]):
        for offset in range(count):
            if old[was + offset].is_known and new[now + offset].is_known:
                lines[now + offset] = old[was + offset]
    return lines


def matching(old: list[bytes], new: list[bytes]) -> list[tuple[int, int, int]]:
    """Blocks that are in both. A middle that is too large to compare counts as rewritten."""
    most, head, tail = min(len(old), len(new)), 0, 0
    while head < most and old[head] == new[head]:
        head += 1
    while tail < most - head and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    fits = len(before) * len(after) <= _MAX_PAIRS
    middle = SequenceMatcher(None, before, after).get_matching_blocks() if fits else []
    blocks = [(head + was, head + now, count) for was, now, count in middle]
    return [(0, 0, head), *blocks, (len(old) - tail, len(new) - tail, tail)]
