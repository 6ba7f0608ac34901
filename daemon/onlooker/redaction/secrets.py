"""The secrets of one run, and masking them. A mask keeps the length, so nothing else moves."""

import base64
import re
import zlib
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any
from urllib.parse import quote_from_bytes

from ahocorasick_rs import BytesAhoCorasick

from onlooker.bundle.seal import MASK
from onlooker.observed.nonces import spellings
from onlooker.redaction import patterns
from onlooker.redaction.hex_dumps import dumps_in
from onlooker.redaction.patterns import SecretKind
from onlooker.text import lossless, raw

Span = tuple[int, int]
Patch = tuple[int, bytes]
"""Bytes to put at an offset."""

MAX_VALUES = 20_000
_LONGEST = 4096
_PIECE, _ENCODED_PIECE, _STRIDE = 12, 16, 4
_REMNANT = 4
_AT_A_CUT = re.compile(rf"([^\s…]{{0,{_PIECE}}})…([^\s…]{{0,{_PIECE}}})")
_MAX_PIECES = 4000
_LONGEST_PATCH = 6 * _LONGEST
_BREAK = re.compile(rb"[\r\n]+|\\{1,8}[rn]")
_ESCAPED_BREAK = re.compile(rb"\\\\{0,7}[rn]")
_ENCODED_TOKEN = re.compile(rb"Km1za|ptc2s|qbXNr|2[aA]6[dD]736[bB]")
# Line ends and escapes stay, so that a masked log is still JSON and a masked file has its lines.
_MASKABLE = re.compile(rb'(\\{1,8}[rnt"]|\\\\|[\r\n\0])|[^\\\r\n\0]+|\\')


class Secrets:
    def __init__(self, public: Iterable[bytes] = ()) -> None:
        """`public` values are never masked, whatever their label."""
        self._public = set(public)
        self._values: dict[bytes, SecretKind] = {}
        self._search: BytesAhoCorasick | None = None
        self._has_tokens = False
        self._tokens: list[bytes] = []
        """For each needle, what stands for it, or nothing where stars do."""
        self.overflowed = False
        """Whether some are masked only beside their labels, since there were too many."""

    def counts(self) -> dict[str, int]:
        return dict(Counter(self._values.values()))

    def add(self, value: bytes, sort: SecretKind) -> None:
        for start in range(0, 0 if MASK.fullmatch(lossless(value)) else len(value), _LONGEST):
            part = value[start : start + _LONGEST]
            if part in self._values or part in self._public or len(part) < patterns.SHORTEST:
                continue
            if len(self._values) >= MAX_VALUES:
                self.overflowed = True
                return
            self._values[part], self._search = sort, None

    def learn(self, data: bytes) -> bool:
        """Returns whether the text is plain: it has no hex dump, and nothing of a secret's form."""
        texts = [data, *(dump.data for dump in dumps_in(data))]
        is_plain = len(texts) == 1
        for text in texts:
            for start, end, sort, is_distinct in patterns.matches(text):
                is_plain = False
                if is_distinct and not text.startswith(b"H4sI", start):
                    self.add(text[start:end], sort)
        return is_plain

    def learn_environment(self, block: bytes) -> None:
        self.learn(block)
        self.add_credentials(patterns.in_environment(b"\0%b\0" % block))

    def add_credentials(self, values: Iterable[bytes]) -> None:
        for value in values:
            self.add(value, "credentials")

    def give_tokens(self) -> None:
        """From now on each value is masked by a token of its own, in the same encoding."""
        self._has_tokens, self._search = True, None

    def patches(self, data: bytes) -> list[Patch]:
        """The tokens, to be put over the stars."""
        patches = []
        for needle, start, end in self._hits(data) if self._has_tokens else ():
            token = self._tokens[needle]
            breaks = (match.span() for match in _BREAK.finditer(data, start, end))
            for low, high in (*breaks, (end, end)) if token else ():
                patches.append((start, token[: low - start]))
                token, start = token[low - start :], high
        return patches

    def spans(self, data: bytes, is_plain: bool = False) -> list[Span]:
        """A text that `learn` found to be plain can only hold values from elsewhere."""
        if is_plain:
            return merged((start, end) for _, start, end in self._hits(data))
        found = self._in_text(data)
        for dump in dumps_in(data):
            found += (row for span in self._in_text(dump.data) for row in dump.rows_of(*span))
        return merged(found)

    def _in_text(self, data: bytes) -> list[Span]:
        found = [(m.start, m.end) for m in patterns.matches(data)]
        found = [span for span in found if data[slice(*span)] not in self._public]
        if self._has_tokens:  # under an encoding, a token looks like a value again
            found = [span for span in found if not _ENCODED_TOKEN.search(data, *span)]
        return [*found, *((start, end) for _, start, end in self._hits(data))]

    def mask(self, data: bytes) -> bytes:
        return patched(masked(data, self.spans(data)), sorted(self.patches(data)))

    def text(self, value: str) -> str:
        text = lossless(self.mask(raw(value)))
        return _AT_A_CUT.sub(self._around_a_cut, text) if self._values and "…" in text else text

    def _around_a_cut(self, cut: re.Match[str]) -> str:
        """What a cut leaves of a secret may be too short to be known as a piece."""
        before, after = cut.groups()
        values = b"\0%b\0" % b"\0".join(self._values)
        for size in range(len(before), _REMNANT - 1, -1):
            if b"\0" + raw(before[-size:]) in values:
                before = before[:-size] + "*" * size
        for size in range(len(after), _REMNANT - 1, -1):
            if raw(after[:size]) + b"\0" in values:
                after = "*" * size + after[size:]
        return f"{before}…{after}"

    def words(self, words: list[str]) -> list[str]:
        """Masked together, since a secret may be known only by the flag or the name before it."""
        return self.text("\0".join(words)).split("\0") if words else []

    def within(self, value: Any) -> Any:
        """A value of JSON's sorts, with every string in it masked."""
        if isinstance(value, dict):
            return {self.within(key): self.within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.within(item) for item in value]
        return self.text(value) if isinstance(value, str) else value

    def _hits(self, data: bytes) -> Iterator[tuple[int, int, int]]:
        """Each needle's number and place. Line ends are ignored, since tools wrap base64."""
        if not self._values:
            return
        if self._search is None:
            needles = dict.fromkeys(map(_unbroken, self._needles()), b"") | self._spelled_tokens()
            needles.pop(b"", None)
            self._search, self._tokens = BytesAhoCorasick(list(needles)), list(needles.values())
        hits = self._search.find_matches_as_indexes(_unbroken(data), overlapping=True)
        breaks = [match.span() for match in _BREAK.finditer(data)] if hits else []
        removed = list(accumulate((end - start for start, end in breaks), initial=0))
        places = [start - before for (start, _), before in zip(breaks, removed, strict=False)]
        for needle, start, end in hits:
            yield (
                needle,
                start + removed[bisect_right(places, start)],
                end + removed[bisect_right(places, end - 1)],
            )

    def _spelled_tokens(self) -> dict[bytes, bytes]:
        """They are only numbered, so a token tells nothing of its value."""
        tokens = {}
        values = sorted(self._values, key=zlib.crc32) if self._has_tokens else []
        for number, value in enumerate(values):
            token = (b"*msk%04x" % number).ljust(len(value), b"*")
            pairs = zip(spellings(lossless(value)), spellings(token.decode()), strict=True)
            for (_, needle), (_, spelled) in pairs:
                if len(needle) == len(spelled) and b"\\" not in needle.replace(b"\\u", b""):
                    tokens[needle] = spelled
        return {needle: token for needle, token in tokens.items() if needle == _unbroken(needle)}

    def _needles(self) -> Iterator[bytes]:
        """Pieces of a credential count too, since a log may cut it and framing may split it."""
        room, public = _MAX_PIECES, b"\0".join(self._public)
        for value, sort in self._values.items():
            yield from _encodings(value, sort == "credentials" and room > 0)
            if sort == "credentials" and room > 0 and b" " not in value:
                room -= len(value) // _STRIDE
                yield from _pieces(_unbroken(value), _PIECE, 1, public)
                for piece in _pieces(value, _ENCODED_PIECE, _STRIDE, public):
                    yield from _encodings(piece, True)


