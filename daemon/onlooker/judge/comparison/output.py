"""A text that a client showed, against what a command printed or a server sent."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from onlooker.clients.claims import Difference, Shown, Undecidable
from onlooker.judge.comparison import exact_text, terminal_screen, unknown_wrapping
from onlooker.judge.comparison.client_notices import Author, mentions_a_cut, readings, squeezed
from onlooker.judge.comparison.merged_streams import is_merge, is_subsequence
from onlooker.text import raw

_BEYOND_ASCII = re.compile(r"[^\0-\x7f]+")
_CONTROL_KEY = re.compile(r"[\0-\x08\x0b-\x1f]")
_HINT = re.compile(r"(?m)^[ \t]*<[\w-]+-hint\s[^>\n]*/>[ \t]*$")
"""A line that a program prints for the client, which keeps it from the model."""
_LONG = 10_000
"""An installed client may show nothing of a result this long, and save it to a file."""


def printed_differs(
    shown: Shown, stdout: bytes, stderr: bytes, author: Author, typed: str | None = None
) -> Difference | None:
    """If the two streams were one file, the second is empty."""
    if shown.form == "guessed" and isinstance(shown.text, str):
        return unknown_wrapping.output_differs(shown.text, stdout, stderr)
    if shown.form == "exact" and shown.stream == "both":
        return exact_text.merge_differs(shown.text, stdout, stderr)
    if shown.form == "exact":
        data = stdout if shown.stream == "stdout" else stderr
        return exact_text.differs(shown.text, data, trimmed=True)
    one, other = (stream.decode("utf-8", "replace") for stream in (stdout, stderr))
    if b"\0" in stdout[:512] + stderr[:512]:  # a client may stop listening to binary output
        shown = shown._replace(is_partial=True)
    if typed and not other and isinstance(shown.text, str) and _has_an_echo(shown, one, typed):
        return None
    return differs(shown, list(_as_received(one, other)), author)


def _has_an_echo(shown: Shown, printed: str, typed: str) -> bool:
    """A terminal puts an echo of the keys among the output."""
    printed, at, extra = squeezed(printed), 0, Counter[str]()
    for character in squeezed(str(shown.text)):
        if printed[at : at + 1] == character:
            at += 1
        else:
            extra[character] += 1
    echo = _CONTROL_KEY.sub(lambda key: "^" + chr(ord(key[0]) + 64), typed.replace("\r", ""))
    # Ctrl-C discards what the terminal had not yet passed on.
    return extra <= Counter(echo) and (at == len(printed) or "\x03" in typed or shown.is_partial)


def _as_received(one: str, other: str) -> Iterator[tuple[str, str]]:
    """Each pair of streams that the client may have been working from."""
    yield one, other
    if len(one) < 1 << 20 and not terminal_screen.is_plain(one):
        yield terminal_screen.rendered(one), other
    if "-hint " in one:
        yield _HINT.sub("", one), other
    if len(one) < 1 << 20 and not other:  # as both its output and its errors
        yield one + one, ""


def differs(
    shown: Shown, sources: Sequence[tuple[str, str]], author: Author, is_head: bool = False
) -> Difference | None:
    """With `is_head`, the text must begin where the source does."""
    assert isinstance(shown.text, str)
    text, actual = shown.text, "".join(sources[0])
    # Clients guess at the encoding of bad bytes, and a cut may fall within a character.
    squeeze = _in_ascii if "\ufffd" in text or "\ufffd" in actual else squeezed
    for source in sources:
        one, other = map(squeeze, source)
        for pieces, notices in readings(text, _Finder(one, other, squeeze)):
            parts, kept = list(map(squeeze, pieces)), sum(len(piece.strip()) for piece in pieces)
            is_cut = len(parts) > 1 and sum(map(len, parts)) < len(one + other)
            if is_cut and kept < shown.least and not (author.is_makers and len(actual) > _LONG):
                continue
            # A client that cuts twice may lose the mark of the first cut, and the end with it.
            may_be_open = author.is_makers and sum(map(bool, parts)) > 1
            for is_open in sorted({shown.is_partial, shown.is_partial or may_be_open}):
                if _fits(_gaps(parts, is_open, is_head), one, other):
                    return author.objection(notices, actual)
    one, other = map(squeeze, sources[0])
    bare = squeeze("".join([*readings(text, _Finder(one, other, squeeze))][-1].pieces))
    is_cut = mentions_a_cut(text) and not mentions_a_cut(actual)
    if author.is_trusted and (is_cut or _is_rearranged(squeeze(text), bare, one, other)):
        raise Undecidable("the client showed less or more than was given, and did not say so")
    return Difference(raw(text), raw(actual))


def _in_ascii(text: str) -> str:
    return _BEYOND_ASCII.sub("", squeezed(text))


class _Finder:
    """Whether a line is in either stream. Most follow the one before, so it looks there first."""

    def __init__(self, one: str, other: str, squeeze: Callable[[str], str]) -> None:
        self._text, self._squeeze, self._at = f"{one}\n{other}", squeeze, 0

    def __call__(self, line: str) -> bool:
        wanted = self._squeeze(line)
        found = self._text.find(wanted, self._at)
        self._at = max(found, self._at)
        return found >= 0 or self._text.find(wanted, 0, self._at + len(wanted)) >= 0


def _gaps(pieces: list[str], is_partial: bool, is_head: bool) -> list[str]:
    """A notice ahead of the text speaks of a cut further on, if there is one."""
    inner = [piece for piece in pieces[1:-1] if piece]
    pieces = [pieces[0], *inner, pieces[-1]] if len(pieces) > 1 else pieces
    if len(pieces) > 1 and not pieces[0] and (is_head or len(pieces) > 2):
        pieces = [*pieces[1:], *[""] * (len(pieces) == 2)]
    return [*pieces, ""] if is_partial and (pieces[-1] or len(pieces) == 1) else pieces


def _fits(pieces: Sequence[str], one: str, other: str) -> bool:
    if len(pieces) == 1:
        return is_merge(pieces[0], one, other)
    first, *inner, last = pieces
    if sum(map(len, pieces)) > len(one) + len(other):
        return False
    if not (is_merge(first, one, other, "start") and is_merge(last, one, other, "end")):
        return False
    if one and other:
        return all(map(partial(_is_in_either, one, other), inner))
    text, at = one + other, len(first)
    for piece in inner:
        if (found := text.find(piece, at, len(text) - len(last))) < 0:
            return False
        at = found + len(piece)
    return True


def _is_in_either(one: str, other: str, piece: str) -> bool:
    """Within one piece the streams seldom meet more than once."""
    for first, second in ((one, other), (other, one)):
        length = bisect_left(range(len(piece) + 1), True, key=lambda n: piece[:n] not in first)
        if piece[length - 1 :] in second:
            return True
    return is_merge(piece, one, other, "start")


def _is_rearranged(text: str, bare: str, one: str, other: str) -> bool:
    """Whether it only has more than the streams do or, without its notices, only has less."""
    has_more = is_subsequence(one, text) and is_subsequence(other, text)
    return has_more or any(is_subsequence(bare, whole) for whole in (one + other, other + one))
