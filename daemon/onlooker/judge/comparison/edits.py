"""What a write or an edit was said to do, against the file's bytes before and after."""

import codecs
import difflib
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from os.path import commonprefix

from onlooker.clients.claims import (
    CellEdit,
    Diff,
    Difference,
    Edit,
    FileWrite,
    NewContent,
    Replacement,
    Undecidable,
)
from onlooker.clients.patch_language import Section
from onlooker.judge.comparison import exact_text, notebooks, patches
from onlooker.judge.comparison.client_notices import Author, squeezed
from onlooker.judge.comparison.merged_streams import encoded
from onlooker.judge.comparison.reads import decoded
from onlooker.text import raw

Before = Callable[[], bytes | None]
"""Gives the earlier content, or None if that is unknown."""

_FRONT_MATTER = re.compile(r"(?s)---\n(.*?)\n---\n(.*)")
_ESCAPE = re.compile(r"""\\+([ntr])|\\+(?=['"`\\\n$])""")
_MOST_PLACES = 1000
_ALIKE = 0.6


def write_differs(
    claim: FileWrite, before: Before, after: bytes, formatted: Iterable[bytes], author: Author
) -> Difference | None:
    """`formatted` are the versions that programs made of the file straight after."""
    if claim.before is not None and (earlier := before()) is not None:
        said, held = (squeezed(text) for text in (claim.before, decoded(earlier)))
        if said != held and said != squeezed(earlier.decode("utf-8", "replace")):
            return Difference(raw(claim.before), earlier)
    if claim.form == "exact":
        return _exactly(claim.edits[0], before, after)
    differences = [_differs(edit, before, after, formatted, author) for edit in claim.edits]
    is_reported = len(differences) > 1 and differences[0] and not any(differences[1:])
    if is_reported and author.is_trusted and _is_text(before() or b""):
        raise Undecidable("the client reports truly another change than it was asked for")
    return next(filter(None, differences), None)


def _exactly(edit: Edit, before: Before, after: bytes) -> Difference | None:
    if isinstance(edit, NewContent):
        content = after if edit.text is None else raw(edit.text)
        content = _known(before) + content if edit.is_appended else content
        if after not in (content, encoded(edit.text or "")):
            return Difference(content, after)
        digest = hashlib.sha256(after).hexdigest() if edit.sha256 else ""
        return None if edit.sha256.lower() == digest else Difference(raw(edit.sha256), raw(digest))
    assert isinstance(edit, tuple)
    ((old, new, everywhere),) = edit
    texts = [text for text in exact_text.readings(_known(before)) if old in text]
    edited = [raw(text.replace(old, new, -1 if everywhere else 1)) for text in texts]
    return None if after in edited else Difference(edited[0] if edited else raw(old), after)


def _differs(
    edit: Edit, before: Before, after: bytes, formatted: Iterable[bytes], author: Author
) -> Difference | None:
    if isinstance(edit, NewContent):
        return _content_differs(edit.text or "", before, after, author)
    if isinstance(edit, CellEdit):
        return notebooks.edit_differs(edit.arguments, _known(before), after)
    if isinstance(edit, Diff) and edit.is_whole:
        return patches.diff_differs(encoded(edit.text), before(), after)
    if isinstance(edit, Diff):
        return _display_differs(edit.text, before(), [after, *formatted])
    if isinstance(edit, Section):
        return _patch_differs(edit, before, after)
    text, result = _text(_known(before)), _text(after)
    *earlier, last = (Replacement(_plain(e.old), _plain(e.new), e.everywhere) for e in edit)
    for each in earlier:
        text = next(_replaced(text, each), text)
    expected = list(_replaced(text, last))
    if result in expected or _is_loosely_replaced(text, last, result):
        return None
    return Difference(raw(expected[0] if expected else f"{last.old} -> {last.new}"), raw(result))


def _known(before: Before) -> bytes:
    if (data := before()) is None:
        raise Undecidable("the file's earlier content is not in the record")
    return data


def _text(data: bytes) -> str:
    """A byte that is not UTF-8 stays itself, so an edit that loses one is seen to."""
    return decoded(data, "surrogateescape").replace("\r\n", "\n")


def _is_text(data: bytes) -> bool:
    return decoded(data, "surrogateescape") == decoded(data)


def _plain(claimed: str) -> str:
    return _text(encoded(claimed))