def _encodings(value: bytes, rare_too: bool) -> Iterator[bytes]:
    for name, needle in set(spellings(lossless(value))):
        yield needle
        if rare_too and name == "base64":  # as in a URL, or in a manifest that holds a login file
            yield quote_from_bytes(needle, safe="").encode()
            yield from (each for name, each in spellings(needle.decode()) if name == "base64")
    for shift in range(5 * rare_too):
        whole = base64.b32encode(bytes(shift) + value)
        yield whole[-(-shift * 8 // 5) : (shift + len(value)) * 8 // 5]


def _pieces(value: bytes, size: int, stride: int, public: bytes) -> Iterator[bytes]:
    last = len(value) - size
    pieces = (value[start : start + size] for start in (*range(0, last, stride), max(last, 0)))
    return (piece for piece in pieces if len(set(piece)) > 5 and piece not in public)


def _unbroken(data: bytes) -> bytes:
    """Without what `_BREAK` matches, in a fifth of the time that it would take."""
    return _ESCAPED_BREAK.sub(b"", data).replace(b"\n", b"").replace(b"\r", b"")


def merged(spans: Iterable[Span]) -> list[Span]:
    whole: list[Span] = []
    for start, end in sorted(spans):
        if whole and start <= whole[-1][1]:
            whole[-1] = (whole[-1][0], max(end, whole[-1][1]))
        else:
            whole.append((start, end))
    return whole


def masked(data: bytes, spans: list[Span], offset: int = 0) -> bytes:
    """`data` lies at `offset` in the stream that the sorted, disjoint spans are of."""
    parts, done = [], 0
    for index in range(bisect_right(spans, offset, key=lambda span: span[1]), len(spans)):
        start, end = (max(place - offset, 0) for place in spans[index])
        if start >= len(data):
            break
        stars = _MASKABLE.sub(lambda run: run[1] or b"*" * len(run[0]), data[start:end])
        parts += [data[done:start], stars]
        done = end
    return b"".join([*parts, data[done:]]) if parts else data


def patched(data: bytes, patches: list[Patch], offset: int = 0) -> bytes:
    """Likewise, for sorted patches."""
    first = bisect_left(patches, (offset - _LONGEST_PATCH, b""))
    if not (near := patches[first : bisect_left(patches, (offset + len(data), b""))]):
        return data
    result = bytearray(data)
    for start, patch in near:
        low = max(start - offset, 0)
        part = patch[max(offset - start, 0) :][: len(data) - low]
        result[low : low + len(part)] = part
    return bytes(result)
