"""What a search showed, against what the search program printed.

Clients sort, page and lay out the rows in ways of their own, so a row is known by its words.
"""

import base64
import contextlib
import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from onlooker.clients.claims import Difference, Search, Shown, Undecidable
from onlooker.judge.comparison.client_notices import Author
from onlooker.judge.comparison.merged_streams import is_subsequence
from onlooker.observed.entities import Image
from onlooker.observed.programs import SEARCHERS
from onlooker.protocols.json_documents import Document, mapping, parsed, string
from onlooker.text import lossless, raw

_WORD = re.compile(r"[^\W\d_]+|\d+")
_LAYOUT = re.compile(
    r"\A\s*(?:File: |Line |L(?=\d))|\[Omitted long [a-z ]+\]|\.\.\.( \[truncated\])?\Z"
)
_FRAME = re.compile(
    r"(?:Found \d|No (?:files|matches)|Output too large|Preview \(|[\[(<]|-*\Z|\.\.\.)"
)
_COUNT = re.compile(r"Found (\d{1,9}) (?:match|file)")
_IS_CUT = re.compile(r"(?i)truncat|too large|limit|pagination|more matches|showing")
_PATH_END = re.compile(r"[\0:|]|-(?=\d+-[^/]*\Z)")
_CONTEXT_ROW = re.compile(r"L\d+-")
_REMINDER = re.compile(r"(?s)\n\n<([\w-]+)>.*</\1>\s*\Z")
_DESCRIPTOR = re.compile(r"/proc/\w+/fd/\d+\Z")
"""A client may open the one file to search, and hand it over by this name."""
_LONG_ROW = 400


def is_search_for(claim: Search, image: Image) -> bool:
    name, words = posixpath.basename(image.argv[0]), image.argv[1:]
    if name not in SEARCHERS and (name, *words[:1]) != (b"git", b"grep"):
        return False
    if claim.for_names != (b"--files" in words):
        return False
    if claim.lists_files not in (None, b"-l" in words):
        return False  # searches for one pattern may run side by side, and start in any order
    if not claim.certain and claim.place.startswith("/"):
        # One that failed may have started nothing, and must not take the next try's program.
        place, top = lossless(_place(image)), posixpath.normpath(claim.place)
        if not (_DESCRIPTOR.match(place) or PurePosixPath(place).is_relative_to(top)):
            return False
    pattern, given = raw(claim.script), {word.removeprefix(b"--glob=") for word in words}
    return pattern in given or (claim.for_names and any(_is_rest(pattern, w, image) for w in given))


def _is_rest(pattern: bytes, word: bytes, image: Image) -> bool:
    """A glob's fixed folders may be where the program looks, and only the rest its pattern."""
    folders = pattern.removesuffix(b"/" + word.removeprefix(b"/"))
    ending = posixpath.normpath(b"/" + folders).rstrip(b"/") + b"/"
    looks_there = (_place(image) + b"/").endswith(ending)
    return folders != pattern and (pattern.startswith(b"/") or looks_there)


def _place(image: Image) -> bytes:
    return posixpath.normpath(posixpath.join(image.cwd, image.argv[-1]))


def lists_nothing(claim: Search) -> bool:
    """A client needs no program to see that a glob's folder is not there."""
    lines = (line for shown in claim.shown for line in str(shown.text).split("\n"))
    return claim.for_names and all(map(_FRAME.match, lines))


def search_differs(
    claim: Search, shown: Shown, stdout: bytes, image: Image, author: Author
) -> Difference | None:
    assert isinstance(shown.text, str)
    named = ((claim.place if _DESCRIPTOR.match(p) else p, rest) for p, rest in _rows(stdout))
    rows = [(tuple(_WORD.findall(path)), _WORD.findall(rest)) for path, rest in named]
    around = set(
        _WORD.findall(f"{claim.place} {lossless(image.cwd)} {claim.script * claim.for_names}")
    )
    holders: dict[str, list[int]] = {}
    for number, (path, rest) in enumerate(rows):
        for word in {*path, *rest}:
            holders.setdefault(word, []).append(number)
    lines, used = _REMINDER.sub("", shown.text).split("\n"), set[int]()
    frame = [line for line in lines if _FRAME.match(line)]
    is_cut = shown.is_partial or any(map(_IS_CUT.search, frame))
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        # After plain grep, a client reads the lines around a match by itself.
        if _FRAME.match(line) or (_CONTEXT_ROW.match(line) and not stdout.startswith(b'{"')):
            continue
        name, *rest = _PATH_END.split(_LAYOUT.sub("", line), maxsplit=1)
        own = [word for word in _WORD.findall(name) if not ("/" in name and word in around)]
        own += _WORD.findall("".join(rest))
        own = own[:-1] if len(line) > _LONG_ROW or following == "..." else own
        found = set.intersection(*(set(holders.get(word, ())) for word in own)) if own else set()
        found = {n for n in found if is_subsequence(own, [*rows[n][0], *rows[n][1]])}
        if own and not found:
            return Difference(raw(line), stdout)
        used |= found if own else set(range(len(rows)))
    missing = {path for path, _ in rows} - {rows[n][0] for n in used}
    counted = [int(count[1]) for line in frame if (count := _COUNT.match(line))]
    if any(count > len(rows) for count in counted):
        return Difference(raw(frame[0]), stdout)
    if missing and not is_cut:
        if author.is_trusted:
            raise Undecidable("it leaves out files with matches, which its settings may explain")
        return Difference(raw(shown.text), stdout)
    return None


def _rows(stdout: bytes) -> Iterator[tuple[str, str]]:
    """Each path, and what follows it."""
    text = stdout.decode("utf-8", "replace")
    for line in text.split("\0" if text.endswith("\0") else "\n"):
        record = mapping(parsed(line)) if line.startswith(('{"type":', '{"data":')) else {}
        data = mapping(record.get("data"))
        if "lines" in data:
            path, found = (_text(mapping(data.get(key))) for key in ("path", "lines"))
            first = data["line_number"] if type(data.get("line_number")) is int else 0
            for number, row in enumerate(found.removesuffix("\n").split("\n"), first):
                yield path, f"{number} {row}"
        elif not record and line not in ("", "--"):
            path, *rest = _PATH_END.split(line, maxsplit=1)
            yield path, "".join(rest)


def _text(value: Document) -> str:
    with contextlib.suppress(ValueError):
        data = base64.b64decode(string(value.get("bytes")))
        return string(value.get("text")) or data.decode("utf-8", "replace")
    return ""
