"""What a read showed, against the bytes that the client read."""

import base64
import codecs
import contextlib
import hashlib
import re

from onlooker.clients.claims import Difference, FileRead, Shown, Undecidable
from onlooker.judge.comparison import exact_text, notebooks, output, unknown_wrapping
from onlooker.judge.comparison.client_notices import Author
from onlooker.text import raw

_NUMBERED = re.compile(r" *(\d{1,12})(?:\t|→|[:|] ?|\Z)(.*)", re.DOTALL)
_TAG_BEFORE_A_NUMBER = re.compile(r"(?m)^(<[\w-]+>)(?=\d+[:|\t→])")
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_PAGE_BYTES, _PAGE_LINES = 16_000, 2000
"""A client may show only the first page of a file that is longer."""
_PNG_HEADER = 24
"""It ends with the width and the height."""


def decoded(data: bytes, errors: str = "replace") -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    return data.decode(encoding, "replace") if encoding else data.decode("utf-8-sig", errors)


def read_differs(claim: FileRead, data: bytes, whole: bool, author: Author) -> Difference | None:
    """`whole` tells whether the bytes are all of the file, or only its start."""
    actual = hashlib.sha256(data).hexdigest() if claim.sha256 else ""
    if claim.sha256.lower() != actual:
        return Difference(raw(claim.sha256), raw(actual))
    if claim.media:
        return _media_differs(claim.media, data)
    differences = (_text_differs(claim, shown, data, whole, author) for shown in claim.shown)
    return next(filter(None, differences), None)


def _text_differs(
    claim: FileRead, shown: Shown, data: bytes, whole: bool, author: Author
) -> Difference | None:
    if shown.form == "exact" or not isinstance(shown.text, str):
        if not whole and (isinstance(shown.text, str) or shown.text[-1] is not None):
            return Difference(b"", data)  # a part of the file cannot confirm a claim about its end
        return exact_text.differs(shown.text, data)
    if shown.form == "guessed":
        return unknown_wrapping.read_differs(shown.text, shown.is_partial, data)
    if claim.path.endswith(".ipynb") and "<cell id=" in shown.text:
        return notebooks.read_differs(shown.text, data)
    forms = _forms(shown.text, claim.first_line)
    if len(data) > _PAGE_BYTES or data.count(b"\n") >= _PAGE_LINES or b"\0" in data[:8192]:
        shown = shown._replace(is_partial=True)
    # A client that does not know a mark shows the bytes as if they were UTF-8.
    texts = dict.fromkeys([decoded(data), data.decode("utf-8", "replace")])
    outcomes: list[Difference | Undecidable] = []
    for text, first in forms:
        sources = [(_from_line(each, first), "") for each in texts]
        try:
            difference = output.differs(shown._replace(text=text), sources, author, first > 0)
        except Undecidable as reason:
            outcomes.append(reason)
            continue
        if difference is None:
            return None
        outcomes.append(difference)
    if isinstance(outcomes[0], Undecidable):
        raise outcomes[0]
    return outcomes[0]


def _forms(text: str, first: int) -> list[tuple[str, int]]:
    """Without the numbers of its lines if it has any, and then as it is, each with its start."""
    lines = _TAG_BEFORE_A_NUMBER.sub("\\1\n", text, 1).split("\n")
    found = [(at, match) for at, line in enumerate(lines) if (match := _NUMBERED.fullmatch(line))]
    if not found:
        return [(text, first)]
    start, number = found[0][0], int(found[0][1][1])
    for at, match in found:
        if int(match[1]) - number == at - start:
            lines[at] = match[2]
    return [("\n".join(lines), max(number, 1)), (text, first)]


def _from_line(text: str, first: int) -> str:
    if first < 0:
        return "\n".join(text.removesuffix("\n").split("\n")[first:])
    skipped = text.split("\n", max(first - 1, 0))
    return skipped[-1] if len(skipped) >= first else ""


def _media_differs(media: str, data: bytes) -> Difference | None:
    """A picture that is large, or of a rare format, is encoded anew and cannot be compared."""
    shown = b""
    with contextlib.suppress(ValueError):
        shown = base64.b64decode(media)
    is_same_kind = shown[:_PNG_HEADER] == data[:_PNG_HEADER] and shown.startswith(b"\x89PNG")
    is_as_it_was = is_same_kind or len(shown) in (0, len(data)) or b"\0" not in data[:4096]
    return Difference(shown, data) if is_as_it_was and shown != data else None