def _content_differs(text: str, before: Before, after: bytes, author: Author) -> Difference | None:
    """A client keeps the mark and the line ends that a file had."""
    if after == encoded(text):
        return None
    said, written, earlier = _plain(text), _text(after), before()
    marks = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    had_a_form = earlier is None or earlier.startswith(marks) or b"\r\n" in earlier
    if said == written and (had_a_form or author.is_makers):
        return None
    if author.is_makers and (_lines(said) == _lines(written) or _gained_keys(said, written)):
        return None
    return Difference(encoded(text), after)


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.rstrip().split("\n")]


def _gained_keys(said: str, written: str) -> bool:
    """A client notes in the front matter of a file of its own when, and in which run, it wrote."""
    one, other = _FRONT_MATTER.fullmatch(said), _FRONT_MATTER.fullmatch(written)
    if not (one and other and one[2].strip() == other[2].strip()):
        return False
    kept = set(re.findall(r"\w+", other[1]))
    return kept.issuperset(re.findall(r"\w+", one[1]))


def _replaced(text: str, edit: Replacement) -> Iterator[str]:
    if not edit.old and not text.strip():
        yield edit.new
    elif edit.old and edit.old in text:
        count = -1 if edit.everywhere else 1
        yield text.replace(edit.old, edit.new, count)
        # JavaScript gives a dollar sign in a replacement its meaning.
        expanded = re.sub(r"\$[$&]", lambda sign: "$" if sign[0] == "$$" else edit.old, edit.new)
        yield text.replace(edit.old, expanded, count)
        if not edit.new:  # a deletion takes its line end with it
            yield text.replace(edit.old + "\n", "", count)


def _is_loosely_replaced(text: str, edit: Replacement, result: str) -> bool:
    """Clients overlook blanks, quotes and escapes in the old text, and fit the new to the file."""
    lines, changed = text.rstrip("\n").split("\n"), result.rstrip("\n").split("\n")
    same = sum(len(commonprefix([lines[::way], changed[::way]])) for way in (1, -1))  # noqa: RUF071
    if edit.old in text and not edit.everywhere and len(lines) - same > edit.old.count("\n") + 2:
        return False  # more has changed than the one place
    is_exact = edit.old in text
    was, now = _bare(text), _bare(result)
    for old, new in {
        (_bare(edit.old), _bare(edit.new)),
        (_unescaped(edit.old), _unescaped(edit.new)),
    }:
        if edit.everywhere and old and now == was.replace(old, new):
            return True
        for span in _spans(was, new, now):
            if span == old or (not is_exact and _are_alike(span, old)):
                return bool(old)
    return False


def _bare(text: str) -> str:
    return "".join(text.translate(patches.PLAIN).split())


def _unescaped(text: str) -> str:
    return _bare(_ESCAPE.sub("", text))


def _spans(text: str, new: str, result: str) -> Iterator[str]:
    """Each stretch of the text which, with `new` in its place, gives the result."""
    head, tail = (len(commonprefix([text[::way], result[::way]])) for way in (1, -1))  # noqa: RUF071
    at = result.find(new, max(len(result) - len(new) - tail, 0))
    for _ in range(_MOST_PLACES):
        if not 0 <= at <= head:
            return
        if (end := len(text) - (len(result) - at - len(new))) >= at:
            yield text[at:end]
        at = result.find(new, at + 1)
    raise Undecidable("the file repeats itself too much to tell what was replaced")


def _are_alike(one: str, other: str) -> bool:
    return difflib.SequenceMatcher(None, one, other).quick_ratio() >= _ALIKE


def _patch_differs(section: Section, before: Before, after: bytes) -> Difference | None:
    expected: str | None = "\n".join(line for chunk in section.chunks for line in chunk.new)
    if section.kind != "add":
        expected = patches.applied(section.chunks, _text(_known(before)))
    if expected is None:
        return Difference(b"a patch that does not fit the file", after)
    is_same = _lines(expected.removeprefix("\ufeff")) == _lines(_text(after))
    return None if is_same else Difference(raw(expected), after)


def _display_differs(diff: str, earlier: bytes | None, versions: list[bytes]) -> Difference | None:
    """Each line that it adds is in the new content, and each that it removes was in the old."""
    rows = diff.partition("\n@@ ")[2].split("\n")[1:]
    sides = {"+": versions, "-": [] if earlier is None else [earlier]}
    for sign, contents in sides.items():
        texts = [squeezed(decoded(content)) for content in contents]
        for row in rows if texts else ():
            if row.startswith(sign) and not any(squeezed(row[1:]) in text for text in texts):
                return Difference(raw(row), contents[0])
    return None
